"""Windows: a target and the values some lags before it. None is ever moved to close a gap."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastml import checks
from fastml.checks import Array
from fastml.forecasting.panel import Panel

MAX_LAG = 20_000  # over two years of hours
_BLOCK = 1 << 17  # numbers gathered at once


def check_lags(lags: Any, panel: Panel, season: int) -> Array:
    """Sorted and distinct. "auto" is 28 or one season, within a third of the usual series."""
    if checks.is_auto(lags):
        usual = int(np.median(panel.lengths[panel.lengths > 0])) if len(panel.values) else 0
        lags = max(1, min(max(28, season), 366, usual // 3))
    if isinstance(lags, numbers.Integral):
        return np.arange(1, checks.integer("lags", lags, 1, MAX_LAG) + 1)
    if isinstance(lags, str) or not isinstance(lags, Iterable) or not (listed := list(lags)):
        raise ValueError(f"lags must be 'auto', a count or a list of lags; got {lags!r}.")
    return np.unique([checks.integer("Each of lags", lag, 1, MAX_LAG) for lag in listed])


def complete(panel: Panel, lags: Array) -> Array:
    """For each cell, whether its series has a value at each of these lags before it."""
    is_complete = np.arange(len(panel.values)) - panel.each_cell(panel.offsets) >= lags[-1]
    present = ~np.isnan(panel.values)
    if not present.all():
        for lag in lags:
            is_complete[lag:] &= present[:-lag]
    return is_complete


def targets(panel: Panel, lags: Array) -> tuple[Array, int]:
    """The cells that can be learnt from, and how many others touch a gap."""
    usable = complete(panel, lags) & ~np.isnan(panel.values) & ~np.isnan(panel.known).any(axis=1)
    cells = np.flatnonzero(usable)
    return cells, int(np.maximum(panel.lengths - lags[-1], 0).sum()) - len(cells)


def sample(cells: Array, limit: int | None) -> Array:
    """A fixed random choice, in order; an even stride could meet only one weekday."""
    if limit is None or len(cells) <= limit:
        return cells
    return cells[np.sort(np.random.default_rng(0).choice(len(cells), limit, replace=False))]


def gather(values: Array, cells: Array, lags: Array, extra: Array) -> Array:
    """(cells, lags + extra columns)."""
    width = len(lags) + extra.shape[1]
    checks.memory(8.0 * len(cells) * width, "The windows (max_windows limits them)")
    inputs, rows = np.empty((len(cells), width)), max(1, _BLOCK // len(lags))
    for start in range(0, len(cells), rows):
        block = slice(start, start + rows)
        inputs[block, : len(lags)] = values[cells[block, None] - lags]
    inputs[:, len(lags) :] = extra
    return inputs


def take_out_levels(X: Array, lags: int) -> Array:
    """Subtract from the first `lags` columns their mean in each row, in place, and return it."""
    levels = X[:, :lags].mean(axis=1)
    X[:, :lags] -= levels[:, None]
    return levels


def needed(lags: Array, horizon: int) -> Array:
    """The lags, counted from the origin, of the past values that a forecast reads."""
    every = np.arange(1, lags[-1] + 1)
    return every[lags[np.searchsorted(lags, every)] - every < horizon]
