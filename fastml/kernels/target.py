"""What the CPU that Numba compiles for can do."""

import os

import llvmlite.binding as llvm
import numpy as np
from numba import config
from numba.core.codegen import get_host_cpu_features

CACHE_LINE = 64  # bytes; also the widest vector

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_ENABLED = {name[1:] for name in _FEATURES.split(",") if name.startswith("+")}
_NATIVE_BITS = 512 if "avx512f" in _ENABLED else 256 if "avx" in _ENABLED else 128

IS_X86 = llvm.get_process_triple().startswith("x86_64")

# The override lets tests run every width on one CPU: LLVM splits vectors that are too wide.
VECTOR_BITS = int(os.environ.get("_FASTML_VECTOR_BITS", _NATIVE_BITS))
VECTOR_REGISTERS = 32 if VECTOR_BITS == 512 or not IS_X86 else 16

DESCRIPTION = f"{config.CPU_NAME or llvm.get_host_cpu_name()} {_FEATURES} {VECTOR_BITS}"


def lane_count(dtype: np.dtype[np.floating]) -> int:
    """The numbers in one vector."""
    return VECTOR_BITS // (8 * dtype.itemsize)
