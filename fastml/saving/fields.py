"""Check a record's fields against their annotations, and its arrays against their stated forms.

A form is a dtype, then a word for each axis: "f8 rows 4". The dtype is a NumPy code, a kind
alone ("f" or "i", of 32 or 64 bits) or "*". Axes of one name have one length in a record, and
"..." stands for any axes. Floats are finite, unless the dtype ends in "?".
"""

import typing
from collections.abc import Mapping
from types import UnionType
from typing import Any

import numpy as np

from fastml.checks import Array


def check(
    owner: str, values: Mapping[str, Any], kinds: Mapping[str, Any], forms: Mapping[str, str]
) -> None:
    lengths: dict[str, int] = {}
    for name, value in values.items():
        if not _is_a(value, kinds[name]):
            raise ValueError(f"{owner}.{name} cannot be {value!r:.60}.")
        for array in value if name in forms and isinstance(value, list | tuple) else [value]:
            if isinstance(array, np.ndarray) and not _has_form(array, forms[name], lengths):
                raise ValueError(
                    f"{owner}.{name}, of {array.dtype} and shape {array.shape}, has the wrong "
                    "dtype or shape, or is not finite."
                )


def _is_a(value: Any, kind: Any) -> bool:
    if kind is int:
        return type(value) is int and -(2**63) <= value < 2**63
    if kind is float:
        return type(value) is float or _is_a(value, int)
    if kind is str:
        return type(value) is str
    kind = getattr(kind, "__value__", kind)  # an alias made by `type`, as NumPy's may be
    origin, members = typing.get_origin(kind), typing.get_args(kind)
    if origin in (UnionType, typing.Union):
        return any(_is_a(value, member) for member in members)
    if origin in (list, tuple):
        if type(value) is not origin:
            return False
        each = members[:1] * len(value) if origin is list or members[-1] is ... else members
        return len(each) == len(value) and all(map(_is_a, value, each))
    return kind is Any or isinstance(value, origin or kind)


def _has_form(array: Array, form: str, lengths: dict[str, int]) -> bool:
    dtype, *axes = form.split()
    code = dtype.rstrip("?")
    if code != "*" and array.dtype.str[1:] not in (code, f"{code}4", f"{code}8"):
        return False
    if array.dtype.kind == "f" and not (dtype.endswith("?") or np.isfinite(array).all()):
        return False
    if axes == ["..."]:
        return True
    return array.ndim == len(axes) and all(
        length == (int(axis) if axis.isdecimal() else lengths.setdefault(axis, length))
        for axis, length in zip(axes, array.shape, strict=True)
    )
