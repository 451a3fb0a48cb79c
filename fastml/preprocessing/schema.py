"""What each column of a table is, and the table as cells of numbers."""

import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastml.checks import Array
from fastml.preprocessing import keys
from fastml.preprocessing.categories import FEW, Categories, count_labels
from fastml.preprocessing.columns import CATEGORY, DATE, NUMBER, TEXT, ZONED_DATE, Column
from fastml.preprocessing.misreads import numeric_remedy, refuse_misread

MAX_CATEGORIES = 2000  # shared among the columns that have more than a few
_BLOCK_CELLS, _LEAST_BLOCK_ROWS = 1 << 18, 2048


class UnseenCategoryWarning(UserWarning):
    """A category that the model was not fitted on."""


@dataclass(frozen=True)
class Cells:
    """A table as float64 numbers, made a block of rows at a time."""

    rows: int
    readers: Sequence[Callable[[Any], Array]]

    def block(self, rows: slice | Array) -> Array:
        return np.array([read(rows) for read in self.readers], np.float64).T

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        for rows in row_blocks(self.rows, len(self.readers)):
            yield rows, self.block(rows)


def row_blocks(rows: int, columns: int) -> list[slice]:
    height = max(_BLOCK_CELLS // columns, min(_LEAST_BLOCK_ROWS, 16 * _BLOCK_CELLS // columns), 1)
    return [slice(start, min(start + height, rows)) for start in range(0, rows, height)]


@dataclass(frozen=True, eq=False)
class Schema:
    """Columns that are neither texts nor dates are numbers.

    The cells of a row are its numbers and dates, then the dates' further parts, then its codes.
    """

    width: int
    names: tuple[str, ...] | None = None
    texts: tuple[Categories, ...] = ()
    dates: tuple[int, ...] = ()
    zoned: tuple[int, ...] = ()  # the dates that have a time zone; they count in UTC
    date_parts: int = 1

    @property
    def is_numeric(self) -> bool:
        return not (self.texts or self.dates)

    @functools.cached_property
    def numeric_keys(self) -> Array:
        """One for each cell that is no code."""
        if self.is_numeric:
            return keys.key(np.arange(self.width))
        own = np.delete(np.arange(self.width), [text.column for text in self.texts])
        parts = keys.key(np.array(self.dates)[:, None], np.arange(1, self.date_parts))
        return np.concatenate([keys.key(own), parts.ravel()])

    @property
    def cell_count(self) -> int:
        return len(self.numeric_keys) + len(self.texts)

    def name(self, column: int) -> str:
        return f"x{column}" if self.names is None else self.names[column]

    def title(self, column: int) -> str:
        return f"Column {column if self.names is None else self.names[column]!r} of X"

    def learnt(self, columns: Sequence[Column], undecided: Array, is_stream: bool) -> "Schema":
        """With these columns' new categories. The `undecided` ones take their kinds from them."""
        kinds = {place: columns[place].kind for place in undecided.tolist()}
        texts = {text.column: text for text in self.texts}
        texts |= {at: Categories(at) for at, kind in kinds.items() if kind in (TEXT, CATEGORY)}
        counts = {place: count_labels(columns[place].factorised()) for place in texts}
        for place, kind in kinds.items():
            if kind == TEXT:
                refuse_misread(self.title(place), counts[place])
        most = max(FEW, MAX_CATEGORIES // max(1, sum(len(c) > FEW for c in counts.values())))
        dates = {place for place, kind in kinds.items() if kind in (DATE, ZONED_DATE)}
        return replace(
            self,
            texts=tuple(texts[at].extended(counts[at], most, is_stream) for at in sorted(texts)),
            dates=tuple(sorted({*self.dates, *dates})),
            zoned=tuple(sorted({*self.zoned, *(at for at in dates if kinds[at] == ZONED_DATE)})),
        )

    def cells(self, columns: Sequence[Column], rows: int) -> Cells:
        places, parts = keys.column_of(self.numeric_keys), keys.slot_of(self.numeric_keys)
        readers = [
            self._numbers(place, part, columns[place])
            for place, part in zip(places.tolist(), parts.tolist(), strict=True)
        ]
        return Cells(
            rows, readers + [self._codes(text, columns[text.column]) for text in self.texts]
        )

    def _numbers(self, place: int, part: int, column: Column) -> Callable[[Any], Array]:
        wanted = ZONED_DATE if place in self.zoned else DATE if place in self.dates else NUMBER
        if column.kind == wanted:
            return (lambda rows: keys.date_part(column.read(rows), part)) if part else column.read
        if not (counts := count_labels(column.factorised())):  # nothing but missing values
            return lambda rows: np.full(len(column.read(rows)), np.nan)
        if column.kind == TEXT and wanted == NUMBER:
            remedy = numeric_remedy(counts)
        elif wanted == NUMBER:
            remedy = "convert it to numbers."
        else:
            remedy = "convert it with pandas.to_datetime, and Series.dt.tz_localize for the zone."
        raise ValueError(f"{self.title(place)} must hold {wanted}, not {column.kind}; {remedy}")

    def _codes(self, text: Categories, column: Column) -> Callable[[Any], Array]:
        column = column.factorised()
        codes, unseen = text.encode(column)
        if unseen:
            more = f" and {len(unseen) - 5:,} more" if len(unseen) > 5 else ""
            warnings.warn(
                f"{self.title(text.column)} holds categories not seen in training: "
                f"{', '.join(map(repr, unseen[:5]))}{more}. They count as none of the known ones.",
                UnseenCategoryWarning,
                stacklevel=2,
            )
        return lambda rows: codes[column.read(rows)]
