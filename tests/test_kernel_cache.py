"""Kernels compile once, say so at a terminal, and work where nothing can be written."""

import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fastml

ROOT = Path(fastml.__file__).parent
COUNTED = """
from numba.core import event
with event.install_recorder("numba:run_pass") as passes:
{}
print(len(passes.buffer))
"""
# A kernel in one file that calls a routine in another, as the real ones do, but quick to compile.
CALLEE = """
from fastml.kernels.compiler import routine
from fastml.kernels.memory import Floats

@routine
def scaled(x: Floats) -> float:
    return {} * x[0]
"""
CALLER = """
from fastml.kernels.callee import scaled
from fastml.kernels.compiler import kernel
from fastml.kernels.memory import Floats

@kernel
def call(x: Floats) -> float:
    return scaled(x)
"""
CALL = """
    import numpy as np
    from fastml.kernels.caller import call
    for x in (np.array([3], "f4"), np.array([5], "f8")):
        print(call[x.dtype](x))
"""
TRAIN = """
    import numpy as np, fastml
    network, X = fastml.Network([3, 4, 1]), np.eye(3)
    network.forward(X), network.loss_and_gradient(X, X[0]), network.backward(X, X[0])
"""


def run(code, folder, stderr=subprocess.PIPE, **variables):
    """What the code printed, whether it compiled anything, and its standard error."""
    command, env = [sys.executable, "-c", COUNTED.format(code)], os.environ | variables
    result = subprocess.run(
        command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=stderr, text=True
    )
    assert result.returncode == 0, result.stderr
    *printed, passes = map(float, result.stdout.split())
    return printed, passes > 0, result.stderr


def run_at_a_terminal(code, folder):
    screen, terminal = pty.openpty()
    with open(screen, "rb", 0) as reader, open(terminal, "wb", 0) as writer:
        printed, compiled, _ = run(code, folder, stderr=writer)
        writer.write(b"$")  # so that there is always something to read
        shown = b""
        while not shown.endswith(b"$"):
            shown += reader.read(4096)
    return printed, compiled, shown.decode().splitlines()[:-1]


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    """A copy of the kernels' folder that has never been compiled."""
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    folder = tmp_path / "fastml" / "kernels"
    shutil.copytree(ROOT / "kernels", folder, ignore=shutil.ignore_patterns("__pycache__"))
    (folder.parent / "__init__.py").touch()
    (folder / "callee.py").write_text(CALLEE.format(2))
    (folder / "caller.py").write_text(CALLER)
    return folder


def test_later_processes_compile_nothing():
    run(TRAIN, ROOT.parent)
    assert run(TRAIN, ROOT.parent) == ([], False, "")


def test_only_the_first_compile_is_announced(kernels, tmp_path):
    notice = "fastml: compiling for this CPU (once; a few seconds)..."
    assert run_at_a_terminal(CALL, tmp_path) == ([6, 10], True, [notice])
    assert run_at_a_terminal(CALL, tmp_path) == ([6, 10], False, [])


def test_a_change_in_a_callee_is_never_hidden_by_the_cache(kernels, tmp_path):
    assert run(CALL, tmp_path) == ([6, 10], True, "")
    (kernels / "callee.py").write_text(CALLEE.format(10))
    assert run(CALL, tmp_path) == ([30, 50], True, "")


def test_a_damaged_cache_is_mended(kernels, tmp_path):
    run(CALL, tmp_path)
    for pattern, size in [("*float32*.nbi", 0), ("*float64*.nbc", 100)]:
        for file in (kernels / "__pycache__").glob(pattern):
            os.truncate(file, size)
    assert run(CALL, tmp_path) == ([6, 10], True, "")
    assert run(CALL, tmp_path) == ([6, 10], False, "")


def test_nowhere_to_write(kernels, tmp_path):
    blocked = kernels / "__pycache__"
    blocked.touch()  # nobody, not even root, can make a folder inside a file
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(blocked))
    assert run(CALL, tmp_path, **homes) == ([6, 10], True, "")
    assert not list(tmp_path.rglob("*.nbi"))
