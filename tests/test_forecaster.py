"""What a Forecaster learns and predicts."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import series_cases
from series_cases import LAG_TABLES, Repeat, daily, generated
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, PoissonRegressor, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastml import Forecaster, LinearClassifier, LinearRegressor, MLPRegressor
from fastml.errors import DivergenceError
from fastml.estimators import validation

WEEK = np.array([100.0, 120, 140, 160, 180, 400, 500])


def views(days=200, seed=0):
    return generated(1, days, seed).set_index("date")["value"]


@pytest.mark.parametrize("lags", [3, [1, 7], [5, 9]])
def test_the_recursion_equals_a_plain_loop(lags):
    values = list(views())
    model = Forecaster(Ridge(), lags, preprocess="log").fit(values)
    logs, steps = np.log1p(values), np.array(model.lags_)
    scaled = (logs - logs.mean()) / logs.std()
    targets = np.arange(steps[-1], len(values))
    ridge = Ridge().fit(scaled[targets[:, None] - steps], scaled[targets])
    for _ in range(12):
        scaled = np.append(scaled, ridge.predict([scaled[-steps]]))
    np.testing.assert_allclose(model.predict(12), np.expm1(scaled[-12:] * logs.std() + logs.mean()))


MODELS = {
    "default": None,
    "linear": LinearRegressor(loss="absolute_error"),
    "poisson": LinearRegressor(loss="poisson"),
    "network": MLPRegressor(),
    "stopped network": MLPRegressor(early_stopping=True),
    "neighbours": KNeighborsRegressor(),
    "pipeline": make_pipeline(StandardScaler(), Ridge()),
    "positive targets": PoissonRegressor(alpha=1e-4),
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_any_regressor_continues_a_week(model):
    forecaster = Forecaster(model, 7, calibration=None, random_state=0).fit(np.tile(WEEK, 30))
    np.testing.assert_allclose(forecaster.predict(14), np.tile(WEEK, 2), rtol=0.05)
    assert forecaster.model_ is not model


def test_the_default_follows_a_trend_below_zero():
    np.testing.assert_allclose(
        Forecaster().fit(50.0 - np.arange(200)).predict(10), -150.0 - np.arange(10), atol=1
    )


def test_each_series_is_scaled_by_itself():
    matrix = generated(3, 200)["value"].to_numpy().reshape(3, -1).T
    model, factors = Forecaster(Ridge(), 7, preprocess="scale"), np.array([1e-6, 1, 1e9])
    expected = model.fit(matrix).predict(5, level=0.8) * factors[:, None]
    np.testing.assert_allclose(model.fit(matrix * factors).predict(5, level=0.8), expected)


def test_all_series_take_each_step_in_one_call():
    model = Forecaster(Repeat(), 7, series="id").fit(generated(50, 40))
    batches = []
    model.model_.predict = lambda X: batches.append(len(X)) or X[:, 0]
    model.predict(5)
    assert batches == [50] * 5


@pytest.mark.parametrize("value", [0, 3, -2.5, 1e12])
def test_a_constant_series_stays_constant(value):
    assert (Forecaster().fit(np.full(120, value)).predict(5, level=0.8) == value).all()
    pooled = np.column_stack([np.full(200, value), views()])
    assert (Forecaster().fit(pooled).predict(5, level=0.8)[:, 0] == value).all()


@pytest.mark.parametrize("days", [[60], [199], [3, 50, 51, 120, 190]])
def test_a_nearly_empty_series_is_forecast_near_zero(days):
    counts = np.zeros(200)
    counts[days] = 40
    forecast, lower, upper = Forecaster().fit(counts).predict(14, level=0.8).T
    assert ((lower == 0) & (lower <= forecast) & (forecast <= upper) & (upper < 1)).all()


def test_counts_stop_at_zero_unless_told_otherwise():
    falling, model = 100.0 - np.arange(98), Forecaster(LinearRegression(), 2, preprocess="scale")
    np.testing.assert_allclose(model.fit(falling).predict(5), [2, 1, 0, 0, 0], atol=1e-6)
    assert model.predict(5, level=0.9).min() == 0
    assert model.predict(3, history=[0, -1])[-1] == pytest.approx(-4)
    assert model.set_params(non_negative=False).fit(falling).predict(5)[-1] == pytest.approx(-2)
    assert model.set_params(non_negative=True).fit(falling - 10).predict(5).max() == 0


def test_a_runaway_is_an_error():
    model = Forecaster(LinearRegression(), 1, preprocess=None).fit(2.0 ** np.arange(20))
    with pytest.raises(DivergenceError, match="runs away at step 19"):
        model.predict(2000)


@pytest.mark.parametrize("seed", range(10))
def test_the_default_stays_in_range_on_a_short_history(seed):
    history = views(35, seed)
    assert Forecaster(lags=28).fit(history).predict(365).max() < 3 * history.max()


def test_a_gap_in_the_last_window_is_named_and_can_be_filled():
    model = Forecaster(Repeat(-1), 3).fit(daily(np.arange(1.0, 41)).drop("2024-02-08"))
    with pytest.raises(ValueError, match=r"no value for 2024-02-08\. Pass fill='interpolate'"):
        model.predict(3)
    np.testing.assert_allclose(model.predict(3, fill="interpolate"), [38, 39, 40])
    np.testing.assert_allclose(model.predict(3, fill=0), [38, 0, 40], atol=1e-12)


def test_a_gap_that_no_lag_reads_is_no_obstacle():
    model = Forecaster(Repeat(), [7]).fit(daily(np.arange(1.0, 41)).drop("2024-02-08"))
    np.testing.assert_allclose(model.predict(5), [34, 35, 36, 37, 38])
    with pytest.raises(ValueError, match="2024-02-08"):
        model.predict(6)


def test_newer_history_is_used_and_changes_nothing():
    history = views()
    model = Forecaster(lags=14).fit(history[:150])
    model.predict(1)
    before, expected = pickle.dumps(model), model.backtest(history, 7, start=history.index[150])
    for newer in (history[:180], history[166:180]):
        forecast = model.predict(7, history=newer, level=0.8)
        assert forecast.index.equals(history.index[180:187])
        np.testing.assert_allclose(forecast["value"], expected.forecast[30])
    model.predict_total(7, level=0.5, fill=0)
    assert pickle.dumps(model) == before


def test_newer_history_may_hold_some_series_and_new_ones():
    frame = generated(3, 100)
    model = Forecaster(Ridge(), 7, series="id", preprocess="scale").fit(frame)
    last = frame[frame["id"] == "s0002"]
    newer = pd.concat([last, last.assign(id="new", value=last["value"] * 10)])
    new, old = model.predict(4, history=newer)["value"].to_numpy().reshape(2, 4)
    np.testing.assert_allclose(old, model.predict(4)["value"][8:])
    np.testing.assert_allclose(new, old * 10)


def test_newer_history_must_suit_the_fit():
    model = Forecaster(Repeat(), 7).fit(views())
    with pytest.raises(ValueError, match=r"needs 7 steps.*earlier values"):
        model.predict(1, history=views(3))
    for frequency, message in [("h", "falls between two"), ("W", "no value for")]:
        times = pd.date_range("2022-01-01", periods=50, freq=frequency)
        with pytest.raises(ValueError, match=message):
            model.predict(1, history=pd.Series(1.0, times))


def shop(days=200):
    random = np.random.default_rng(0)
    known = {"holiday": random.random(days) < 0.2, "offer": random.choice(["no", "yes"], days)}
    frame = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=days), **known})
    return frame.assign(sales=100.0 - 60 * frame["holiday"] + 25 * (frame["offer"] == "yes"))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_known_columns_belong_to_the_day_forecast(convert):
    past, future = shop()[:180], shop()[180:]
    model = Forecaster(lags=2, known=["holiday", "offer"]).fit(convert(past))
    forecast = model.predict(20, future=convert(future.drop(columns="sales")[::-1]))
    np.testing.assert_allclose(forecast["sales"], future["sales"], rtol=0.03)
    assert model.input_names_ == ["lag_1", "lag_2", "holiday", "offer=no", "offer=yes"]


def test_series_may_share_one_future_or_have_their_own():
    frame = pd.concat([shop().assign(id="a"), shop().assign(id="b")])
    model = Forecaster(LinearRegression(), 1, series="id", known="holiday", preprocess=None)
    model.fit(frame[frame.index < 190].eval("sales = 100 - 60 * holiday"))
    future = shop()[190:191].assign(holiday=True)
    np.testing.assert_allclose(model.predict(1, future=future)["sales"], [40, 40])
    own = pd.concat([future.assign(id="b"), future.assign(id="a", holiday=False)])
    np.testing.assert_allclose(model.predict(1, future=own)["sales"], [100, 40])
    with pytest.raises(ValueError, match="lacks 'holiday' of series 'a'"):
        model.predict(1, future=own[:1])


def test_the_future_must_be_whole():
    model, future = (
        Forecaster(Ridge(), 2, known=["holiday", "offer"]).fit(shop()[:180]),
        shop()[180:],
    )
    for message, given in {
        "Pass future=.* from 2024-06-29 to 2024-07-01": None,
        "lacks 'holiday' of the series for 2024-07-01": future[:2],
        "no column 'offer'": future.drop(columns="offer"),
        "'maybe', which the fit never saw": future.assign(offer="maybe"),
    }.items():
        with pytest.raises(ValueError, match=message):
            model.predict(3, future=given)


def test_a_seed_fixes_the_forecast():
    model = Forecaster(MLPRegressor(8, max_iter=3), 7, calibration=None)
    one, same, other = (
        clone(model).set_params(random_state=seed).fit(views()).predict(3) for seed in (1, 1, 2)
    )
    assert one.equals(same)
    assert not one.equals(other)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        (MLPRegressor, {"early_stopping": True}),
        (HistGradientBoostingRegressor, {"early_stopping": True, "max_iter": 2}),
    ],
)
def test_validation_windows_are_the_latest(family, options, monkeypatch):
    seen = []

    def fit(self, X, y, X_val=None, y_val=None):
        seen.append((y, y_val))

    monkeypatch.setattr(family, "fit", fit)
    days = np.column_stack([np.arange(101.0)] * 2)
    Forecaster(family(**options), 1, preprocess=None, calibration=None).fit(days)
    ((y, y_val),) = seen
    assert (y.tolist(), y_val.tolist()) == tuple(
        days[part].ravel().tolist() for part in np.s_[1:91, 91:]
    )


def test_a_networks_trials_hold_out_the_latest_windows(monkeypatch):
    trials, split = [], validation.split
    monkeypatch.setattr(
        validation, "split", lambda *given: trials.append(split(*given)) or trials[-1]
    )
    Forecaster(MLPRegressor(), 7, calibration=None).fit(views(107))
    assert [trial.validation.subset.tolist() for trial in trials] == [list(range(80, 100))] * 2


def test_relative_windows_equal_a_plain_loop():
    values = views().to_numpy()
    forecast = Forecaster(Ridge(), 3, preprocess=None, relative=True).fit(values).predict(6)
    X, y, _, _ = Forecaster(lags=3).windows(values)
    ridge = Ridge().fit(X - X.mean(axis=1, keepdims=True), y - X.mean(axis=1))
    for _ in range(6):
        last = values[:-4:-1]
        values = np.append(values, last.mean() + ridge.predict([last - last.mean()]))
    np.testing.assert_allclose(forecast, values[-6:])


def test_a_network_follows_a_series_to_a_new_level():
    model = Forecaster(MLPRegressor(), 7, preprocess="log", calibration=None, random_state=0)
    forecast = model.fit(np.tile(WEEK, 30)).predict(7, history=100 * WEEK)
    np.testing.assert_allclose(forecast, 100 * WEEK, rtol=0.05)


def test_the_default_for_many_windows_is_a_network_that_beats_the_line():
    matrix = generated(500, 478, seed=4)["value"].to_numpy().reshape(500, -1).T
    past, truth = matrix[:450], matrix[450:]
    network = Forecaster(calibration=None).fit(past)
    line = Forecaster(calibration=None).fit(past[:, :400])
    assert (type(network.model_), network.relative_) == (MLPRegressor, True)
    assert (type(line.model_), line.relative_) == (LinearRegressor, False)
    errors = [
        np.abs(model.predict(28, history=past) / truth - 1).mean() for model in (network, line)
    ]
    assert errors[0] < errors[1]


def test_max_windows_samples_the_whole_history():
    model = Forecaster(Repeat(), 1, preprocess=None, max_windows=100).fit(np.arange(1001))
    assert (model.n_windows_, len(set(model.model_.y_))) == (1000, 100)
    assert np.ptp(model.model_.y_) > 900


@pytest.mark.parametrize(("days", "lags"), [(300, 28), (30, 10), (2, 1)])
def test_automatic_lags_fit_the_history(days, lags):
    assert Forecaster().fit(views(days)).lags_ == list(range(1, lags + 1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": 0}, "lags"),
        ({"lags": []}, "lags"),
        ({"lags": [1, -2]}, "lags"),
        ({"lags": 2.5}, "lags"),
        ({"lags": True}, "lags"),
        ({"model": 28}, "model must be a regressor"),
        ({"model": Ridge}, "model must be a regressor"),
        ({"model": LinearClassifier()}, "is a classifier"),
        ({"preprocess": "sqrt"}, "preprocess"),
        ({"model": PoissonRegressor(), "relative": True}, "negative targets"),
        ({"calibration": 1}, "calibration"),
        ({"time": ["a"]}, "column names"),
    ],
)
def test_a_bad_option_is_named_and_the_last_fit_stays(options, message):
    model = Forecaster(Repeat(), 2).fit(views())
    expected = model.predict(2)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(views(seed=1))
    assert model.predict(2).equals(expected)


def test_bad_requests_are_named():
    with pytest.raises(NotFittedError):
        Forecaster().predict(1)
    model = Forecaster(Repeat(), 2).fit(views())
    for name, value in [("horizon", 0), ("horizon", 10**9), ("level", 80), ("fill", "mean")]:
        with pytest.raises(ValueError, match=name):
            model.predict(**{"horizon": 1, name: value})


@pytest.mark.parametrize("name", LAG_TABLES)
def test_the_lag_tables(name):
    windows = Forecaster(lags=56).windows(series_cases.public(name))
    assert len(windows.y) == {"chicago_transit": 1405, "wikipedia_r": 1846}[name]
    for lags, exact in LAG_TABLES[name].items():
        error = series_cases.lag_error(LinearRegressor(loss="absolute_error"), windows, lags)
        assert error == pytest.approx(exact, rel=0.015)
