"""The Cython modules of src_ext/: `from fastml._ext import walk`.

Each name resolves to the module's widest build that this CPU can run. Its types stand in
the stub of the same name.
"""

import importlib
import importlib.util
import os
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import llvmlite.binding as llvm

# Widest first, each with the CPU features that setup.py lets the compiler use.
_NEEDS = {"avx512": ("avx512f", "avx512vl", "avx512dq"), "avx2": ("avx2",), "baseline": ()}


def instruction_sets() -> list[str]:
    """Those that this CPU can run, widest first. Tests may name the widest to use."""
    features = llvm.get_host_cpu_features()
    levels = list(_NEEDS)
    levels = levels[levels.index(os.environ.get("_FASTML_INSTRUCTION_SET", levels[0])) :]
    return [level for level in levels if all(features.get(need) for need in _NEEDS[level])]


def builds(name: str) -> list[str]:
    """The full names of a module's builds that can run here, widest first."""
    candidates = (f"{__name__}.{name}_{level}" for level in instruction_sets())
    return [candidate for candidate in candidates if importlib.util.find_spec(candidate)]


def _load(name: str) -> ModuleType:
    if found := builds(name):
        return importlib.import_module(found[0])
    raise ImportError(
        f"fastml's compiled module {name!r} is not built for this Python. In "
        f"{Path(__file__).parents[2]}, run `pip install -e .` or, with Cython and setuptools "
        "installed, `python setup.py build_ext --inplace`. Both need a C compiler."
    )


if not TYPE_CHECKING:

    def __getattr__(name: str) -> ModuleType:
        if not Path(__file__).with_name(f"{name}.pyi").is_file():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = _load(name)
        return globals()[name]
