"""The kernels are right at the vector widths of other CPUs too."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from fastml.kernels import target

TESTS = Path(__file__).parent
FILES = [
    "test_kernels.py",
    "test_skipping.py",
    "test_threads.py",
    "test_moments.py",
    "test_memory_safety.py",
]
OTHER_WIDTHS = [bits for bits in (128, 256, 512) if bits != target.VECTOR_BITS]


def run_tests(bits, selection):
    command = [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", "-k", selection]
    result = subprocess.run(
        [*command, *(str(TESTS / name) for name in FILES)],
        env=os.environ | {"_FASTML_VECTOR_BITS": str(bits)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("bits", OTHER_WIDTHS)
def test_float32(bits):
    run_tests(bits, "float32")


@pytest.mark.slow  # a second dtype doubles the compiling
@pytest.mark.parametrize("bits", OTHER_WIDTHS)
def test_everything_else(bits):
    run_tests(bits, "not float32")
