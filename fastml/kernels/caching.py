"""Machine code for one signature: from Numba's disk cache, or else newly compiled."""

import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target

# No fastmath: NaN must survive, and sums must keep their order. Kernels ask for `fma` by name.
FLAGS = {"error_model": "numpy", "_nrt": False}


class Code(NamedTuple):
    entry: Any  # what Python calls, or an address for compiled callers
    owner: object  # keeps it alive


class _LoadingContext:
    """Numba's target context, less its `refresh`.

    That imports all that Numba can compile, which takes longer than loading every kernel.
    """

    def refresh(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(cpu_target.target_context, name)


def load_or_compile(function: Callable[..., Any], signature: Any, is_kernel: bool) -> Code:
    try:
        cached = _load(function, signature, is_kernel)
        return cached or _compile(function, signature, is_kernel, cache=True)
    except (RuntimeError, OSError):  # nowhere to write the cache, or a full disk
        return _compile(function, signature, is_kernel, cache=False)


def _load(function: Callable[..., Any], signature: Any, is_kernel: bool) -> Code | None:
    cache = FunctionCache(function)
    try:
        found = cache.load_overload(signature, _LoadingContext())
    except (EOFError, pickle.UnpicklingError):  # a crash has cut one of its files short
        cache.flush()
        return None
    if found is None:
        return None
    if is_kernel:
        return Code(found.entry_point, found)
    return Code(found.library.get_pointer_to_function(found.fndesc.llvm_cfunc_wrapper_name), found)


def _compile(function: Callable[..., Any], signature: Any, is_kernel: bool, cache: bool) -> Code:
    flags = FLAGS | {"cache": cache}
    if is_kernel:
        dispatcher = numba.njit(signature, nogil=True, no_cfunc_wrapper=True, **flags)(function)
        return Code(dispatcher.get_overload(signature), dispatcher)
    callback = numba.cfunc(signature, **flags)(function)
    return Code(callback.address, callback)
