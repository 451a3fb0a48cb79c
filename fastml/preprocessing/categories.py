"""The categories of one column, and their codes."""

import collections
import functools
import unicodedata
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastml.checks import Array
from fastml.preprocessing.columns import Column, is_missing

MISSING_CODE, OTHER_CODE, FIRST_CODE = range(3)

FEW = 50  # up to this many categories, all are kept
_LEAST_ROWS = 3  # past that, a category with fewer rows counts as "other"
_SAME_LEAGUE = 0.2  # spellings of a short code this close in frequency are distinct on purpose


def label_of(value: Any) -> str:
    """Empty for a missing value. 3, 3.0 and " 3" are one label."""
    if is_missing(value):
        return ""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    return unicodedata.normalize("NFC", str(value).strip())


def count_labels(column: Column) -> collections.Counter[str]:
    """The rows of each label that is not missing."""
    counts: collections.Counter[str] = collections.Counter()
    rows = np.bincount(column.read(slice(None)), minlength=len(column.distinct))
    for value, count in zip(column.distinct, rows.tolist(), strict=True):
        counts[label_of(value)] += count
    del counts[""]
    return counts


def _digests(labels: Iterable[str]) -> Array:
    texts = (label.casefold().encode(errors="surrogatepass") for label in labels)
    return np.fromiter(map(zlib.crc32, texts), np.uint32)


@dataclass(frozen=True, eq=False)
class Categories:
    """`labels[i]` has the code `FIRST_CODE + i`."""

    column: int
    labels: tuple[str, ...] = ()
    # Checksums of the labels lumped into "other": they may be many, and private.
    rare: Array = field(default_factory=lambda: np.empty(0, np.uint32))

    @functools.cached_property
    def _exact(self) -> dict[str, int]:
        return {"": MISSING_CODE} | {label: FIRST_CODE + i for i, label in enumerate(self.labels)}

    @functools.cached_property
    def _folded(self) -> dict[str, int]:
        return {label.casefold(): code for label, code in reversed(self._exact.items())}

    def code(self, label: str) -> int:
        exact = self._exact.get(label)
        return self._folded.get(label.casefold(), OTHER_CODE) if exact is None else exact

    def encode(self, column: Column) -> tuple[Array, list[str]]:
        """The code of each of the column's distinct values, and the labels never seen before."""
        labels = [label_of(value) for value in column.distinct]
        codes = np.array([self.code(label) for label in labels])
        others = [labels[place] for place in np.flatnonzero(codes == OTHER_CODE)]
        is_rare: Any = np.isin(_digests(others), self.rare) if others else []
        return codes, [label for label, rare in zip(others, is_rare, strict=True) if not rare]

    def extended(self, counts: Mapping[str, int], most: int, keep_rare: bool) -> "Categories":
        """With the new labels among `counts`, commonest first, while there is room."""
        new = _merge_spellings({k: n for k, n in counts.items() if self.code(k) == OTHER_CODE})
        if not new:
            return self
        least = 1 if keep_rare or len(new) <= FEW else _LEAST_ROWS
        common = [label for label in new if new[label] >= least]
        common.sort(key=lambda label: (-new[label], label))
        kept = common[: max(0, most - len(self.labels))]
        rare = np.union1d(self.rare, _digests(new.keys() - kept))
        return Categories(self.column, (*self.labels, *kept), rare)


def _merge_spellings(counts: dict[str, int]) -> dict[str, int]:
    """Case variants join the commonest, save for common short codes such as "a" beside "A"."""
    merged: dict[str, int] = {}
    commonest: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        first = commonest.setdefault(label.casefold(), label)
        is_own = len(label) <= 2 and counts[label] >= max(_LEAST_ROWS, _SAME_LEAGUE * counts[first])
        key = label if is_own else first
        merged[key] = merged.get(key, 0) + counts[label]
    return merged
