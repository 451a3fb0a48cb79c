"""Intervals from the errors of forecasts replayed over the history.

The whole history shows how errors vary, but the model has learnt from it. So a *rehearsal*, the
same fit without the latest part, measures on that part how much the errors were flattered, and
the difference is added (Efron's correction for optimism). Errors are counted in units of the
series' recent movement, which lets intervals follow calm and stormy times and lets series share
their errors.
"""

from dataclasses import dataclass

import numpy as np

from fastml.checks import Array
from fastml.forecasting import recursion, windows
from fastml.forecasting.panel import Panel
from fastml.forecasting.recursion import Method, Origins, Predictor

_FEWEST_WINDOWS = 12  # for a rehearsal
_FEWEST_ERRORS = 8  # for a quantile
_MOST_ORIGINS = 4096
_MOST_STEPS = 512  # later widths are extrapolated
_RECENT = 28  # values that show the recent movement


@dataclass(frozen=True, eq=False)
class Rehearsal:
    predictor: Predictor
    cut: int  # the first position that it did not see


def rehearse(panel: Panel, method: Method) -> Rehearsal | None:
    """None if it is not wanted, or the history is too short."""
    if method.calibration is None:
        return None
    cut = panel.position_after(1 - method.calibration)
    earlier = panel.before(cut)
    if len(windows.targets(earlier, method.lags)[0]) < _FEWEST_WINDOWS:
        return None
    return Rehearsal(recursion.learn(earlier, method), cut)


@dataclass(frozen=True, eq=False)
class Widths:
    """Half-widths in units of movement: (2, horizon), for lively and for mostly still windows."""

    values: Array

    def bounds(
        self, predictor: Predictor, panel: Panel, origins: Origins, forecasts: Array
    ) -> tuple[Array, Array]:
        movement, is_still = _movement(predictor, panel, origins)
        scales = predictor.scales_at(panel, origins)
        centres, widths = scales.encode(forecasts), movement[:, None] * self.values[is_still * 1]
        lower, upper = (scales.decode(centres + side * widths) for side in (-1, 1))
        # The way there and back is exact only to rounding.
        lower = np.where(widths > 0, np.minimum(lower, forecasts), forecasts)
        upper = np.where(widths > 0, np.maximum(upper, forecasts), forecasts)
        return recursion.floored(scales, lower), upper


def calibrate(
    predictor: Predictor,
    rehearsal: Rehearsal | None,
    panel: Panel,
    horizon: int,
    level: float,
    of_means: bool = False,
) -> Widths:
    """For each step's value or, with `of_means`, for the mean of the steps up to it."""
    if rehearsal is None:
        raise _too_short()
    steps = min(horizon, _MOST_STEPS)
    replay = _Replay(predictor, panel, steps, of_means)
    unseen = rehearsal.predictor.usable_cells(panel, steps) & (panel.positions() >= rehearsal.cut)
    everywhere, late = replay.origins(predictor.usable_cells(panel, steps)), replay.origins(unseen)
    errors = replay.errors(predictor, everywhere)
    flattered, honest = replay.errors(predictor, late), replay.errors(rehearsal.predictor, late)
    if not len(errors) and not len(honest):  # nothing ever moved
        return Widths(np.zeros((2, horizon)))
    if not len(pooled := _widths(errors, flattered, honest, level)):
        if np.nansum(errors) or len(errors) < _FEWEST_ERRORS:
            raise _too_short()
        return Widths(np.zeros((2, horizon)))
    all_still, late_still = (_movement(predictor, panel, at)[1] for at in (everywhere, late))
    groups = [
        _widths(errors[all_still == g], flattered[late_still == g], honest[late_still == g], level)
        for g in (False, True)
    ]
    chosen = [own if len(own) == len(pooled) else pooled for own in groups]
    return Widths(np.array([_extended(widths, horizon, of_means) for widths in chosen]))


def running_means(values: Array) -> Array:
    return np.cumsum(values, axis=1) / np.arange(1, values.shape[1] + 1)


@dataclass(frozen=True)
class _Replay:
    """Errors on the scales of `predictor`, whichever model makes them."""

    predictor: Predictor
    panel: Panel
    steps: int
    of_means: bool

    def origins(self, is_usable: Array) -> Origins:
        moves = self.panel.each_cell(self.predictor.scaling.changes > 0)
        cells = windows.sample(np.flatnonzero(is_usable & moves), _MOST_ORIGINS)
        return Origins.at(self.panel, cells)

    def errors(self, model: Predictor, origins: Origins) -> Array:
        """(origins, steps) absolute errors; NaN where the truth is not known."""
        panel, scales = self.panel, self.predictor.scaling[origins.series]
        forecasts = model.forecast(panel, origins, self.steps)
        truth = panel.around(panel.values, *origins, np.arange(self.steps))
        if self.of_means:
            forecasts, truth = running_means(forecasts), running_means(truth)
        errors = np.abs(scales.encode(forecasts) - scales.encode(truth))
        return errors / _movement(self.predictor, panel, origins)[0][:, None]


def _movement(predictor: Predictor, panel: Panel, origins: Origins) -> tuple[Array, Array]:
    """The mean size of a step, between the recent and the usual; and whether most were zero."""
    scales, span = predictor.scaling[origins.series], min(predictor.reach, _RECENT)
    steps = np.abs(
        np.diff(scales.encode(panel.around(panel.values, *origins, np.arange(-span, 0))))
    )
    counts = (steps >= 0).sum(axis=1)
    sizes = (np.nansum(steps, axis=1) + _RECENT * scales.changes) / (counts + _RECENT)
    return sizes, 2 * (steps == 0).sum(axis=1) > counts


def _widths(errors: Array, flattered: Array, honest: Array, level: float) -> Array:
    """For as many steps as have enough errors."""
    counts = np.minimum(*((sizes >= 0).sum(axis=0) for sizes in (errors, honest)))
    steps = int(np.logical_and.accumulate(counts >= _FEWEST_ERRORS).sum())
    if not steps:
        return np.empty(0)
    errors, flattered, honest = errors[:, :steps], flattered[:, :steps], honest[:, :steps]
    seen, unseen = np.nanmean(flattered, axis=0), np.nanmean(honest, axis=0)
    optimism = np.divide(unseen - seen, unseen, out=np.zeros(steps), where=unseen > seen)
    return np.nanquantile(errors, level, axis=0) + optimism * np.nanquantile(honest, level, axis=0)


def _extended(widths: Array, horizon: int, of_means: bool) -> Array:
    """Past the last measured step, widths grow as a random walk's do."""
    widths = widths if of_means else np.maximum.accumulate(widths)
    later = np.arange(len(widths), horizon) + 1
    return np.concatenate([widths, widths[-1] * np.sqrt(later / len(widths))])


def _too_short() -> ValueError:
    return ValueError(
        f"The history is too short for intervals: they need {_FEWEST_WINDOWS} windows before the "
        f"calibration share and {_FEWEST_ERRORS} within it. Use fewer lags, or more history."
    )
