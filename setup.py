"""Build each src_ext/NAME.pyx as fastml._ext.NAME_baseline.

A source with the line `# build: for each instruction set` is also built as NAME_avx2 and
NAME_avx512 on x86-64; `fastml._ext` chooses among them at import. FASTML_BOUNDS_CHECKS=1
makes every index into a memoryview a checked one, and sets the C macro of that name.
"""

import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

IS_CHECKED = os.environ.get("FASTML_BOUNDS_CHECKS") == "1"
GENERATED = Path("build", "cython-checked" if IS_CHECKED else "cython")
SHARED = "fastml._ext._cyutility"  # Cython's memoryview code, compiled once for all modules

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": IS_CHECKED,
    "initializedcheck": IS_CHECKED,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
}
# A fused multiply-add rounds differently, and results must not depend on the CPU.
FLAGS = [
    "-O3",
    "-g0",
    "-ffp-contract=off",
    "-fno-wrapv",
    "-fno-trapping-math",
    "-fno-math-errno",
    "-Wno-psabi",
]
WIDER_FLAGS = {
    "avx2": ["-mavx2"],
    "avx512": ["-mavx512f", "-mavx512vl", "-mavx512dq", "-mprefer-vector-width=512"],
}


def instruction_sets(source):
    is_marked = "# build: for each instruction set" in source.read_text("utf-8").splitlines()
    is_x86 = sysconfig.get_platform().endswith("x86_64")
    return {"baseline": [], **(WIDER_FLAGS if is_marked and is_x86 else {})}


def mode_stamp():
    """A file that changes when bounds checks go on or off, so that all is compiled again."""
    stamp = GENERATED.parent / "mode"
    stamp.parent.mkdir(exist_ok=True)
    if not stamp.exists() or stamp.read_text() != GENERATED.name:
        stamp.write_text(GENERATED.name)
    return stamp


def translate(name, source, folder, flags):
    [extension] = cythonize(
        Extension(name, [str(source)]),
        build_dir=str(GENERATED / folder),
        include_path=["src_ext"],
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=SHARED,
    )
    # Set afterwards: cythonize would carry one build's flags over to the source's others.
    extension.extra_compile_args = FLAGS + flags
    extension.define_macros = [("FASTML_BOUNDS_CHECKS", str(int(IS_CHECKED)))]
    extension.depends = [*extension.depends, "setup.py", str(mode_stamp())]
    return extension


def extensions():
    GENERATED.mkdir(parents=True, exist_ok=True)
    yield translate(SHARED, GENERATED / "_cyutility.c", "", ["-O1"])
    for source in sorted(Path("src_ext").glob("*.pyx")):
        for level, flags in instruction_sets(source).items():
            yield translate(f"fastml._ext.{source.stem}_{level}", source, level, flags)


setup(ext_modules=list(extensions()), options={"build_ext": {"parallel": os.cpu_count()}})
