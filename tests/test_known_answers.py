"""Networks and linear models give the published answers on real data."""

import re

import numpy as np
import pytest
import real_data
import scipy.linalg
from real_data import LEE_X, LEE_Y
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, mean_pinball_loss
from test_linear_solvers import lowest_quantile_loss

from fastml import LinearClassifier, LinearRegressor, MLPClassifier

preprocessing = pytest.mark.parametrize("preprocess", ["auto", None])


@pytest.mark.parametrize(
    ("rate", "batch_size", "error"), [(0.001, None, 0.475), (0.01, None, 0.220), (0.001, 1, 0.473)]
)
def test_logistic_regression_homework(rate, batch_size, error):
    textbook = {"solver": "sgd", "alpha": 0, "shuffle": False, "preprocess": None}
    model = LinearClassifier(
        learning_rate_init=rate, batch_size=batch_size, max_updates=2000, **textbook
    ).fit(*real_data.homework("hw3_train"))
    assert model.n_updates_ == 2000
    assert 1 - model.score(*real_data.homework("hw3_test")) == pytest.approx(error, abs=5e-4)


@pytest.mark.parametrize(
    "options",
    [{}, {"preprocess": None}, {"solver": "lbfgs", "preprocess": None}, {"solver": "sgd"}],
)
def test_lees_ten_points(options):
    model = LinearRegressor(**options).fit(LEE_X[:, None], LEE_Y)
    assert (model.intercept_, *model.coef_) == pytest.approx((-188.433197, 2.669455), abs=1e-6)
    assert model.loss_ == pytest.approx(10193.673, abs=1e-3)


def test_one_step_of_gradient_descent_from_a_given_point():
    model = LinearRegressor(solver="sgd", learning_rate_init=1e-6, max_iter=1, preprocess=None)
    model.fit(LEE_X[:, None], LEE_Y, coef_init=[-4], intercept_init=-120)
    residuals = -120 - 4 * LEE_X - LEE_Y
    assert model.coef_[0] == pytest.approx(-4 - 2e-6 * np.mean(residuals * LEE_X), rel=1e-13)
    assert model.intercept_ == pytest.approx(-120 - 2e-6 * np.mean(residuals), rel=1e-13)
    assert model.loss_curve_ == pytest.approx([np.mean(residuals**2)], rel=1e-13)


def nist(name):
    """X, y, and the certified coefficients, with the intercept first if there is one."""
    file = real_data.path(f"nist/{name}.dat")
    certified = dict(re.findall(r"^ +B(\d+) +(\S+)", file.read_text(), re.MULTILINE))
    y, *columns = np.loadtxt(file, skiprows=60).T
    if len(columns) == 1:
        columns = [columns[0] ** int(power) for power in certified if power != "0"]
    return np.column_stack(columns), y, np.array(list(certified.values()), float)


@preprocessing
@pytest.mark.parametrize(
    "name",
    [
        "Filip",
        "Longley",
        "NoInt1",
        "NoInt2",
        "Norris",
        "Pontius",
        *(f"Wampler{n}" for n in "12345"),
    ],
)
def test_nist_to_within_one_digit_of_lapack(name, preprocess):
    X, y, certified = nist(name)
    has_intercept = len(certified) > X.shape[1]
    model = LinearRegressor(fit_intercept=has_intercept, preprocess=preprocess).fit(X, y)
    ours = np.append([model.intercept_] * has_intercept, model.coef_)
    theirs = scipy.linalg.lstsq(np.column_stack([np.ones((len(X), int(has_intercept))), X]), y)[0]
    our_error, their_error = (np.abs(found / certified - 1).max() for found in (ours, theirs))
    assert our_error <= 10 * max(their_error, 1e-15)  # 15 digits are certified
    assert our_error < 1e-5


@preprocessing
@pytest.mark.parametrize("q", [0.5, 0.95])
@pytest.mark.parametrize("name", ["concrete", "wine", "housing"])
def test_absolute_error_and_quantiles_within_a_thousandth_of_the_optimum(name, q, preprocess):
    frame, y = real_data.table(name)
    X, y = frame.select_dtypes("number").dropna(axis=1).to_numpy()[:2000], y.to_numpy()[:2000]
    loss = "absolute_error" if q == 0.5 else "quantile"
    model = LinearRegressor(loss=loss, quantile=q, preprocess=preprocess).fit(X, y)
    ours = mean_pinball_loss(y, model.predict(X), alpha=q)
    assert ours == pytest.approx(lowest_quantile_loss(X, y, np.ones(len(y)), q), rel=1e-3)
    assert model.loss_ == pytest.approx(ours * (2 if q == 0.5 else 1), rel=1e-9)


def test_sparse_logistic_regression_reaches_the_optimum():
    X, y = real_data.a9a()
    model = LinearClassifier(preprocess=None).fit(X, y)
    peer = LogisticRegression(C=1e4 / len(y), solver="newton-cholesky", tol=1e-10).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-3)
    assert model.loss_ == pytest.approx(log_loss(y, peer.predict_proba(X)), rel=1e-5)
    assert model.n_iter_ < 50


def test_mnist_with_one_hidden_layer():
    X, y, X_test, y_test = real_data.mnist()
    model = MLPClassifier((128,), max_iter=10, random_state=0).fit(X, y)
    assert model.score(X_test, y_test) >= 0.975
