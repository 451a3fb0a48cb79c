"""Backtests, intervals and their pictures."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import series_cases
from series_cases import PUBLIC_SERIES, Repeat, daily, generated
from sklearn.neighbors import KNeighborsRegressor

from fastml import Forecaster, MLPRegressor


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_errors_on_a_line_are_known():
    backtest = Forecaster(Repeat(-1), 3).backtest(daily(np.arange(40.0)), 8)
    assert backtest.origins.tolist() == list(pd.date_range("2024-01-31", "2024-02-09"))
    expected = {
        "step": range(1, 9),
        "origins": range(10, 2, -1),
        "forecast": [3, 3, 3, 6, 6, 6, 9, 9],
        "naive": range(1, 9),
        "seasonal_naive": [7] * 7 + [14],
    }
    assert list(backtest.table()) == list(expected)
    np.testing.assert_allclose(list(backtest.table().values()), list(expected.values()))
    np.testing.assert_allclose(backtest.rmse["forecast"], expected["forecast"])
    assert [float(word) for word in str(backtest).splitlines()[-1].split()] == [8, 3, 9, 8, 14]


def test_origins_with_a_gap_are_skipped_and_counted():
    values = np.arange(40.0)
    values[32] = np.nan
    backtest = Forecaster(Repeat(), 3, season=1).backtest(values, 1, start=30)
    assert backtest.origins.tolist() == [30, 31, 32, 36, 37, 38, 39]
    assert (backtest.n_skipped, backtest.table()["origins"].tolist()) == (3, [6])


def test_each_refit_equals_a_fit_on_the_history_until_then():
    views = generated(1, 200).set_index("date")["value"]
    model = Forecaster(lags=7)
    backtest = model.backtest(views, 5, start="2021-05-31", stride=10, refit=20, level=0.8)
    assert not hasattr(model, "model_")
    for row, (cut, origin) in enumerate([(150, 150), (150, 160), (170, 170), (170, 180)]):
        expected = model.fit(views[:cut]).predict(5, history=views[:origin], level=0.8)
        found = [backtest.forecast[row], backtest.lower[row], backtest.upper[row]]
        np.testing.assert_allclose(found, expected.T)


@pytest.mark.parametrize("refit", [None, 15])
@pytest.mark.parametrize("model", [None, MLPRegressor(8, max_iter=5, early_stopping=True)])
def test_the_future_changes_no_forecast(model, refit):
    frame = generated(3, 160).assign(price=np.tile([1.0, 2, 4], 160))
    cut = pd.Timestamp("2021-05-21")
    is_later = frame["date"] >= cut
    changed = frame.assign(value=frame["value"].mask(is_later, -1000 * frame["value"]))
    changed.loc[frame["date"] >= cut + pd.Timedelta(days=5), "price"] = 1e6
    forecaster = Forecaster(model, series="id", known="price", random_state=0)
    one, other = (forecaster.backtest(data, 5, refit=refit, level=0.8) for data in (frame, changed))
    is_early = one.origins <= cut
    assert 0 < is_early.sum() < len(is_early)
    for name in ("forecast", "lower", "upper"):
        np.testing.assert_array_equal(getattr(one, name)[is_early], getattr(other, name)[is_early])
    assert (one.forecast != other.forecast)[~is_early, 0].all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": 14}, r"backtest\(horizon=14\)"),
        ({"start": "2030-01-01"}, "history ends at 2024-02-09"),
        ({"start": "2024-01-03"}, "before 2024-01-03 is too short"),
        ({"start": "01/02/2024"}, "ISO date"),
        ({"start": 1.5}, "start"),
        ({"stride": 0}, "stride"),
        ({"level": 0.8, "start": 0.3}, "too short for intervals"),
    ],
)
def test_bad_plans_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        Forecaster(Repeat(), 3).fit(daily(np.arange(40.0))).backtest(**arguments)


@pytest.mark.parametrize("name", PUBLIC_SERIES)
def test_the_default_beats_both_naive_forecasts_and_covers_the_truth(name):
    backtest = Forecaster(lags=28).backtest(series_cases.public(name), 14, level=0.8)
    for step in (0, 13):
        errors = {method: mae[step] for method, mae in backtest.mae.items()}
        assert errors.pop("forecast") < min(errors.values())
        assert 0.7 <= backtest.coverage[step] <= 0.9


def test_intervals_of_a_random_walk_have_their_known_widths():
    walks = np.random.default_rng(0).normal(size=(600, 40)).cumsum(axis=0)
    model = Forecaster(Repeat(), 28, preprocess="scale", non_negative=False).fit(walks)
    _, lower, upper = model.predict(9, level=0.8).mean(axis=1).T
    np.testing.assert_allclose((upper - lower) / 2, 1.2816 * np.arange(1, 10) ** 0.5, rtol=0.06)
    total, lower, upper = model.predict_total(9, level=0.8).T
    np.testing.assert_allclose(total, 9 * walks[-1])
    deviation = np.sqrt((np.arange(1, 10) ** 2).sum())
    assert np.mean(upper - lower) / 2 == pytest.approx(1.2816 * deviation, rel=0.06)


@pytest.mark.parametrize("level", [0.5, 0.8, 0.95])
def test_intervals_cover_unseen_days_and_their_totals(level):
    matrix = generated(400, 314)["value"].to_numpy().reshape(400, -1).T
    model, truth = Forecaster(lags=14, max_windows=5000).fit(matrix[:300]), matrix[300:]
    for found, true in [
        (model.predict(14, level=level), truth),
        (model.predict_total(14, level=level), truth.sum(axis=0)),
    ]:
        covered = (found[..., 1] <= true) & (true <= found[..., 2])
        assert covered.mean() == pytest.approx(level, abs=0.06)


def test_a_model_that_memorises_gets_honest_intervals():
    noise = np.random.default_rng(0).normal(size=2000)
    backtest = Forecaster(KNeighborsRegressor(1), 3).backtest(noise, 2, level=0.8)
    np.testing.assert_allclose(backtest.coverage, 0.8, atol=0.07)


def test_intervals_need_calibration():
    with pytest.raises(ValueError, match="calibration=None"):
        Forecaster(Repeat(), 1, calibration=None).fit(np.arange(80)).predict(1, level=0.8)


def test_the_plot_shows_the_history_forecast_and_interval():
    frame = generated(2, 150).replace({"s0001": r"$\x$"}).rename(columns={"value": "$a$ in $"})
    model = Forecaster(lags=7, series="id").fit(frame)
    drawn, expected = model.plot(5, series=r"$\x$", last=30), model.predict(5, level=0.8)[:5]
    drawn.ax.figure.canvas.draw()  # fails if a name is taken for a formula
    np.testing.assert_array_equal(drawn.observed.get_ydata(), frame.iloc[-30:, 2])
    np.testing.assert_array_equal(drawn.forecast.get_xdata(), expected["date"])
    np.testing.assert_array_equal(drawn.forecast.get_ydata(), expected.iloc[:, 2])
    heights = drawn.interval.get_paths()[0].vertices[:, 1]
    assert set(heights) == {*expected["lower"], *expected["upper"]}
    with pytest.raises(ValueError, match="series must name the one to draw"):
        model.plot(5)


def test_the_backtest_is_drawn_at_the_times_forecast():
    backtest = Forecaster(Repeat(), 1).backtest(np.arange(40.0), 3)
    drawn = backtest.plot(step=3)
    np.testing.assert_allclose(drawn.observed.get_xydata()[:8], [[t, t] for t in range(32, 40)])
    np.testing.assert_allclose(drawn.forecast.get_ydata()[:8], np.arange(29, 37))
    lines = {
        line.get_label(): line.get_ydata().round(9).tolist()
        for line in backtest.plot_errors().lines
    }
    assert lines == {"forecast": [1, 2, 3], "naive": [1, 2, 3], "seasonal naive": [7, 7, 7]}
