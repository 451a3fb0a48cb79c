"""Processes that start at once on an empty kernel cache, and an install that nobody can write to.

Compiling takes a while, so both share one copy of the package, and what the first has compiled.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fastml

SCRIPT = """
import json, sys, fastml, numpy as np
from numba.core import event
X, answers = np.sin(np.arange(60.0)).reshape(20, 3), {}
with event.install_recorder("numba:run_pass") as passes:
    for dtype in sys.argv[1:]:
        network = fastml.Network([3, 5, 1], "tanh", dtype=dtype, random_state=0)
        loss, gradient = network.loss_and_gradient(X, X[:, 0])
        answers[dtype] = [loss, *gradient.tolist(), *network.forward(X)[:, 0].tolist()]
print(json.dumps([answers, len(passes.buffer) > 0, fastml.__file__]))
"""
BOTH = ("float32", "float64")


def start(folder, *dtypes, prefix=(), **variables):
    environment = os.environ | {"PYTHONPATH": str(folder)} | variables
    environment.pop("NUMBA_CACHE_DIR", None)
    command = [*prefix, sys.executable, "-c", SCRIPT, *dtypes]
    return subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE)


def outcome(process):
    """The answers, whether anything was compiled, and where fastml came from."""
    printed, _ = process.communicate()
    assert process.returncode == 0
    return json.loads(printed)


@pytest.fixture(scope="module")
def expected():
    return outcome(start(Path(fastml.__file__).parents[1], *BOTH))[0]


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    folder, skipped = tmp_path_factory.mktemp("install"), shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(fastml.__file__).parent, folder / "fastml", ignore=skipped)
    return folder


def test_four_processes_compile_at_once_and_a_fifth_finds_all_in_order(install, expected):
    dtypes = BOTH * 2
    results = [outcome(process) for process in [start(install, dtype) for dtype in dtypes]]
    assert [answers for answers, *_ in results] == [{dtype: expected[dtype]} for dtype in dtypes]
    assert any(has_compiled for _, has_compiled, _ in results)
    assert outcome(start(install, *BOTH)) == [expected, False, f"{install}/fastml/__init__.py"]


def test_a_read_only_install_without_a_home(install, expected):
    """Root heeds no permissions until it gives up the capability to override them."""
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    paths = {path: path.stat().st_mtime_ns for path in [install, *install.rglob("*")]}
    subprocess.run(["chmod", "-R", "a-w", install], check=True)
    try:
        assert subprocess.run([*prefix, "mkdir", install / "home"], capture_output=True).returncode
        homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(install / "home"))
        answers, _, origin = outcome(start(install, "float32", prefix=prefix, **homes))
    finally:
        subprocess.run(["chmod", "-R", "u+w", install], check=True)
    assert (answers["float32"], origin) == (expected["float32"], f"{install}/fastml/__init__.py")
    assert {path: path.stat().st_mtime_ns for path in [install, *install.rglob("*")]} == paths


def test_an_unbuilt_checkout_says_how_to_build_it(tmp_path):
    skipped = shutil.ignore_patterns("__pycache__", "*.so")
    shutil.copytree(Path(fastml.__file__).parent, tmp_path / "fastml", ignore=skipped)
    command = [sys.executable, "-c", "from fastml import Pocket"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert f"not built for this Python. In {tmp_path}, run `pip install -e .`" in result.stderr


def test_cached_kernels_load_without_numbas_library_of_functions(expected):
    script = SCRIPT + "assert 'numba.np.arraymath' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, "float32"], check=True, capture_output=True)
