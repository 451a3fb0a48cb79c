"""Numba policy: signatures, names and linking. `caching` has the flags and the disk cache.

There are three kinds of compiled function:

- `@kernel` is called from Python, as `name[dtype](...)`, and releases the GIL.
- `@routine` is called from compiled code through a symbol. It is compiled and cached once,
  where an ordinary Numba callee is optimised again inside each of its callers.
- `@inline` is a small helper that melts into its callers.

The first two take their one signature per dtype from their annotations.
"""

import hashlib
import inspect
import sys
import types as python_types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, event
from numba.core.compiler_lock import global_compiler_lock

from fastml.kernels import target
from fastml.kernels.caching import FLAGS, Code, load_or_compile
from fastml.kernels.memory import PointerType, StructType, annotations_of, numba_type
from fastml.kernels.primitives import I8, I64, NumbaType, Site, Value, call, define, primitive

F = TypeVar("F", bound=Callable[..., Any])


def _fingerprint() -> str:
    """Numba's cache watches only a function's own file, so every name carries all sources."""
    digest = hashlib.sha256(target.DESCRIPTION.encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


_FINGERPRINT = _fingerprint()


class _Announcer(event.Listener):
    """Tells a person at a terminal, once, why the first call takes a while."""

    announced = False

    def on_start(self, _event: Any) -> None:
        if not self.announced and sys.stderr is not None and sys.stderr.isatty():
            print("fastml: compiling for this CPU (once; a few seconds)...", file=sys.stderr)
        self.announced = True

    def on_end(self, _event: Any) -> None:
        pass


_ANNOUNCER = _Announcer()


class _Unit:
    """A function that is compiled on first use, for each dtype apart."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._compiled: dict[NumbaType, Code] = {}

    def name(self, real: NumbaType) -> str:
        module = self.function.__module__.rpartition(".")[2]
        return f"fastml_{module}_{self.function.__name__}_{real}_{_FINGERPRINT}"

    def signature(self, real: NumbaType) -> Any:
        kinds = [numba_type(kind, real) for kind in annotations_of(self.function).values()]
        return kinds[-1](*kinds[:-1])

    def build(self, real: NumbaType, is_kernel: bool) -> Any:
        """A kernel's entry point, or a routine's address."""
        with global_compiler_lock:
            if real not in self._compiled:
                for callee in _routines_used_by(self.function):
                    callee.link(real)
                # A name of its own gives each signature its own cache files, so that processes
                # that compile different dtypes at once cannot mix them up.
                twin = python_types.FunctionType(self.function.__code__, self.function.__globals__)
                twin.__qualname__ = self.name(real)
                with event.install_listener("numba:run_pass", _ANNOUNCER):
                    self._compiled[real] = load_or_compile(twin, self.signature(real), is_kernel)
            return self._compiled[real].entry

    def link(self, real: NumbaType) -> None:
        """Make this routine callable by its symbol."""
        llvm.add_symbol(self.name(real), self.build(real, is_kernel=False))


_ROUTINES: dict[Callable[..., Any], _Unit] = {}


def _routines_used_by(function: Any) -> Iterator[_Unit]:
    """Cached code needs its symbols before it loads, and loading does not look at its calls."""
    for name in function.__code__.co_names:
        used = function.__globals__.get(name)
        if inspect.isfunction(used) and used in _ROUTINES and used is not function:
            yield _ROUTINES[used]
        elif numba.extending.is_jitted(used):
            yield from _routines_used_by(used.py_func)


def _real_of(arguments: Any) -> NumbaType:
    """The dtype of a call: that of its first struct or float pointer."""
    for argument in arguments:
        if isinstance(argument, StructType):
            return argument.real
        if isinstance(argument, PointerType) and isinstance(argument.dtype, types.Float):
            return argument.dtype
        if isinstance(argument, types.BaseTuple) and (real := _real_of(argument)):
            return real
    return None


def routine(function: F) -> F:
    """Compile `function` on its own; compiled code calls it as usual."""
    unit = _ROUTINES[function] = _Unit(function)

    def result_type(*arguments: NumbaType) -> NumbaType:
        unit.link(_real_of(arguments))
        return unit.signature(_real_of(arguments)).return_type

    def emit(site: Site, *values: Value) -> Value:
        real = _real_of(site.types)
        wanted = zip(values, unit.signature(real).args, strict=True)
        arguments = [site.cast(value, i, kind) for i, (value, kind) in enumerate(wanted)]
        return call(site.builder, unit.name(real), site.llvm_type(site.result), *arguments)

    define(function, result_type, emit)
    return function


_TASK = ir.FunctionType(I8.as_pointer(), [I8.as_pointer(), I64])


@primitive(types.int64)
def task_address(site: Site, _task: Value, _job: Value) -> Value:
    """The address of a routine `task(job, part) -> None`, for `run_task`."""
    name = _ROUTINES[site.types[0].typing_key].name(site.types[1].real)
    task = cgutils.get_or_insert_function(site.builder.module, _TASK, name)
    return site.builder.ptrtoint(task, I64)


@primitive(types.void)
def run_task(site: Site, task: Value, job: Value, part: Value) -> None:
    """Call the routine at address `task` with the struct at address `job`."""
    builder = site.builder
    arguments = [builder.inttoptr(job, I8.as_pointer()), part]
    builder.call(builder.inttoptr(task, _TASK.as_pointer()), arguments)


class Kernel(dict[np.dtype[Any], Callable[..., Any]]):
    """`kernel[dtype]` is the compiled function itself, which checks no types."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._unit = _Unit(function)

    def __missing__(self, dtype: np.dtype[Any]) -> Callable[..., Any]:
        self[dtype] = self._unit.build(numba.from_dtype(dtype), is_kernel=True)
        return self[dtype]


def kernel(function: Callable[..., Any]) -> Kernel:
    """Compile `function` for calls from Python."""
    return Kernel(function)


def inline(function: F) -> F:
    """Compile `function` into its callers, for whatever types they pass."""
    flags = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast("F", numba.njit(**flags, **FLAGS)(function))
