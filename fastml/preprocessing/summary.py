"""What encodings need to know of the cells: moments, the flags that occur, and quantiles."""

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from fastml import matrices
from fastml.checks import Array
from fastml.matrices import Matrix
from fastml.moments import Moments, column_moments, entry_blocks
from fastml.preprocessing import keys
from fastml.preprocessing.schema import Cells, Schema

_SAMPLE_CELLS, _SAMPLE_ROWS = 1 << 20, (1024, 16384)


@dataclass(frozen=True, eq=False)
class Summary:
    """Exact over all rows so far, so that a stream can add to it."""

    numeric_keys: Array
    moments: Moments
    flag_keys: Array  # sorted: the categories and missing values that occur
    flag_weights: Array
    weight: float
    nonzero: Array | None = None  # for sparse rows: the weight of each column's values

    def merged(self, later: "Summary") -> "Summary":
        old, new = self.numeric_keys, later.numeric_keys
        moments = Moments(*(keys.carried(part, old, new) for part in astuple(self.moments)))
        flags = np.union1d(self.flag_keys, later.flag_keys)
        # A column that held only missing values may have turned out to be text.
        is_text = ~np.isin(keys.column_of(flags), keys.column_of(new))
        flags = flags[~(is_text & (keys.slot_of(flags) == keys.IS_MISSING))]
        weights = [keys.carried(part.flag_weights, part.flag_keys, flags) for part in (self, later)]
        nonzero = None if later.nonzero is None else later.nonzero + self.nonzero
        total = self.weight + later.weight
        return Summary(new, moments.merged(later.moments), flags, np.add(*weights), total, nonzero)


def summarise(schema: Schema, cells: Cells | Matrix, weights: Array | None, n_jobs: Any) -> Summary:
    if isinstance(cells, Cells):
        return _summarise_cells(schema, cells, weights)
    moments, rows = column_moments(cells, weights, n_jobs), cells.shape[0]
    nonzero = None
    if matrices.is_sparse(cells):
        nonzero = np.zeros(cells.shape[1])
        for at, values, each in entry_blocks(cells, weights):
            np.add.at(nonzero, at, each * (values != 0))
    return _with_flags(schema, moments, [], rows if weights is None else weights.sum(), nonzero)


def _summarise_cells(schema: Schema, cells: Cells, weights: Array | None) -> Summary:
    numeric = len(schema.numeric_keys)
    moments = Moments(*np.zeros((4, numeric)))
    tallies = [np.zeros(len(text.labels) + 2) for text in schema.texts]
    for rows, block in cells.blocks():
        refuse_infinity(schema, block, rows.start)
        part = None if weights is None else weights[rows]
        if numeric and (part is None or part.any()):
            moments = moments.merged(column_moments(np.ascontiguousarray(block[:, :numeric]), part))
        for tally, codes in zip(tallies, block.T[numeric:], strict=True):
            tally += np.bincount(codes.astype(np.intp), part, len(tally))
    return _with_flags(schema, moments, tallies, cells.rows if weights is None else weights.sum())


def refuse_infinity(schema: Schema, block: Array, first_row: int, nan_too: bool = False) -> None:
    is_bad = ~np.isfinite(block) if nan_too else np.isinf(block)
    if is_bad.any():
        row, cell = np.argwhere(is_bad)[0]
        title = schema.title(int(keys.column_of(schema.numeric_keys[cell])))
        what = "NaN (a missing value)" if np.isnan(block[row, cell]) else "infinity"
        raise ValueError(f"{title} contains {what} at row {first_row + row}.")


def _with_flags(
    schema: Schema,
    moments: Moments,
    tallies: list[Array],
    total: float,
    nonzero: Array | None = None,
) -> Summary:
    own = schema.numeric_keys
    if not (tallies or np.count_nonzero(moments.missing)):
        return Summary(own, moments, own[:0], np.zeros(0), float(total), nonzero)
    flags = [own + keys.IS_MISSING]
    flags += [
        keys.key(text.column, keys.CODES + np.arange(len(tally)))
        for text, tally in zip(schema.texts, tallies, strict=True)
    ]
    weights = np.concatenate([moments.missing * (keys.slot_of(own) == 0), *tallies])
    occurring = np.flatnonzero(weights)
    found = np.concatenate(flags)[occurring]
    order = np.argsort(found)
    return Summary(own, moments, found[order], weights[occurring][order], float(total), nonzero)


class Sample:
    """The numeric cells of a fixed choice of rows, each column sorted, NaN last."""

    def __init__(self, cells: Cells | Array, numeric: int, weights: Array | None) -> None:
        count = cells.rows if isinstance(cells, Cells) else len(cells)
        rows = np.arange(count) if weights is None else np.flatnonzero(weights)
        size = int(np.clip(_SAMPLE_CELLS // max(numeric, 1), *_SAMPLE_ROWS))
        if len(rows) > size:
            rows = rows[np.sort(np.random.default_rng(0).choice(len(rows), size, replace=False))]
        block = cells.block(rows) if isinstance(cells, Cells) else cells[rows]
        self._values = np.array(block.T[:numeric], np.float64, order="C")  # (columns, rows)
        self._weights = None
        if weights is not None:
            order = np.argsort(self._values)
            self._values = np.take_along_axis(self._values, order, axis=1)
            self._weights = np.cumsum(weights[rows][order] * ~np.isnan(self._values), axis=1)
        else:
            self._values.sort()

    def quantiles(self, levels: Array) -> Array:
        """(levels, columns), by the inverted distribution: a weight of 2 is a repeated row."""
        levels = levels * (1 - 1e-12)  # rounding must not decide a tie
        if self._weights is None:
            counts = np.sum(~np.isnan(self._values), axis=1, keepdims=True)
            places = np.maximum(np.ceil(counts * levels).astype(np.intp) - 1, 0)
        else:
            found = [np.searchsorted(sums, sums[-1] * levels) for sums in self._weights]
            places = np.array(found, np.intp).reshape(-1, len(levels))
        return np.take_along_axis(self._values, places, axis=1).T.copy()

    def knots(self, count: int, places: Array) -> Array:
        """(count, places) values of these columns, evenly spaced by rank.

        A value that many rows share counts as one interval only, so that a column of mostly
        zeros spends its knots on the rest.
        """
        knots, levels = np.zeros((count, len(places))), np.linspace(0, 1, count)
        for index, place in enumerate(places):
            column = self._values[place, : np.searchsorted(self._values[place], np.nan)]
            if len(column):
                ends = np.flatnonzero(np.append(column[1:] != column[:-1], True))
                sums = ends + 1.0 if self._weights is None else self._weights[place, ends]
                sums = np.cumsum(_levelled(np.diff(sums, prepend=0), count))
                picks = np.searchsorted(sums, (levels - 1e-9) * sums[-1])
                if len(ends) <= count:
                    picks = np.minimum(np.arange(count), len(ends) - 1)
                knots[:, index] = column[ends[picks]]
        return knots


def _levelled(weights: Array, parts: int) -> Array:
    """Cut the largest weights down until none is more than one of `parts` of their sum."""
    for _ in range(parts):
        is_large = weights * parts > weights.sum() * (1 + 1e-9)
        if len(weights) <= parts or not is_large.any():
            break
        is_large = weights >= weights[is_large].min()
        weights = np.minimum(weights, weights[~is_large].sum() / (parts - is_large.sum()))
    return weights
