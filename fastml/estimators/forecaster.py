"""Forecast one series or many from their own past, with any regressor."""

import numbers
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fastml import checks
from fastml.checks import Array
from fastml.estimators import lagged
from fastml.estimators.base import Estimator
from fastml.forecasting import (
    backtests,
    gaps,
    intervals,
    reading,
    recursion,
    scaling,
    windows,
    writing,
)
from fastml.forecasting.columns import Label
from fastml.forecasting.containers import VALUES, Roles
from fastml.forecasting.intervals import Rehearsal
from fastml.forecasting.known import KnownInputs
from fastml.forecasting.reading import History
from fastml.forecasting.recursion import Method, Origins, Predictor
from fastml.forecasting.scores import Backtest, choose_series
from fastml.plots import forecasts


@dataclass(frozen=True, eq=False)
class Fit:
    history: History
    predictor: Predictor
    rehearsal: Rehearsal | None
    style: str | None  # of scaling, for series that are first met later
    non_negative: bool | None
    calibration: float | None


class Windows(NamedTuple):
    """One row a window, by series and then by time, in the units of the data."""

    X: Array  # the lags, nearest first, and then the known columns
    y: Array
    series: Array
    times: Array  # of y


@dataclass(eq=False, repr=False)
class Forecaster(Estimator[Fit]):
    """Predict the next value from those before it, and feed each forecast back in.

    Data are an array of shape (steps,) or (steps, series), a date-indexed Series, or a pandas or
    Polars frame with one row a time and series. Rows may come in any order, and with gaps.

    Parameters
    ----------
    model : regressor or None
        One copy learns from all series. None minimises absolute error with a linear model or,
        from 200,000 windows on, with a small network.
    lags : int, list of int or "auto"
        A count n means 1 to n steps back. "auto" is 28 or one season, but at most a third of
        the history.
    time, value : column name or None
        Needed where a frame has several columns of dates, or of numbers.
    series : column name or None
        The id that tells series apart.
    known : list of column names
        Numbers, flags or categories that are known in advance, such as holidays.
    preprocess : "auto", "log", "scale" or None
        Each series is standardised by itself. "log" first takes log(1 + y) of every series
        without negative values; "auto" does where that makes its steps more even.
    relative : bool or "auto"
        Take each window's mean out of its lags and its target, so that a model can follow a series
        to new levels. "auto" does for fastml's networks on 7 lags or more, if `preprocess` is on.
    non_negative : bool or "auto"
        Keep forecasts at or above zero. "auto" does for series that have never been negative.
    season : int or "auto"
        The period of the seasonal-naive forecast. "auto" follows the frequency.
    calibration : float or None
        Intervals need a second fit, without this last share of the history. None saves it.
    max_windows : int, "auto" or None
        Learn from a random sample of at most so many windows. "auto" is 20,000 for the default
        linear model, up to 300,000 for the default network, and all for any other model.
    random_state : int, NumPy generator or None
        Seeds the model, unless it has a seed of its own.

    Examples
    --------
    >>> week = [10, 12, 14, 16, 18, 40, 50]
    >>> Forecaster(lags=7).fit(week * 10).predict(3).round()
    array([10., 12., 14.])
    """

    model: Any = None
    lags: int | Sequence[int] | str = "auto"
    _: KW_ONLY
    time: Label = None
    value: Label = None
    series: Label = None
    known: Sequence[Label] | str | None = ()
    preprocess: str | None = "auto"
    relative: bool | str = "auto"
    non_negative: bool | str = "auto"
    season: int | str = "auto"
    calibration: float | None = 0.3
    max_windows: int | str | None = "auto"
    random_state: Any = None

    def fit(self, data: Any) -> Self:
        """Learn from every window without a gap, and keep the history to forecast from."""
        history = reading.read("data", data, self._roles())
        panel, method = history.panel, self._method(history)
        reach = int(method.lags[-1])
        remedy = "Use fewer lags" + (", or drop such series." if len(panel.ids) > 1 else ".")
        panel.require_length(reach + 1, f"Learning from lags up to {reach:,}", remedy)
        rehearsal, predictor = intervals.rehearse(panel, method), recursion.learn(panel, method)
        settings = method.style, method.non_negative, method.calibration
        self._fitted = Fit(history, predictor, rehearsal, *settings)
        return self

    def predict(
        self,
        horizon: int,
        *,
        level: float | None = None,
        history: Any = None,
        future: Any = None,
        fill: float | str | None = None,
    ) -> Any:
        """The next `horizon` steps of each series, in the history's kind of container.

        Parameters
        ----------
        horizon : int
        level : float or None
            Such as 0.8: add the columns "lower" and "upper". An array gets a last axis of
            (forecast, lower, upper).
        history : data or None
            Start from the end of these data instead. They may hold new series.
        future : frame or None
            The times and known columns of the horizon, for each series or for all at once.
        fill : "interpolate", number or None
            What stands in for missing values in the last window. None refuses them.
        """
        return writing.write_forecasts(*self._forecast(horizon, level, history, future, fill))

    def predict_total(
        self,
        horizon: int,
        *,
        level: float | None = None,
        history: Any = None,
        future: Any = None,
        fill: float | str | None = None,
    ) -> Any:
        """The sum of `predict`, with an interval of its own. Arguments are as for `predict`.

        One series gives a number, or (total, lower, upper); several give one row each.
        """
        start, means = self._forecast(horizon, level, history, future, fill, of_means=True)
        return writing.write_totals(start, [part[:, -1] * horizon for part in means])

    def backtest(
        self,
        data: Any = None,
        horizon: int = 14,
        *,
        start: Any = 0.75,
        stride: int = 1,
        refit: int | None = None,
        level: float | None = None,
    ) -> Backtest:
        """Fit afresh on the early history, and forecast from each later origin without a gap.

        This forecaster is left as it is, and need not be fitted.

        Parameters
        ----------
        data : data or None
            None takes the history of the last fit.
        horizon : int
        start : float, date or step number
            The first origin: after this share of the values, or at this time.
        stride : int
            The steps from one origin to the next.
        refit : int or None
            Fit again after every so many steps.
        level : float or None
            Also make intervals, and measure their coverage.
        """
        if isinstance(data, numbers.Number):
            raise ValueError(f"The first argument is the data. Call backtest(horizon={data}).")
        history = self._model.history if data is None else reading.read("data", data, self._roles())
        plan = backtests.Plan(
            _first_origin(history, start),
            recursion.check_horizon(horizon, 1, 1),
            checks.integer("stride", stride),
            None if refit is None else checks.integer("refit", refit),
            _check_level(level, self.calibration),
            self._season(history),
        )
        method = self._method(replace(history, panel=history.panel.before(plan.start)))
        return backtests.run(history.panel, method, plan, _value_name(history))

    def windows(self, data: Any) -> Windows:
        """The windows that a fit on these data would learn from, before any scaling."""
        history = reading.read("data", data, self._roles())
        panel = history.panel
        lags = windows.check_lags(self.lags, panel, self._season(history))
        cells, _ = windows.targets(panel, lags)
        known = panel.known[cells]
        known = KnownInputs.learn(known, history.categories, scales=False).encode(known)
        series, positions = Origins.at(panel, cells)
        X, ids = windows.gather(panel.values, cells, lags, known), np.array(panel.ids, object)
        return Windows(X, panel.values[cells], ids[series], panel.calendar.axis(positions))

    def plot(
        self,
        horizon: int,
        *,
        level: float | None = 0.8,
        series: Label = None,
        last: int | None = None,
        history: Any = None,
        future: Any = None,
        fill: float | str | None = None,
        ax: Any = None,
    ) -> forecasts.ForecastArtists:
        """Draw one series' `last` steps, its forecast and the interval. See `predict`."""
        start, parts = self._forecast(horizon, level, history, future, fill)
        panel, place = start.panel, choose_series(start.panel.ids, series)
        last = max(4 * horizon, 90) if last is None else checks.integer("last", last)
        steps, end = np.arange(-min(last, panel.lengths[place]), 0), panel.ends[place]
        return forecasts.plot_forecast(
            panel.calendar.axis(end + steps),
            panel.values[panel.offsets[place] + panel.lengths[place] + steps],
            panel.calendar.axis(end + np.arange(horizon)),
            parts[0][place],
            interval=(parts[1][place], parts[2][place]) if level else None,
            level=level,
            name=_value_name(start),
            title="" if panel.ids[place] is None else str(panel.ids[place]),
            ax=ax,
        )

    # What a fit leaves.

    @property
    def model_(self) -> Any:
        """The fitted regressor. It acts on scaled values, in the order of `input_names_`."""
        return self._model.predictor.model

    @property
    def input_names_(self) -> list[str]:
        history, inputs = self._model.history, self._model.predictor.inputs
        known = inputs.names(history.form.roles.known, history.categories)
        return [*(f"lag_{lag}" for lag in self.lags_), *known]

    @property
    def lags_(self) -> list[int]:
        return self._model.predictor.lags.tolist()

    @property
    def relative_(self) -> bool:
        """Whether `model_` sees differences from each window's mean."""
        return self._model.predictor.is_relative

    @property
    def frequency_(self) -> str:
        """One step in words, such as "day" or "15 minutes"."""
        return self._model.history.panel.calendar.frequency

    @property
    def series_(self) -> list[Label]:
        return list(self._model.history.panel.ids)

    @property
    def n_windows_(self) -> int:
        """The windows without a gap, before `max_windows` samples them."""
        return self._model.predictor.window_count

    @property
    def n_windows_skipped_(self) -> int:
        """The windows left out because they touch a missing value."""
        return self._model.predictor.skipped_count

    def _roles(self) -> Roles:
        known = () if self.known is None else self.known
        names = (
            tuple(known) if isinstance(known, Iterable) and not isinstance(known, str) else (known,)
        )
        for name in (self.time, self.value, self.series, *names):
            if not isinstance(name, str | numbers.Integral | None):
                raise ValueError(
                    f"time, value, series and known take column names; got a {type(name).__name__}."
                )
        return Roles(self.time, self.value, self.series, names)

    def _season(self, history: History) -> int:
        if checks.is_auto(self.season):
            return history.panel.calendar.season
        return checks.integer("season", self.season, 1, windows.MAX_LAG)

    def _method(self, history: History) -> Method:
        style = checks.option("preprocess", self.preprocess, ("auto", "log", "scale", None))
        floor, limit, share = self.non_negative, self.max_windows, self.calibration
        seed = None if self.random_state is None else checks.seed(self.random_state)
        lags = windows.check_lags(self.lags, history.panel, self._season(history))
        count = len(windows.targets(history.panel, lags)[0]) if style else 0
        learner = lagged.choose(self.model, lags, count, seed)
        limit = learner.max_windows if checks.is_auto(limit) else limit
        is_positive = lagged.needs_positive_targets(self.model)
        is_relative = learner.is_relative and style is not None
        if not checks.is_auto(self.relative):
            is_relative = checks.flag("relative", self.relative)
        if is_relative and is_positive:
            raise ValueError("relative=True gives negative targets, which this model cannot learn.")
        return Method(
            learner.fit,
            lags,
            "divide" if style and is_positive else style,
            None if checks.is_auto(floor) else checks.flag("non_negative", floor),
            None if limit is None else checks.integer("max_windows", limit),
            None if share is None else checks.number("calibration", share, "[0.01, 1)"),
            history.categories,
            is_relative,
        )

    def _forecast(
        self, horizon: int, level: Any, newer: Any, future: Any, fill: Any, of_means: bool = False
    ) -> tuple[History, list[Array]]:
        """The history, and (series, horizon) forecasts followed by any bounds."""
        fit = self._model
        level = _check_level(level, fit.calibration)
        history, predictor = (fit.history, fit.predictor) if newer is None else self._restart(newer)
        horizon = recursion.check_horizon(horizon, len(history.panel.ids), copies=16)
        panel = gaps.filled(history.panel, fill)
        gaps.refuse_gaps(panel, windows.needed(predictor.lags, horizon))
        origins = Origins(np.arange(len(panel.ids)), panel.ends)
        known = reading.read_future(future, history, horizon)
        values = predictor.forecast(panel, origins, horizon, known)
        predictor.refuse_runaways(panel, origins, values)
        values = intervals.running_means(values) if of_means else values
        if level is None:
            return history, [values]
        widths = intervals.calibrate(
            fit.predictor, fit.rehearsal, fit.history.panel, horizon, level, of_means
        )
        return history, [values, *widths.bounds(predictor, panel, origins, values)]

    def _restart(self, newer: Any) -> tuple[History, Predictor]:
        """Series that the fit saw keep their scales; others are scaled by these data."""
        fit, roles = self._model, self._model.history.form.roles
        roles = roles if fit.history.form.kind == "frame" else self._roles()
        history = reading.read("history", newer, roles, fit.history)
        panel, reach = history.panel, fit.predictor.reach
        remedy = "Pass the earlier values along with the new ones."
        panel.require_length(reach, f"A forecast from lags up to {reach:,}", remedy)
        seen = {label: place for place, label in enumerate(fit.history.panel.ids)}
        places = np.array([seen.get(label, -1) for label in panel.ids])
        scales = scaling.learn(panel, fit.style, fit.non_negative)
        return history, replace(
            fit.predictor, scaling=scales.updated(fit.predictor.scaling, places)
        )


def _check_level(level: Any, calibration: float | None) -> float | None:
    if level is None:
        return None
    if calibration is None:
        raise ValueError(
            "There are no intervals with calibration=None. Set it, or pass level=None."
        )
    return checks.number("level", level, "(0, 1)")


def _first_origin(history: History, start: Any) -> int:
    panel = history.panel
    if np.isnan(panel.values).all():
        raise ValueError("data has only missing values.")
    if isinstance(start, float | np.floating):
        return panel.position_after(checks.number("start", start, "(0, 1)"))
    return reading.read_position("start", start, panel.calendar)


def _value_name(history: History) -> str:
    name = history.form.roles.value
    return "value" if name in (None, VALUES, "") else str(name)
