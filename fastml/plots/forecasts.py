"""A series with its forecast, and what a backtest found."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastml import checks
from fastml.checks import Array
from fastml.plots import canvas

_WIDE = (8, 4)  # inches


class ForecastArtists(NamedTuple):
    ax: Any
    observed: Any
    forecast: Any
    interval: Any  # None without one


class ErrorArtists(NamedTuple):
    ax: Any
    lines: list[Any]


def plot_forecast(
    past_times: Any,
    past: Any,
    times: Any,
    forecast: Any,
    *,
    interval: tuple[Any, Any] | None = None,
    level: float | None = None,
    name: str = "value",
    title: str = "",
    ax: Any = None,
) -> ForecastArtists:
    """Draw a history, then its forecast within the `interval` (lower, upper) of this `level`.

    Times are numbers or datetime64. A NaN breaks the line.
    """
    ax = _axes(ax)
    observed = _line(ax, past_times, "past", past, label="history", color=canvas.INK, linewidth=1)
    return _finish(ax, observed, times, forecast, interval, level, ylabel=name, title=title)


def plot_backtest(
    times: Any,
    truth: Any,
    forecast: Any,
    *,
    interval: tuple[Any, Any] | None = None,
    level: float | None = None,
    name: str = "value",
    title: str = "",
    ax: Any = None,
) -> ForecastArtists:
    """Draw forecasts over the truth. Arguments are as for `plot_forecast`."""
    ax = _axes(ax)
    observed = _line(ax, times, "truth", truth, label="truth", color=canvas.INK, linewidth=1)
    observed.set_zorder(3)
    return _finish(ax, observed, times, forecast, interval, level, ylabel=name, title=title)


def plot_horizon_errors(
    errors: Mapping[str, Any], *, step: str = "step", ax: Any = None
) -> ErrorArtists:
    """Draw each method's mean absolute error at 1, 2, ... steps ahead; `step` names one step."""
    ax = canvas.axes(ax)
    styles = [(canvas.BLUE, "-"), (canvas.GREY, ":"), (canvas.ORANGE, "--"), (canvas.GREEN, "-.")]
    lines = []
    for place, (label, values) in enumerate(errors.items()):
        colour, dashes = styles[place % len(styles)]
        steps = np.arange(np.size(values)) + 1
        lines.append(_line(ax, steps, label, values, label=label, color=colour, linestyle=dashes))
        lines[-1].set(marker="o" if len(steps) <= 30 else "", markevery=None, markersize=4)
    ax.set_ylim(0, 1.05 * ax.get_ylim()[1])
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    xlabel = f"steps of {step} ahead" if step[0].isdigit() else f"{step}s ahead"
    canvas.label(ax, xlabel=xlabel, ylabel="mean absolute error")
    _tidy(ax)
    canvas.legend(ax, lines, loc="best")
    return ErrorArtists(ax, lines)


def _axes(ax: Any) -> Any:
    if ax is None:
        ax = canvas.axes(None)
        ax.figure.set_size_inches(_WIDE)
    return ax


def _values(name: str, values: Any, times: Any) -> Array:
    array = checks.numeric(name, values).astype(np.float64)
    if array.ndim != 1 or array.shape != np.shape(times):
        raise ValueError(
            f"{name} must have one value a time, {np.shape(times)}; got {array.shape}."
        )
    return array


def _line(ax: Any, times: Any, name: str, values: Any, **style: Any) -> Any:
    """A value between two gaps gets a dot, since no line reaches it."""
    array = _values(name, values, times)
    is_gap = np.pad(np.isnan(array), 1, constant_values=True)
    is_alone = is_gap[:-2] & is_gap[2:] & ~is_gap[1:-1]
    dots = {"marker": ".", "markevery": is_alone.tolist()} if is_alone.any() else {}
    return ax.plot(np.asarray(times), array, **style, **dots)[0]


def _finish(
    ax: Any,
    observed: Any,
    times: Any,
    forecast: Any,
    interval: tuple[Any, Any] | None,
    level: float | None,
    **texts: str,
) -> ForecastArtists:
    line = _line(ax, times, "forecast", forecast, label="forecast", color=canvas.BLUE)
    band = None if interval is None else _band(ax, np.asarray(times), interval, level)
    if np.asarray(times).dtype.kind == "M":
        dates = canvas.matplotlib("dates")
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    else:
        canvas.label(ax, xlabel="step")
    canvas.label(ax, **texts)
    _tidy(ax)
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + 0.1 * (high - low))  # room for the legend
    canvas.legend(ax, [observed, line, *filter(None, [band])], loc="upper left", ncols=3)
    return ForecastArtists(ax, observed, line, band)


def _band(ax: Any, times: Array, interval: tuple[Any, Any], level: float | None) -> Any:
    lower, upper = (_values("interval", bound, times) for bound in interval)
    label = "interval" if level is None else f"{100 * level:g}% interval"
    style = {"color": canvas.BLUE, "alpha": 0.2, "label": label}
    if len(times) == 1:
        return ax.vlines(times, lower, upper, linewidth=6, **style)
    return ax.fill_between(times, lower, upper, linewidth=0, **style)


def _tidy(ax: Any) -> None:
    ax.grid(alpha=0.25)
    if 10_000 <= max(map(abs, ax.get_ylim())) < 1e12 and np.ptp(ax.get_ylim()) >= 20:
        ax.yaxis.set_major_formatter("{x:,.0f}")
