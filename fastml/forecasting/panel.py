"""Many series on one calendar, end to end in flat arrays. A missing step is a NaN."""

from dataclasses import dataclass, replace

import numpy as np

from fastml import checks
from fastml.checks import Array
from fastml.errors import TooLargeError
from fastml.forecasting.calendars import Calendar
from fastml.forecasting.columns import Label

_SPARSEST = 100  # steps a row, once there are more than `_MANY_STEPS`
_MANY_STEPS = 5_000_000


@dataclass(frozen=True, eq=False)
class Panel:
    """A *cell* is an index into `values`; a *position* is a step of the calendar."""

    calendar: Calendar
    ids: tuple[Label, ...]  # (None,) for a lone series
    starts: Array  # (series,) first positions
    lengths: Array  # (series,)
    values: Array  # (cells,)
    known: Array  # (cells, known columns); a category is its code

    @property
    def offsets(self) -> Array:
        """Each series' first cell."""
        return np.cumsum(self.lengths) - self.lengths

    @property
    def ends(self) -> Array:
        """The position after each series' last."""
        return self.starts + self.lengths

    def each_cell(self, by_series: Array) -> Array:
        return np.repeat(by_series, self.lengths)

    def owners(self) -> Array:
        """Each cell's series."""
        return self.each_cell(np.arange(len(self.ids)))

    def positions(self) -> Array:
        return np.arange(len(self.values)) + self.each_cell(self.starts - self.offsets)

    def before(self, position: int) -> "Panel":
        """What was on record before a position. Series may be left empty."""
        kept = self.positions() < position
        lengths = np.clip(position - self.starts, 0, self.lengths)
        return replace(self, lengths=lengths, values=self.values[kept], known=self.known[kept])

    def position_after(self, share: float) -> int:
        """The first position after this share of the observed values."""
        positions = self.positions()[~np.isnan(self.values)]
        place = int(share * len(positions))
        return int(np.partition(positions, place)[place])

    def around(self, data: Array, series: Array, origins: Array, steps: Array) -> Array:
        """(origins, steps, ...) of a cell array, at `origins + steps`; NaN outside a series."""
        places = (origins - self.starts[series])[:, None] + steps
        found = data.take(places + self.offsets[series, None], axis=0, mode="clip")
        found[(places < 0) | (places >= self.lengths[series, None])] = np.nan
        return found

    def name(self, series: int) -> str:
        return "the series" if self.ids[series] is None else f"series {self.ids[series]!r}"

    def require_length(self, needed: int, purpose: str, remedy: str) -> None:
        counts = np.bincount(self.owners(), ~np.isnan(self.values), len(self.ids))
        short = np.flatnonzero((self.lengths < needed) | (counts == 0))
        if len(short):
            others = ", ".join(repr(self.ids[series]) for series in short[1:6])
            more = f" and {len(short) - 6:,} more" if len(short) > 6 else ""
            raise ValueError(
                f"{purpose} needs {needed:,} steps, but {self.name(short[0])} is too short: it has "
                f"{counts[short[0]]:,.0f}{f' (also {others}{more})' if others else ''}. {remedy}"
            )


def lay_out(
    calendar: Calendar, ids: tuple[Label, ...], series: Array, positions: Array, table: Array
) -> Panel:
    """From rows in any order. `table` is (rows, 1 + known columns), with the values first."""
    starts, lasts = np.full(len(ids), positions.max()), np.full(len(ids), positions.min())
    np.minimum.at(starts, series, positions)
    np.maximum.at(lasts, series, positions)
    lengths = lasts - starts + 1
    _check_span(calendar, positions, float(lengths.sum(dtype=np.float64)), table.shape[1])
    cells = (np.cumsum(lengths) - lengths - starts)[series] + positions
    grid = np.full((lengths.sum(), table.shape[1]), np.nan)
    grid[cells] = table
    panel = Panel(calendar, ids, starts, lengths, grid[:, 0].copy(), grid[:, 1:].copy())
    kept = grid[cells]
    differs = ((kept != table) & ~(np.isnan(kept) & np.isnan(table))).any(axis=1)
    if differs.any():
        row = np.flatnonzero(differs)[cells[differs].argmin()]
        raise _conflict(panel, series[row], positions[row], table[row, 0], kept[row, 0])
    return panel


def _check_span(calendar: Calendar, positions: Array, cells: float, width: int) -> None:
    if cells > max(_MANY_STEPS, _SPARSEST * len(positions)):
        raise TooLargeError(
            f"{len(positions):,} rows are spread over {cells:,.0f} steps of one "
            f"{calendar.frequency}, from {calendar.label(positions.min())} to "
            f"{calendar.label(positions.max())}. Correct or drop the stray times."
        )
    checks.memory(cells * 8 * (width + 8), "The series")


def _conflict(panel: Panel, series: int, position: int, one: float, other: float) -> ValueError:
    is_same = np.array_equal(one, other, equal_nan=True)
    detail = "their known columns differ" if is_same else f"{one:.12g} and {other:.12g}"
    lone = ", or name the column that tells series apart with series=" * (panel.ids == (None,))
    return ValueError(
        f"There are conflicting rows for {panel.calendar.label(position)} in {panel.name(series)}: "
        f"{detail}. Keep one or add them up{lone}."
    )
