"""Roll the origin forward through history. Each fit is given only what lay before it."""

from typing import NamedTuple

import numpy as np

from fastml.checks import Array
from fastml.forecasting import intervals, recursion, windows
from fastml.forecasting.panel import Panel
from fastml.forecasting.recursion import Method, Origins
from fastml.forecasting.scores import Backtest


class Plan(NamedTuple):
    start: int  # the first origin's position
    horizon: int
    stride: int  # steps between origins
    refit: int | None  # steps between fits
    level: float | None
    season: int


def run(panel: Panel, method: Method, plan: Plan, value_name: str) -> Backtest:
    positions, end = panel.positions(), int(panel.ends.max())
    is_due = (positions >= plan.start) & ((positions - plan.start) % plan.stride == 0)
    recursion.check_horizon(plan.horizon, int(is_due.sum()), copies=12)
    _check_start(panel, method, plan.start)
    period = plan.refit or end - plan.start
    rounds = (positions - plan.start) // period
    parts = [
        _forecast(panel, method, plan, int(plan.start + k * period), is_due & (rounds == k))
        for k in np.unique(rounds[is_due])
    ]
    cells, *forecasts = (np.concatenate(part) for part in zip(*parts, strict=True))
    if not len(cells):
        raise ValueError(
            f"No forecast can start from {panel.calendar.label(plan.start)} on: each origin's "
            "window has a gap. Start earlier, or use fewer lags."
        )
    order = np.argsort(cells)
    origins, steps = Origins.at(panel, cells[order]), np.arange(plan.horizon)
    forecast, *bounds = (part[order] for part in forecasts)
    return Backtest(
        series=np.array(panel.ids, object)[origins.series],
        origins=panel.calendar.axis(origins.positions),
        forecast=forecast,
        truth=panel.around(panel.values, *origins, steps),
        naive=panel.around(panel.values, *origins, np.full(plan.horizon, -1)),
        seasonal_naive=panel.around(panel.values, *origins, steps % plan.season - plan.season),
        lower=bounds[0] if bounds else None,
        upper=bounds[1] if bounds else None,
        level=plan.level,
        season=plan.season,
        n_skipped=int(is_due.sum()) - len(cells),
        calendar=panel.calendar,
        value_name=value_name,
    )


def _check_start(panel: Panel, method: Method, start: int) -> None:
    label = panel.calendar.label
    if start >= panel.ends.max():
        raise ValueError(
            f"start is {label(start)}, but history ends at {label(panel.ends.max() - 1)}."
        )
    if not len(windows.targets(panel.before(start), method.lags)[0]):
        raise ValueError(
            f"The history before {label(start)} is too short, or has too many gaps, for lags up "
            f"to {method.lags[-1]:,}. Start later, or use fewer lags."
        )


def _forecast(panel: Panel, method: Method, plan: Plan, cut: int, is_due: Array) -> list[Array]:
    """From one fit: the origins' cells, their forecasts and perhaps the two bounds."""
    past = panel.before(cut)
    predictor = recursion.learn(past, method)
    cells = np.flatnonzero(is_due & predictor.usable_cells(panel, plan.horizon))
    origins = Origins.at(panel, cells)
    forecasts = predictor.forecast(panel, origins, plan.horizon)
    if plan.level is None:
        return [cells, forecasts]
    rehearsal = intervals.rehearse(past, method)
    widths = intervals.calibrate(predictor, rehearsal, past, plan.horizon, plan.level)
    return [cells, forecasts, *widths.bounds(predictor, panel, origins, forecasts)]
