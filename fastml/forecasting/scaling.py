"""Bring each series to a common scale, by its own values alone."""

from dataclasses import dataclass, fields, replace

import numpy as np

from fastml.checks import Array
from fastml.forecasting.panel import Panel


@dataclass(frozen=True, eq=False)
class Scaling:
    """`(f(y) − centre) / spread`, with f the identity or log(1 + y). One entry a series."""

    is_log: Array
    centres: Array
    spreads: Array
    is_floored: Array  # never forecast below zero
    constants: Array  # a series' only value; NaN if it has several
    sizes: Array  # its largest absolute value
    changes: Array  # the mean size of a scaled step
    counts: Array  # of the values learnt from

    def __getitem__(self, series: Array) -> "Scaling":
        return Scaling(*(getattr(self, field.name)[series] for field in fields(self)))

    def updated(self, other: "Scaling", places: Array) -> "Scaling":
        """Series i takes `other`'s entry `places[i]`, unless that is -1."""
        pairs = ((getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        return Scaling(*(np.where(places < 0, own, given[places]) for own, given in pairs))

    def encode(self, values: Array) -> Array:
        """`values` is (series, steps)."""
        return _encode(values, self.is_log[:, None], self.centres[:, None], self.spreads[:, None])

    def encode_cells(self, panel: Panel) -> Array:
        return _encode(
            panel.values, *map(panel.each_cell, (self.is_log, self.centres, self.spreads))
        )

    def decode(self, scaled: Array) -> Array:
        values = scaled * self.spreads[:, None] + self.centres[:, None]
        with np.errstate(over="ignore"):
            sizes = np.expm1(np.abs(values), out=np.abs(values), where=self.is_log[:, None])
        return np.copysign(sizes, values)


def learn(panel: Panel, style: str | None, non_negative: bool | None) -> Scaling:
    """`style` is "auto", "log", "scale", "divide" (which keeps zero at zero) or None."""
    sums, values = _BySeries(panel), panel.values
    lowest, highest = sums.reduce(np.fmin, values), sums.reduce(np.fmax, values)
    is_log = (lowest >= 0) & (style in ("auto", "log"))
    if style == "auto":
        is_log &= _suits_log(sums, values)
    shaped = _encode(values, panel.each_cell(is_log), 0.0, 1.0)
    centres, spreads = np.zeros(len(lowest)), np.ones(len(lowest))
    if style not in ("divide", None):
        centres = sums.mean(shaped)
    if style is not None:
        spreads = np.sqrt(sums.mean((shaped - panel.each_cell(centres)) ** 2))
        spreads = np.where((highest > lowest) & (spreads > 0), spreads, np.abs(centres) + 1)
    scaling = Scaling(
        is_log,
        centres,
        spreads,
        is_floored=lowest >= 0,
        constants=np.where(lowest == highest, lowest, np.nan),
        sizes=np.maximum(-lowest, highest),
        changes=sums.mean(np.abs(sums.steps(shaped))) / spreads,
        counts=sums.total(~np.isnan(values)),
    )
    if non_negative is None:
        return scaling
    return replace(scaling, is_floored=np.full(len(lowest), non_negative))


def _encode(values: Array, is_log: Array, centres: Array | float, spreads: Array | float) -> Array:
    # Mirrored about zero, since newer history may hold a negative value.
    sizes = np.abs(values)
    np.log1p(sizes, out=sizes, where=is_log)
    return (np.copysign(sizes, values) - centres) / spreads


def _suits_log(sums: "_BySeries", values: Array) -> Array:
    """Whether steps are likelier, as Laplace noise, between logarithms (Box and Cox's test)."""
    logs = np.log1p(np.abs(values))
    plain, logged = (sums.deviation(sums.steps(shaped)) for shaped in (values, logs))
    return plain >= logged * np.exp(sums.mean(logs))  # the last factor is the Jacobian


class _BySeries:
    """Statistics of a cell array for each series, passing over NaN."""

    def __init__(self, panel: Panel) -> None:
        self.panel, self.is_filled = panel, panel.lengths > 0
        self.firsts = panel.offsets[self.is_filled]

    def reduce(self, join: np.ufunc, cells: Array) -> Array:
        found = np.zeros(len(self.is_filled))
        found[self.is_filled] = join.reduceat(cells, self.firsts, dtype=np.float64)
        return found

    def total(self, cells: Array) -> Array:
        return self.reduce(np.add, cells)

    def mean(self, cells: Array) -> Array:
        present = ~np.isnan(cells)
        return self.total(np.where(present, cells, 0)) / np.maximum(self.total(present), 1)

    def deviation(self, cells: Array) -> Array:
        return self.mean(np.abs(cells - self.panel.each_cell(self.mean(cells))))

    def steps(self, cells: Array) -> Array:
        steps = np.diff(cells, prepend=np.nan)
        steps[self.firsts] = np.nan
        return steps
