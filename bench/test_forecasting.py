"""Forecasting.

**Speed** is a fit and a 28-day forecast from a long pandas frame, with 28 lags; the last 28 days
are held out to give the errors. The peer is mlforecast with scikit-learn's `MLPRegressor` on
float32, each series standardised after log(1 + y), stopping early after 3 epochs without gain in
batches of 1,024. The default `Forecaster` fits a line to 20,000 of the countries' windows, and a
small network to 300,000 of the generated ones; its time includes the second fit that intervals
need. Its settings were chosen with both jobs in view. The "same network" rows give fastml the
peer's job instead: 100 ReLUs on all windows, with the same batches, rate and number of epochs.

**Accuracy** is that of the default with 28 lags, fitted on the first 75% of a series and
forecasting from every later origin without a gap. The interval method and the default's settings
were chosen with these four series in view. The **lag tables** compare `LinearRegressor` with the
exact least-absolute-error line.
"""

import time

import numpy as np
import pandas as pd
import pytest
import series_cases
from report import figure
from series_cases import LAG_TABLES, PUBLIC_SERIES
from sklearn.neural_network import MLPRegressor as PeerNetwork

from fastml import Forecaster, LinearRegressor, MLPRegressor

HORIZON = LAGS = 28
PANELS = {
    "YouTube, 201 countries": series_cases.countries,
    "1,000 series of 1,000 days": lambda: series_cases.generated(1000, 1000 + HORIZON),
}


class Peer:
    """Its best time of a few runs; a slow job runs once."""

    def __init__(self, frame):
        mlforecast = pytest.importorskip("mlforecast")
        from mlforecast.target_transforms import GlobalSklearnTransformer, LocalStandardScaler
        from sklearn.preprocessing import FunctionTransformer

        network = PeerNetwork(
            batch_size=1024, early_stopping=True, n_iter_no_change=3, random_state=0
        )
        logarithm = GlobalSklearnTransformer(
            FunctionTransformer(np.log1p, np.expm1, check_inverse=False)
        )
        self.model = mlforecast.MLForecast(
            {"value": network},
            freq="D",
            lags=range(1, LAGS + 1),
            target_transforms=[logarithm, LocalStandardScaler()],
        )
        self.frame, self.times = frame.astype({"value": np.float32}), []
        while len(self.times) < 3 and sum(self.times) < 8:
            self.times.append(self.run())
        self.epochs = self.model.models_["value"].n_iter_

    def run(self):
        start = time.perf_counter()
        self.model.fit(self.frame, id_col="id", time_col="date", target_col="value", as_numpy=True)
        self.forecast = self.model.predict(HORIZON)
        return time.perf_counter() - start

    def seconds(self):
        return min(self.times)


@pytest.fixture(scope="module", params=PANELS)
def job(request):
    """(name, history, held-out days, the peer)."""
    frame = PANELS[request.param]()
    is_past = frame["date"] <= frame["date"].max() - pd.Timedelta(days=HORIZON)
    return request.param, frame[is_past], frame[~is_past], Peer(frame[is_past])


def wide(frame):
    return frame.pivot(index="date", columns="id", values="value").to_numpy()


def compare(race, table, job, forecaster, label, target):
    name, past, future, peer = job

    def ours():
        return forecaster.fit(past).predict(HORIZON)

    times = race(ours, {"mlforecast": peer}, rounds=2, warm_up=False)
    table.speed(f"{name}, {label}: time", times, target=target)
    forecasts = {
        "mlforecast": np.maximum(wide(peer.forecast), 0),
        "seasonal naive": np.tile(wide(past)[-7:], (HORIZON // 7, 1)),
    }
    errors = {rival: np.abs(values - wide(future)).mean() for rival, values in forecasts.items()}
    error = np.abs(wide(forecaster.predict(HORIZON)) - wide(future)).mean()
    add_error(table, f"{name}, {label}: MAE", error, errors, 1 if target else None)


def add_error(table, case, error, rivals, at_most=1):
    listed = "; ".join(f"{name} {figure(value)}" for name, value in rivals.items())
    table.value(
        case, error / min(rivals.values()), figure(error), listed, at_most=at_most, unit="×"
    )


def test_default(race, table, job):
    compare(race, table, job, Forecaster(lags=LAGS, series="id"), "default", target=5)


def test_same_network(race, table, job):
    network = MLPRegressor(
        100,
        "relu",
        learning_rate_init=1e-3,
        batch_size=1024,
        max_iter=job[-1].epochs,
        preprocess=None,
        random_state=0,
    )
    forecaster = Forecaster(
        network, LAGS, series="id", preprocess="log", relative=False, calibration=None
    )
    compare(race, table, job, forecaster, "same network", target=None)


@pytest.mark.parametrize("name", PUBLIC_SERIES)
def test_accuracy(table, name):
    backtest = Forecaster(lags=LAGS).backtest(series_cases.public(name), 14, level=0.8)
    for day in (1, 14):
        errors = {method.replace("_", " "): mae[day - 1] for method, mae in backtest.mae.items()}
        add_error(table, f"`{name}`, day {day}: MAE", errors.pop("forecast"), errors)
        case, coverage = f"`{name}`, day {day}: 80% interval covers", backtest.coverage[day - 1]
        table.value(case, 100 * coverage, at_least=70, at_most=90, unit="%")


@pytest.mark.parametrize("name", LAG_TABLES)
def test_lag_tables(table, name):
    windows = Forecaster(lags=56).windows(series_cases.public(name))
    for lags, exact in LAG_TABLES[name].items():
        error = series_cases.lag_error(LinearRegressor(loss="absolute_error"), windows, lags)
        case, distance = f"`{name}`, lag table at {lags}: off by", 100 * abs(error / exact - 1)
        table.value(case, distance, figure(error), f"exact {figure(exact)}", at_most=1.5, unit="%")


def test_windows_and_cut_off(table):
    frame = series_cases.public("wikipedia_r").astype({"date": "M8[us]"})
    days = frame.set_index("date")["value"].sort_index().asfreq("D")
    by_hand = pd.concat([days.shift(lag) for lag in range(LAGS + 1)], axis=1).dropna().to_numpy()
    forecaster = Forecaster(lags=LAGS)
    X, y, _, _ = forecaster.windows(frame)
    table.value(
        "Window values unlike those built by hand", (np.c_[y, X] != by_hand).sum(), at_most=0
    )

    changed = days.where(days.index < "2015-01-01", days * 10)
    one, other = (forecaster.backtest(series, refit=90) for series in (days, changed))
    differs = (one.forecast != other.forecast)[one.origins <= np.datetime64("2015-01-01")]
    table.value("Forecasts moved by values after their origin", differs.sum(), at_most=0)
