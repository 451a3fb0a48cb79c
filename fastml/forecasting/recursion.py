"""Learn one step ahead, then feed forecasts back in, for all origins at once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastml import checks
from fastml.checks import Array
from fastml.errors import DivergenceError
from fastml.forecasting import scaling, windows
from fastml.forecasting.known import Categories, KnownInputs
from fastml.forecasting.panel import Panel
from fastml.forecasting.scaling import Scaling

_BLOCK = 1 << 20  # numbers in the buffer of one batch of origins
_RUNAWAY = 1e6  # times the largest value of the series


class Method(NamedTuple):
    """All that a fit depends on, but the data."""

    fit: Callable[[Array, Array, Array], Any]  # (X, y, their positions), in time order: a model
    lags: Array
    style: str | None  # as in `scaling.learn`
    non_negative: bool | None
    max_windows: int | None
    calibration: float | None  # the share of history that measures overfitting
    categories: Categories
    is_relative: bool  # the model sees differences from each window's mean


class Origins(NamedTuple):
    """Where forecasts start: the position of the first step to be forecast."""

    series: Array
    positions: Array

    @classmethod
    def at(cls, panel: Panel, cells: Array) -> "Origins":
        series = np.searchsorted(np.cumsum(panel.lengths), cells, side="right")
        return cls(series, cells + (panel.starts - panel.offsets)[series])

    def take(self, chosen: Array | slice) -> "Origins":
        return Origins(self.series[chosen], self.positions[chosen])


@dataclass(frozen=True, eq=False)
class Predictor:
    """A one-step model, with the scales of the series that it is to forecast."""

    model: Any
    lags: Array
    scaling: Scaling
    inputs: KnownInputs
    keeps_floor: bool  # even after a negative value
    window_count: int
    skipped_count: int
    is_relative: bool = False

    @property
    def reach(self) -> int:
        return int(self.lags[-1])

    def usable_cells(self, panel: Panel, horizon: int) -> Array:
        """For each cell, whether a forecast can start there."""
        has_scale = self.scaling.counts >= len(self.lags)
        is_whole = windows.complete(panel, windows.needed(self.lags, horizon))
        return is_whole & panel.each_cell(has_scale)

    def forecast(
        self,
        panel: Panel,
        origins: Origins,
        horizon: int,
        future: Array | None = None,
    ) -> Array:
        """(origins, horizon). Known columns come from `future`, or else from the panel.

        A forecast is NaN from the first step whose known columns are missing. One that runs away
        is held at a huge value, which counts as a huge error and which `refuse_runaways` knows.
        """
        forecasts = np.empty((len(origins.series), horizon))
        rows = max(1, _BLOCK // (self.reach + horizon * (1 + panel.known.shape[1])))
        for start in range(0, len(forecasts), rows):
            block = slice(start, start + rows)
            some = origins.take(block)
            past = panel.around(panel.values, *some, np.arange(-self.reach, 0))
            known = (
                panel.around(panel.known, *some, np.arange(horizon))
                if future is None
                else future[block]
            )
            forecasts[block] = self._roll(self.scales_at(panel, some), past, known)
        return forecasts

    def refuse_runaways(self, panel: Panel, origins: Origins, forecasts: Array) -> None:
        past = panel.around(panel.values, *origins, np.arange(-self.reach, 0))
        is_lost = np.abs(forecasts) > _limits(self.scaling[origins.series], past)[:, 1:] / 2
        if is_lost.any():
            origin, step = np.argwhere(is_lost)[0]
            raise DivergenceError(
                f"The forecast of {panel.name(origins.series[origin])} runs away at step "
                f"{step + 1:,}: the model amplifies its own output. Use a shorter horizon, fewer "
                "lags or a more strongly regularised model."
            )

    def scales_at(self, panel: Panel, origins: Origins) -> Scaling:
        """One entry an origin. A negative value in its window shows a series to be no count."""
        scales = self.scaling[origins.series]
        if self.keeps_floor or not (panel.values < 0).any():
            return scales
        past = panel.around(panel.values, *origins, np.arange(-self.reach, 0))
        return replace(scales, is_floored=scales.is_floored & ~(past < 0).any(axis=1))

    def _roll(self, scales: Scaling, past: Array, known: Array) -> Array:
        (rows, horizon, _), reach = known.shape, self.reach
        is_blind = np.logical_or.accumulate(np.isnan(known).any(axis=2), axis=1)
        floors = np.where(scales.is_floored, -scales.centres / scales.spreads, -np.inf)
        buffer = np.empty((rows, reach + horizon))
        buffer[:, :reach] = scales.encode(past)
        lowest, highest = scales.encode(_limits(scales, past)).T
        lowest = np.maximum(lowest, floors)
        for step in range(horizon):
            X = buffer.take(reach + step - self.lags, axis=1)
            if len(self.inputs.sources):
                X = np.hstack([X, self.inputs.encode(np.nan_to_num(known[:, step]))])
            levels = windows.take_out_levels(X, len(self.lags)) if self.is_relative else 0.0
            scaled = levels + np.asarray(self.model.predict(X)).reshape(rows)
            buffer[:, reach + step] = np.fmax(np.fmin(scaled, highest), lowest)  # NaN ran away
        forecasts = floored(scales, scales.decode(buffer[:, reach:]))
        # Pooled with other series, a model need not hold a constant one still.
        is_flat = ((past == scales.constants[:, None]) | np.isnan(past)).all(axis=1)
        forecasts[is_flat] = floored(scales, scales.constants[:, None])[is_flat]
        forecasts[is_blind] = np.nan
        return forecasts


def floored(scales: Scaling, values: Array) -> Array:
    return np.where(scales.is_floored[:, None] & (values <= 0), 0.0, values)


def learn(panel: Panel, method: Method) -> Predictor:
    cells, skipped = windows.targets(panel, method.lags)
    if not len(cells):
        raise ValueError(
            f"There is no window to learn from: with a value every {panel.calendar.frequency} and "
            f"lags up to {method.lags[-1]:,}, all {skipped:,} touch a missing value. Use fewer "
            "lags, or fill the gaps, as with pandas' asfreq and interpolate."
        )
    chosen = windows.sample(cells, method.max_windows)
    positions = Origins.at(panel, chosen).positions
    order = np.argsort(positions, kind="stable")
    chosen, positions = chosen[order], positions[order]
    scales = scaling.learn(panel, method.style, method.non_negative)
    known = panel.known[chosen]
    inputs = KnownInputs.learn(known, method.categories, method.style is not None)
    values = scales.encode_cells(panel)
    X = windows.gather(values, chosen, method.lags, inputs.encode(known))
    levels = windows.take_out_levels(X, len(method.lags)) if method.is_relative else 0.0
    model = method.fit(X, values[chosen] - levels, positions)
    keeps_floor = method.non_negative is True
    return Predictor(
        model, method.lags, scales, inputs, keeps_floor, len(cells), skipped, method.is_relative
    )


def check_horizon(horizon: Any, origins: int, copies: int) -> int:
    steps = checks.integer("horizon", horizon, 1, 100_000)
    checks.memory(8.0 * copies * origins * steps, f"{origins:,} forecasts of {steps:,} steps")
    return steps


def _limits(scales: Scaling, past: Array) -> Array:
    """(origins, 2): the values beyond which a forecast has run away."""
    largest = np.fmax(np.fmax.reduce(np.abs(past), axis=1), scales.sizes)
    return _RUNAWAY * np.where(largest > 0, largest, 1.0)[:, None] * [-1, 1]
