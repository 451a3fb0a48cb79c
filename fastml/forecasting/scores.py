"""What a backtest found: its forecasts, and their errors by horizon."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml import checks
from fastml.checks import Array
from fastml.forecasting.calendars import Calendar
from fastml.forecasting.columns import Label
from fastml.plots import canvas, forecasts

_METHODS = ("forecast", "naive", "seasonal_naive")


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """Forecasts from past origins, beside the truth. Print it for the errors by horizon.

    Attributes
    ----------
    series, origins : (origins,) arrays
        Each origin's series id, and the time of its first forecast step.
    forecast, truth, naive, seasonal_naive : (origins, horizon) arrays
        NaN where unknown. `naive` repeats the last value, `seasonal_naive` the last `season`.
    lower, upper : (origins, horizon) arrays or None
        The intervals of this `level`.
    n_skipped : int
        Origins left out for a gap in their window, or for too little history before the fit.
    """

    series: Array
    origins: Array
    forecast: Array
    truth: Array
    naive: Array
    seasonal_naive: Array
    lower: Array | None
    upper: Array | None
    level: float | None
    season: int
    n_skipped: int
    calendar: Calendar
    value_name: str

    @property
    def is_scored(self) -> Array:
        """(origins, horizon): where the truth and all methods are known, so all are judged alike.

        A naive method that is unknown throughout a step is not waited for.
        """
        is_known = ~np.isnan(self.truth + self.forecast)
        for rival in (self.naive, self.seasonal_naive):
            both = is_known & ~np.isnan(rival)
            is_known = np.where(both.any(axis=0), both, is_known)
        return is_known

    @property
    def mae(self) -> dict[str, Array]:
        """The mean absolute error at each step of "forecast", "naive" and "seasonal_naive"."""
        return {name: self._mean(np.abs(getattr(self, name) - self.truth)) for name in _METHODS}

    @property
    def rmse(self) -> dict[str, Array]:
        """As `mae`, for the root of the mean squared error."""
        return {
            name: self._mean((getattr(self, name) - self.truth) ** 2) ** 0.5 for name in _METHODS
        }

    @property
    def coverage(self) -> Array:
        """The share of true values within the interval, at each step."""
        if self.lower is None or self.upper is None:
            raise AttributeError("This backtest has no intervals: pass it a level, such as 0.8.")
        return self._mean((self.lower <= self.truth) & (self.truth <= self.upper))

    def table(self) -> dict[str, Array]:
        """One row a step, as columns that any DataFrame takes. The errors are MAE."""
        counts = self.is_scored.sum(axis=0)
        table = {"step": np.arange(len(counts)) + 1, "origins": counts, **self.mae}
        return table if self.level is None else table | {"coverage": self.coverage}

    def __repr__(self) -> str:
        formats: dict[str, Any] = {
            "step": str,
            "origins": "{:,}".format,
            "coverage": "{:.0%}".format,
        }
        columns = [
            [name.replace("_", " "), *map(formats.get(name, canvas.figure_text), values)]
            for name, values in self.table().items()
        ]
        padded = [[text.rjust(max(map(len, column))) for text in column] for column in columns]
        skipped = f"; {self.n_skipped:,} origins skipped" if self.n_skipped else ""
        title = (
            f"Mean absolute error (step: {self.calendar.frequency}; season: {self.season}{skipped})"
        )
        return "\n".join([title, *map("  ".join, zip(*padded, strict=True))])

    def plot(
        self, step: int = 1, *, series: Label = None, ax: Any = None
    ) -> forecasts.ForecastArtists:
        """Draw the forecasts that were made `step` steps ahead, against the truth."""
        column = checks.integer("step", step, 1, self.truth.shape[1]) - 1
        ids = tuple(dict.fromkeys(self.series))
        chosen = ids[choose_series(ids, series)]
        rows = np.flatnonzero(self.series == chosen)
        positions = self.calendar.positions(self.origins[rows].view(np.int64)) + column
        # Skipped origins stay as breaks in the lines.
        stride = int(np.gcd.reduce(np.diff(positions))) or 1
        grid = np.arange(positions[0], positions[-1] + 1, stride)
        parts = [self.truth, self.forecast, self.lower, self.upper]
        lines = np.full((4 if self.level else 2, len(grid)), np.nan)
        lines[:, (positions - grid[0]) // stride] = [
            p[rows, column] for p in parts if p is not None
        ]
        lines[1:, np.isnan(lines[0])] = np.nan
        ahead = f"{step} {'step' if step == 1 else 'steps'} ahead"
        return forecasts.plot_backtest(
            self.calendar.axis(grid),
            lines[0],
            lines[1],
            interval=(lines[2], lines[3]) if self.level else None,
            level=self.level,
            name=self.value_name,
            title=f"Backtest{'' if chosen is None else f' of {chosen}'}, {ahead}",
            ax=ax,
        )

    def plot_errors(self, ax: Any = None) -> forecasts.ErrorArtists:
        """Draw the mean absolute error by horizon, beside those of the naive forecasts."""
        errors = {name.replace("_", " "): values for name, values in self.mae.items()}
        return forecasts.plot_horizon_errors(errors, step=self.calendar.frequency, ax=ax)

    def _mean(self, values: Array) -> Array:
        is_scored = self.is_scored
        totals, counts = np.where(is_scored, values, 0).sum(axis=0), is_scored.sum(axis=0)
        return np.divide(totals, counts, out=np.full(len(counts), np.nan), where=counts > 0)


def choose_series(ids: tuple[Label, ...], series: Label) -> int:
    """The place of the series to be drawn."""
    if series is None and len(ids) == 1:
        return 0
    if ids == (None,):
        raise ValueError(f"There is only one series, without an id; got series={series!r}.")
    if series not in ids:
        listed = ", ".join(map(repr, ids[:5])) + ", ..." * (len(ids) > 5)
        raise ValueError(f"series must name the one to draw, among {listed}; got {series!r}.")
    return ids.index(series)
