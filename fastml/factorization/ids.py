"""Number the users or the items. As with categories, 3, 3.0 and " 3" are one id."""

import functools
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml.checks import Array
from fastml.preprocessing.categories import label_of
from fastml.preprocessing.columns import factorise

UNKNOWN = -1
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,18}")


@dataclass(frozen=True, eq=False)
class Ids:
    """Distinct ids: an int64 array if all are such numbers, and else their labels."""

    known: Array | tuple[str, ...]

    def __len__(self) -> int:
        return len(self.known)

    @functools.cached_property
    def array(self) -> Array:
        return self.known if isinstance(self.known, np.ndarray) else np.array(self.known, object)

    @functools.cached_property
    def _numbers(self) -> dict[str, int]:
        return {str(known): number for number, known in enumerate(self.array.tolist())}

    @functools.cached_property
    def _padded(self) -> dict[str, str]:
        labels = self.known if isinstance(self.known, tuple) else ()
        return {x.lstrip("0") or "0": x for x in labels if x.startswith("0") and x.isdecimal()}

    @functools.cached_property
    def _sorted(self) -> tuple[Array, Array]:
        order = np.argsort(self.array, kind="stable").astype(np.int32)
        return self.array[order], order

    def find(self, name: str, values: Array) -> Array:
        """The int32 number of each id, or `UNKNOWN`."""
        ids, codes = numbered(name, values)
        if isinstance(self.known, np.ndarray) and isinstance(ids.known, np.ndarray):
            ordered, order = self._sorted
            places = np.minimum(ordered.searchsorted(ids.known), len(ordered) - 1)
            return np.where(ordered[places] == ids.known, order[places], UNKNOWN)[codes]
        labels = [str(label) for label in ids.array.tolist()]
        found = np.array([self._numbers.get(label, UNKNOWN) for label in labels], np.int32)
        if isinstance(ids.known, np.ndarray):
            for label in self._padded.keys() & np.array(labels)[found == UNKNOWN].tolist():
                raise ValueError(
                    f"{name} holds the number {label}, but the model knows the text "
                    f"{self._padded[label]!r}. Read ids as text, which keeps leading zeros."
                )
        return found[codes]

    def joined(self, other: "Ids") -> "Ids":
        if isinstance(self.known, np.ndarray) and isinstance(other.known, np.ndarray):
            return Ids(np.concatenate([self.known, other.known]))
        return Ids(tuple(map(str, [*self.array.tolist(), *other.array.tolist()])))


def numbered(name: str, values: Array) -> tuple[Ids, Array]:
    """The distinct ids in an order that their type does not change, and each value's number."""
    if values.dtype.kind == "f":
        _check_floats(name, values)
        values = values.astype(np.int64) if np.array_equal(values, np.floor(values)) else values
    if values.dtype.kind in "iu" and values.max(initial=0) < 2**63:
        known, codes = _numbered_integers(values.astype(np.int64, copy=False))
        return Ids(known), codes
    codes, distinct = factorise(name, values)
    labels = [label_of(value) for value in distinct]
    if "" in labels:
        raise _missing(name, codes == labels.index(""))
    _check_floats(name, np.array([x for x in distinct if isinstance(x, float)]))
    ordered = sorted(set(labels))
    is_whole = all(_WHOLE.fullmatch(label) and abs(int(label)) < 2**63 for label in ordered)
    ordered = sorted(ordered, key=int) if is_whole else ordered
    places = {label: place for place, label in enumerate(ordered)}
    codes = np.array([places[label] for label in labels], np.int32)[codes]
    if is_whole and not any(isinstance(value, str) for value in distinct):
        return Ids(np.array([int(label) for label in ordered], np.int64)), codes
    return Ids(tuple(ordered)), codes


def _missing(name: str, is_missing: Array) -> ValueError:
    return ValueError(f"{name} lacks an id (NaN, None or blank) at row {is_missing.argmax()}.")


def _check_floats(name: str, values: Array) -> None:
    if np.isnan(values).any():
        raise _missing(name, np.isnan(values))
    if (largest := float(np.abs(values).max(initial=0))) >= 2 ** (np.finfo(values.dtype).nmant + 1):
        raise ValueError(
            f"{name} holds {largest:g}, where {values.dtype} cannot tell neighbouring ids apart. "
            "Pass ids as integers or text."
        )


def _numbered_integers(values: Array) -> tuple[Array, Array]:
    low, high = (int(values.min()), int(values.max())) if len(values) else (0, 0)
    if high - low > 8 * len(values):
        known, codes = np.unique(values, return_inverse=True)
        return known, codes.astype(np.int32)
    offsets, is_used = values - low, np.zeros(high - low + 1, bool)  # quicker than sorting
    is_used[offsets] = True
    return np.flatnonzero(is_used) + low, (is_used.cumsum(dtype=np.int32) - 1)[offsets]


def id_array(values: Any) -> Array:
    """A list's members stay as they are: NumPy would round large integers beside a float."""
    return np.asarray(values, None if hasattr(values, "dtype") else object)
