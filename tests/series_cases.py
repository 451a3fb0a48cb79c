"""Series for the forecasting tests and benchmarks."""

import numpy as np
import pandas as pd
import real_data

PUBLIC_SERIES = ["chicago_transit", "wikipedia_manning", "wikipedia_r", "youtube_totals"]


def public(name):
    """A frame of "date" and "value", with the file's own order, gaps and repeated rows."""
    frame = pd.read_csv(real_data.path(f"series/{name}.csv"))
    if name == "chicago_transit":
        frame["date"] = pd.to_datetime(frame["service_date"], format="%m/%d/%Y")
        frame = frame.loc[frame["date"].dt.year.between(2016, 2019), ["date", "rail_boardings"]]
    return frame.set_axis(["date", "value"], axis=1)


def daily(values):
    return pd.Series(values, pd.date_range("2024-01-01", periods=len(values)), name="views")


class Repeat:
    """A regressor that returns one of its inputs, so that forecasts are known by hand."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.y_ = y

    def predict(self, X):
        return X[:, self.column]


def countries():
    frame = pd.read_csv(real_data.path("series/youtube_by_country.csv"), keep_default_na=False)
    return frame.set_axis(["date", "id", "value"], axis=1).astype({"date": "M8[us]"})


def generated(series, days, seed=0):
    """Counts of very different sizes, each with its own week, drift and fading spikes."""
    random = np.random.default_rng(seed)
    week = random.normal(0, 0.2, (series, 7))[:, np.arange(days) % 7]
    drift = np.cumsum(random.normal(0, 0.01, (series, days)), axis=1)
    spikes = (random.random((series, days)) < 0.01) * random.exponential(0.7, (series, days))
    for day in range(1, days):
        spikes[:, day] += 0.6 * spikes[:, day - 1]
    noise = random.normal(0, 0.05, (series, days))
    counts = random.poisson(
        np.exp(random.uniform(3, 9, (series, 1)) + week + drift + spikes + noise)
    )
    return pd.DataFrame(
        {
            "date": np.tile(pd.date_range("2021-01-01", periods=days), series),
            "id": np.repeat([f"s{number:04}" for number in range(series)], days),
            "value": counts.ravel().astype(float),
        }
    )


# Test MAE of the exact least-absolute-error line on 1, 7, 28 and 56 lags.
LAG_TABLES = {
    "chicago_transit": {1: 129_621, 7: 59_545, 28: 46_654, 56: 43_791},
    "wikipedia_r": {1: 493, 7: 362, 28: 302, 56: 289},
}


def lag_error(model, windows, lags):
    """The test MAE after learning from the first 75% of the windows."""
    X, y, cut = windows.X[:, :lags], windows.y, len(windows.y) * 3 // 4
    return np.abs(model.fit(X[:cut], y[:cut]).predict(X[cut:]) - y[cut:]).mean()
