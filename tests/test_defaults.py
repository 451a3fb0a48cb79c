"""What the networks' defaults achieve without any tuning."""

import numpy as np
import pandas as pd
import pytest
import real_data
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split

from fastml import MLPClassifier, MLPRegressor


@pytest.mark.parametrize("rows", [30, 200, 5000])
@pytest.mark.parametrize("low", [0, -10])
def test_a_trend_goes_on_a_quarter_past_the_data(rows, low):
    x = np.linspace(low, 10, rows)[:, None]
    beyond = 10 + (10 - low) / 4
    (prediction,) = MLPRegressor(random_state=0).fit(x, 3 * x[:, 0]).predict([[beyond]])
    assert prediction == pytest.approx(3 * beyond, rel=0.1)


def test_small_noisy_data_is_fitted_briefly_and_small_exact_data_at_length():
    rng = np.random.default_rng(0)
    X, X_test = rng.normal(size=(2, 400, 10))
    y, truth = X[:, :3].sum(axis=1), X_test[:, :3].sum(axis=1)
    exact = MLPRegressor(random_state=0).fit(X, y)
    y = y + 2 * rng.normal(size=400)
    noisy = [MLPRegressor(random_state=seed).fit(X, y) for seed in range(10)]
    line = LinearRegression().fit(X, y)
    assert exact.n_updates_ >= 1500 > 4 * max(model.n_updates_ for model in noisy)
    assert exact.score(X_test, truth) > 0.99
    assert np.mean([m.score(X_test, truth) for m in noisy]) > line.score(X_test, truth) - 0.1


def test_the_chance_of_a_rare_class_is_not_inflated():
    rng = np.random.default_rng(0)
    X, X_test = rng.normal(size=(2, 5000, 3))
    y = rng.random(5000) < 0.04 * (X[:, 0] > 0.7)
    chances = MLPClassifier(random_state=0).fit(X, y).predict_proba(X_test)[:, 1]
    assert chances.mean() == pytest.approx(y.mean(), rel=0.3)


def test_a_checkerboard_is_learnt():
    X, X_test = np.random.default_rng(0).uniform(0, 4, (2, 2000, 2))
    y, y_test = (np.floor(rows).sum(axis=1) % 2 for rows in (X, X_test))
    assert MLPClassifier(random_state=0).fit(X, y).score(X_test, y_test) > 0.93


def test_a_column_of_mostly_zeros_gets_ramps_where_it_varies():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(4000) < 0.9, 0, rng.lognormal(5, 3, 4000))[:, None]
    y = np.sin(np.log1p(x[:, 0]))
    assert MLPRegressor(random_state=0).fit(x, y).score(x, y) > 0.9


def test_a_real_table_with_text_and_gaps():
    X, X_test, y, y_test = train_test_split(*real_data.table("housing"), random_state=0)
    assert MLPRegressor(random_state=0).fit(X, y).score(X_test, y_test) > 0.8


@pytest.mark.parametrize("is_smooth", [True, False])
def test_ramps_are_kept_only_for_a_rough_target(is_smooth):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1500, 4)), columns=list("abcd"))
    frame["kind"] = rng.choice(["p", "q"], 1500)
    y = frame.a * frame.b + (frame.kind == "p") + (0 if is_smooth else 2 * np.sin(6 * frame.c))
    model = MLPRegressor(random_state=0).fit(frame[:1000], y[:1000])
    names = model.preprocessor_.get_feature_names_out().tolist()
    assert (sorted(names) == ["a", "b", "c", "d", "kind=p", "kind=q"]) == is_smooth
    assert model.score(frame[1000:], y[1000:]) > (0.995 if is_smooth else 0.9)


@pytest.mark.parametrize("seed", range(5))
def test_an_exact_product_is_not_taken_for_overfitting(seed):
    X = np.random.default_rng(0).normal(size=(1000, 3))
    y = X[:, 0] * X[:, 1]
    assert MLPRegressor(random_state=seed).fit(X, y).score(X, y) > 0.99
