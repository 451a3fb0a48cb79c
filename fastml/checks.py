"""Check parameters and plain arrays. Every message names the argument and the cause."""

import contextlib
import functools
import math
import numbers
import os
import resource
import secrets
from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastml.errors import TooLargeError

Array: TypeAlias = NDArray[Any]
T = TypeVar("T")

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")  # past it, Linux kills the process
_BLOCK = 1 << 18  # numbers scanned at once


def option(name: str, value: T, options: Collection[object]) -> T:
    for known in options:
        if isinstance(value, type(known)) and value == known:
            return value
    raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def integer(name: str, value: object, low: int = 1, high: int = 2**62) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < low:
        raise ValueError(f"{name} must be a whole number of at least {low}; got {value!r}.")
    if int(value) > high:
        raise TooLargeError(f"{name} must be at most {high:,}; got {int(value):,}.")
    return int(value)


@functools.cache
def _ends(interval: str) -> tuple[float, ...]:
    return tuple(map(float, interval[1:-1].split(",")))


def number(name: str, value: object, interval: str = "[0, inf)") -> float:
    """A real number within an interval written as in mathematics, such as "(0, 1]"."""
    (low, high), x = _ends(interval), math.nan
    if type(value) is float:
        x = value
    elif isinstance(value, numbers.Real) and not isinstance(value, bool):
        with contextlib.suppress(OverflowError):  # an integer past the largest float
            x = float(value)
    if not (low < x < high or (x, interval[0]) == (low, "[") or (x, interval[-1]) == (high, "]")):
        raise ValueError(f"{name} must be a number in {interval}; got {value!r}.")
    return x


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def float_dtype(value: Any) -> np.dtype[Any]:
    known = ("float32", "float64", np.float32, np.float64, float)
    if not isinstance(value, str | type | np.dtype) or value not in known:
        raise ValueError(f"dtype must be float32 or float64; got {value!r}.")
    return np.dtype(value)


def seed(random_state: object) -> int:
    """63 bits from None, a number or a NumPy generator. NumPy's global state is not touched."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**63 - 1, dtype=np.int64))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**63))
    if random_state is None:
        return secrets.randbits(63)
    return integer("random_state", random_state, 0, 2**64) % 2**63


def memory(size: float, what: str) -> None:
    """Refuse `size` bytes if the machine, or this process's limit, cannot hold them."""
    if size < 2**26:
        return
    available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    available = available if limit == resource.RLIM_INFINITY else min(available, limit)
    with contextlib.suppress(OSError, ValueError):  # no container, or "max": no limit
        available = min(available, int(_CONTAINER_LIMIT.read_text()))
    if size > available:
        raise TooLargeError(
            f"{what} would need {size / 2**30:,.1f} GiB of memory, "
            f"but there are only {available / 2**30:,.1f} GiB."
        )


def numeric(name: str, values: Any) -> Array:
    """`values` as an array of real numbers; an array that is one already is not copied."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} must be a regular array of numbers: {error}") from None
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold numbers, but its dtype is {array.dtype}.")
    return array


def finite(name: str, array: Array, *, allow_nan: bool = False, remedy: str = "") -> Array:
    """Refuse infinity and NaN, naming the first one's place. Needs little memory."""
    if array.dtype.kind != "f" or not array.size:
        return array
    rows = max(1, _BLOCK * len(array) // array.size)
    for start in range(0, len(array), rows):
        block = array[start : start + rows]
        if np.isfinite(block).all():
            continue
        places = np.argwhere(np.isinf(block) if allow_nan else ~np.isfinite(block))
        if len(places):
            row, *column = places[0]
            place = f"row {start + row}" + "".join(f", column {c}" for c in column)
            if np.isnan(block[tuple(places[0])]):
                raise ValueError(f"{name} contains NaN (a missing value) at {place}.{remedy}")
            raise ValueError(f"{name} contains infinity at {place}.")
    return array


def floats(name: str, values: Any, shape: tuple[int, ...]) -> Array:
    """Finite float64 numbers of this shape."""
    array = numeric(name, values)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}; got {array.shape}.")
    return finite(name, array.astype(np.float64, copy=False))


def sample_weight(values: Any, rows: int) -> Array | None:
    """None, or one non-negative float64 a row, not all zero."""
    if values is None:
        return None
    if isinstance(values, numbers.Real):
        values = np.full(rows, values)
    weights = floats("sample_weight", values, (rows,))
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative at row {weights.argmin()}.")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row: at least one must be positive.")
    return weights


def narrowed(name: str, array: Array, dtype: np.dtype[Any]) -> Array:
    """A finite array as contiguous `dtype`, refusing numbers that do not fit."""
    if array.itemsize <= dtype.itemsize:
        return np.ascontiguousarray(array, dtype)
    try:
        with np.errstate(over="raise"):
            return np.ascontiguousarray(array, dtype)
    except FloatingPointError:
        raise ValueError(
            f"{name} holds a value too large for {dtype}: rescale it, or use dtype='float64'."
        ) from None
