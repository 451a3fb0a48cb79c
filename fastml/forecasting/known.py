"""Columns known in advance, such as a holiday flag: read them, and turn them into inputs."""

from collections import Counter
from dataclasses import dataclass
from typing import TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from fastml.checks import Array
from fastml.errors import TooLargeError
from fastml.forecasting import columns
from fastml.forecasting.columns import Column, Label
from fastml.forecasting.containers import Frame
from fastml.preprocessing.misreads import refuse_misread

Categories: TypeAlias = tuple[tuple[Label, ...] | None, ...]  # a column's labels; None for numbers

MAX_CATEGORIES = 256


def read(
    frame: Frame, names: tuple[Label, ...], like: Categories | None
) -> tuple[Array, Categories]:
    """(rows, columns) numbers or codes, NaN where missing. `like` fixes the categories."""
    table = np.empty((len(frame[frame.own[0]]), len(names)))
    categories: list[tuple[Label, ...] | None] = []
    for place, name in enumerate(names):
        title, column = frame.title(name), frame[name]
        labels = like[place] if like else _categories(title, column)
        table[:, place] = (
            columns.read_numbers(title, column) if labels is None else _codes(title, column, labels)
        )
        categories.append(labels)
    return table, tuple(categories)


def _categories(title: str, column: Column) -> tuple[Label, ...] | None:
    if columns.holds_numbers(column) or column.dtype.is_temporal():
        return None
    _, labels = columns.read_labels(column)
    if column.dtype not in (nw.Categorical, nw.Enum):
        texts = Counter(label for label in labels if isinstance(label, str))
        if not texts:
            return None
        refuse_misread(title, texts)
    if len(labels) > MAX_CATEGORIES:
        raise TooLargeError(
            f"{title} has {len(labels):,} categories; a known column may have {MAX_CATEGORIES}."
        )
    return labels


def _codes(title: str, column: Column, labels: tuple[Label, ...]) -> Array:
    codes, found = columns.read_labels(column)
    if new := [label for label in found if label not in labels]:
        raise ValueError(
            f"{title} holds {new[0]!r}, which the fit never saw. "
            f"It saw {', '.join(map(repr, labels[:12]))}."
        )
    return np.array([*map(labels.index, found), np.nan])[codes]


@dataclass(frozen=True, eq=False)
class KnownInputs:
    """One input for each numeric column, and one for each category that training saw."""

    sources: Array  # (inputs,) columns
    codes: Array  # (inputs,) the category that an input marks; -1 for a number
    centres: Array
    spreads: Array

    @classmethod
    def learn(cls, table: Array, categories: Categories, scales: bool) -> "KnownInputs":
        """From (rows, columns) without gaps."""
        inputs = [
            (place, code)
            for place, labels in enumerate(categories)
            for code in ([-1] if labels is None else np.unique(table[:, place]))
        ]
        sources, codes = np.array(inputs, np.int64).reshape(-1, 2).T.copy()
        is_scaled = codes < 0
        if not scales:
            return cls(sources, codes, np.zeros(len(codes)), np.ones(len(codes)))
        centres = np.where(is_scaled, table.mean(axis=0)[sources], 0.0)
        varies = is_scaled & (np.ptp(table, axis=0)[sources] > 0)
        return cls(sources, codes, centres, np.where(varies, table.std(axis=0)[sources], 1.0))

    def encode(self, table: Array) -> Array:
        chosen = table[:, self.sources]
        return np.where(
            self.codes < 0, (chosen - self.centres) / self.spreads, chosen == self.codes
        )

    def names(self, columns: tuple[Label, ...], categories: Categories) -> list[str]:
        return [
            f"{columns[source]}={labels[code]}"
            if (labels := categories[source])
            else str(columns[source])
            for source, code in zip(self.sources, self.codes, strict=True)
        ]
