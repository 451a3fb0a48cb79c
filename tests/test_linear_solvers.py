"""The linear solvers reach the optimum that other libraries find, whatever the data's shape."""

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.sparse
from sklearn.linear_model import HuberRegressor, LogisticRegression, PoissonRegressor, Ridge
from sklearn.svm import SVR

from fastml import linear, reference, training
from fastml.architecture import Architecture
from fastml.losses import Loss, Targets, check_targets
from fastml.source import Source
from fastml.sweep import Dataset

FLOAT64 = np.dtype("float64")
SHAPES = ["plain", "correlated", "badly scaled", "far from zero", "rank-deficient", "wide"]
shapes = pytest.mark.parametrize("shape", SHAPES)
forms = pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array], ids=["dense", "csr"])


def solve(X, y, loss, outputs=1, weights=None, tol=1e-7, solver="auto", **settings):
    """(inputs + 1, outputs) coefficients, the intercepts last."""
    architecture = Architecture((X.shape[1], outputs), (), FLOAT64)
    values = check_targets(y, loss, (X.shape[0], outputs), FLOAT64)
    data = Dataset(Source(X), Targets(values, np.ones(outputs), weights))
    recipe = training.Recipe(solver, (0.0,), X.shape[0], 1000, tol=tol, **settings)
    start = training.State(np.zeros(architecture.parameter_count), 0)
    state = linear.solve(training.Problem(architecture, loss, data), recipe, start, None)
    assert state.stop_reason == "gradient"
    return state.theta.reshape(-1, outputs)


def design(shape):
    """X; a tame matrix with the same span, for the peers; a signal; weights; and noise."""
    rng = np.random.default_rng(0)
    rows, columns = (25, 60) if shape == "wide" else (300, 8)
    X = tame = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < 0.6)
    if shape == "correlated":
        X = tame @ (1 + 1e-3 * np.eye(columns))
    if shape == "badly scaled":
        X = tame * np.logspace(-9, 9, columns)
    if shape == "far from zero":
        X = tame + np.logspace(0, 5, columns)
    if shape == "rank-deficient":
        tame = np.column_stack([tame, np.eye(3)[rng.integers(3, size=rows)]])
        X = np.column_stack([tame, 3 * tame[:, 0], np.zeros(rows), np.full(rows, 0.7)])
    signal = tame @ rng.normal(size=tame.shape[1]) / columns**0.5
    return X, tame, signal, rng.choice([0, 1, 1, 2, 5.0], rows), rng


def scores(X, coefficients):
    return X @ coefficients[:-1] + coefficients[-1]


def objective(loss, X, y, weights, coefficients, alpha=0.0):
    values, _ = loss(scores(X, coefficients), y.reshape(len(y), -1))
    return np.average(values, weights=weights) + alpha / 2 * np.sum(coefficients[:-1] ** 2)


def coefficients_of(peer):
    return np.vstack([np.atleast_2d(peer.coef_).T, peer.intercept_])


@shapes
@forms
@pytest.mark.parametrize("has_intercept", [True, False])
def test_least_squares(shape, form, has_intercept):
    X, _, signal, weights, rng = design(shape)
    y = 5 + signal[:, None] + rng.normal(size=(len(X), 2))
    found = solve(form(X), y, Loss("squared_error"), 2, weights, moves_biases=has_intercept)
    roots = np.sqrt(weights)[:, None]
    A = np.column_stack([X, np.full(len(X), has_intercept)]) * roots
    A /= np.maximum(np.abs(A).max(axis=0), 1e-300)
    expected = A @ scipy.linalg.lstsq(A, y * roots, cond=1e-13)[0]
    np.testing.assert_allclose(scores(X, found) * roots, expected, atol=1e-7)
    assert has_intercept or not found[-1].any()


@shapes
@forms
def test_ridge(shape, form):
    X, _, signal, weights, rng = design(shape)
    y = signal + rng.normal(size=len(X))
    found = solve(form(X), y, Loss("squared_error"), weights=weights, alpha=0.1)
    peer = Ridge(0.05 * weights.sum(), solver="svd").fit(X, y, weights)
    ours, theirs = (
        objective(reference.losses.squared_error, X, y, weights, coefficients, 0.1)
        for coefficients in (found, coefficients_of(peer))
    )
    assert ours <= theirs * (1 + 1e-9)


@pytest.mark.parametrize("columns", [40, 400])
def test_ridge_on_wide_data_at_all_scales(columns):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, columns)), rng.normal(size=30)
    X[:, :2] *= [1e200, 1e-200]
    found = solve(X, y, Loss("squared_error"), alpha=0.2)
    free = np.column_stack([X[:, 0] / 1e200, np.ones(30)])  # so large a column pays no penalty
    rest = np.eye(30) - free @ np.linalg.pinv(free)
    peer = Ridge(0.1 * 30, fit_intercept=False).fit(rest @ X[:, 2:], rest @ y)
    np.testing.assert_allclose(found[2:-1, 0], peer.coef_, atol=1e-5)


def lowest_quantile_loss(X, y, weights, q):
    """By the dual linear programme."""
    A, shares = np.column_stack([X, np.ones(len(X))]).T, weights / weights.sum()
    bounds = np.outer(shares, [q - 1, q])
    return -scipy.optimize.linprog(-y, A_eq=A, b_eq=np.zeros(len(A)), bounds=bounds).fun


@shapes
@forms
@pytest.mark.parametrize(("q", "unit"), [(0.5, 1), (0.9, 1e7), (0.02, 1e-7)])
def test_quantiles_come_within_a_thousandth_of_the_optimum(shape, form, q, unit):
    X, tame, signal, weights, rng = design(shape)
    y = 100 + signal + rng.standard_t(2, len(X))
    loss = Loss("absolute_error" if q == 0.5 else "quantile", quantile=q)
    found = solve(form(X), y * unit, loss, weights=weights) / unit
    ours = objective(lambda s, y: reference.losses.quantile(s, y, q), X, y, weights, found)
    assert ours == pytest.approx(lowest_quantile_loss(tame, y, weights, q), rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("rows", [4, 12, 27])
@pytest.mark.parametrize("alpha", [0.01, 1.0])
def test_penalised_absolute_error_on_fewer_rows_than_lags(rows, alpha):
    walk = np.random.default_rng(rows).normal(size=rows + 28).cumsum()
    windows = np.lib.stride_tricks.sliding_window_view(walk, 29)
    X, y = windows[:, :-1], windows[:, -1]
    found = solve(X, y, Loss("absolute_error"), alpha=alpha)
    peer = SVR(kernel="linear", epsilon=0, C=1 / alpha / rows, tol=1e-9).fit(X, y)
    ours, theirs = (
        objective(reference.losses.absolute_error, X, y, None, coefficients, alpha)
        for coefficients in (found, coefficients_of(peer))
    )
    assert ours <= 1.001 * theirs


@shapes
@forms
@pytest.mark.parametrize("delta", [0.01, 1.0])
def test_huber(shape, form, delta):
    X, tame, signal, _, rng = design(shape)
    y = 100 + signal + rng.standard_t(2, len(X))
    found = solve(form(X), y, Loss("huber", huber_delta=delta))
    A = np.column_stack([tame, np.ones(len(X))])
    start = scipy.linalg.lstsq(A, y, cond=1e-10)[0]
    peer = scipy.optimize.least_squares(
        lambda w: A @ w - y, start, lambda _: A.copy(), loss="huber", f_scale=delta
    )
    ours = objective(lambda s, y: reference.losses.huber(s, y, delta), X, y, None, found)
    assert ours <= peer.cost / len(X) * (1 + 1e-6) + 1e-9


def test_huber_matches_scikit_learn_at_the_scale_that_it_fits():
    X, _, signal, weights, rng = design("plain")
    y = signal + rng.standard_t(2, len(X))
    peer = HuberRegressor(alpha=0, tol=1e-10).fit(X, y, weights)
    found = solve(X, y, Loss("huber", huber_delta=peer.epsilon * peer.scale_), weights=weights)
    np.testing.assert_allclose(found, coefficients_of(peer), atol=1e-4)


@shapes
@forms
@pytest.mark.filterwarnings("ignore")  # the peer's, on ill-conditioned data
@pytest.mark.parametrize("task", ["binary", "multiclass", "poisson"])
def test_generalised_linear_models(shape, form, task):
    X, _, signal, weights, rng = design(shape)
    exact, alpha = {"solver": "newton-cholesky", "tol": 1e-12}, 1e-3
    if task == "poisson":
        y, loss, peer = rng.poisson(np.exp(signal + 3)), "poisson", PoissonRegressor(**exact)
        peer.set_params(alpha=alpha)
    else:
        y = np.digitize(signal + rng.logistic(size=len(X)), [0] if task == "binary" else [-1, 1])
        loss, peer = "log_loss", LogisticRegression(C=1 / alpha / weights.sum(), **exact)
    outputs = 3 if task == "multiclass" else 1
    found = solve(form(X), y, Loss(loss), outputs, weights, tol=1e-9, alpha=alpha)
    targets = np.eye(3)[y] if task == "multiclass" else y
    ours, theirs = (
        objective(reference.losses.LOSSES[loss], X, targets, weights, coefficients, alpha)
        for coefficients in (found, coefficients_of(peer.fit(X, y, weights)))
    )
    assert ours <= theirs * (1 + 1e-6)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber"])
def test_targets_too_small_or_large_to_square(loss):
    X, _, signal, _, _ = design("plain")
    for unit in (1e-200, 1e200):
        with pytest.raises(ValueError, match="rescale y"):
            solve(X, unit * signal, Loss(loss), solver="lbfgs")


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber"])
def test_targets_far_from_zero(loss):
    X, _, signal, _, _ = design("plain")
    found = solve(X, 1e9 + signal, Loss(loss), solver="lbfgs", tol=1e-6)
    np.testing.assert_allclose(scores(X, found)[:, 0] - 1e9, signal, atol=1e-4)


@forms
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "poisson"])
@pytest.mark.parametrize("rows", [1, 2, 30])
@pytest.mark.parametrize("level", [0.0, 3.0])
def test_nothing_to_learn_from(form, loss, rows, level):
    X = np.full((rows, 2), level)
    found = scores(X, solve(form(X), np.full(rows, 7.0), Loss(loss)))
    np.testing.assert_allclose(np.exp(found) if loss == "poisson" else found, 7, rtol=1e-6)


@forms
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber"])
@pytest.mark.parametrize("alpha", [0, 1e-9])
def test_columns_at_the_ends_of_the_range_of_floats(form, loss, alpha):
    x = np.random.default_rng(0).normal(size=(50, 2))
    X = x * [1e200, 1e-200]
    found = solve(form(X), 2 * x[:, 0] + 1, Loss(loss), alpha=alpha)
    np.testing.assert_allclose(scores(X, found)[:, 0], 2 * x[:, 0] + 1, atol=1e-5)


@forms
@pytest.mark.parametrize("alpha", [0, 0.05])
@pytest.mark.parametrize("oddity", ["none", "outlier", "twins", "ties", "exact", "no intercept"])
def test_the_interior_point_method_is_no_worse_than_lbfgs(oddity, alpha, form):
    X, _, signal, weights, rng = design("plain")
    y = signal + rng.standard_t(2, len(X)) * (oddity != "exact")
    y = y.round() if oddity == "ties" else y
    if oddity == "twins":
        X = np.column_stack([X, X[:, 0] + 1e-7 * y])
    y[3] += 1e9 * (oddity == "outlier")
    settings = {"alpha": alpha, "moves_biases": oddity != "no intercept"}
    ours, theirs = (
        solve(form(X), y, Loss("absolute_error"), 1, weights, solver=solver, **settings)
        for solver in ("auto", "lbfgs")
    )
    losses = [
        objective(reference.losses.absolute_error, X, y, weights, coefficients, alpha)
        for coefficients in (ours, theirs)
    ]
    assert losses[0] <= losses[1] + 1e-6
    assert settings["moves_biases"] or ours[-1] == 0


@forms
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("oddity", ["none", "rare columns", "far from zero", "no intercept"])
def test_newtons_method_on_a_sample_is_no_worse_than_lbfgs(oddity, classes, form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 12))
    X[:, 4:] *= rng.random((len(X), 8)) < (2e-4 if oddity == "rare columns" else 0.5)
    y = (X @ rng.normal(size=(12, classes)) + rng.gumbel(size=(len(X), classes))).argmax(axis=1)
    X[:, 0] += 1e7 * (oddity == "far from zero")
    outputs = classes if classes > 2 else 1
    settings = {"alpha": 1e-4, "moves_biases": oddity != "no intercept"}
    ours, theirs = (
        solve(form(X), y, Loss("log_loss"), outputs, solver=solver, **settings)
        for solver in ("auto", "lbfgs")
    )
    targets = np.eye(classes)[y][:, -outputs:]
    losses = [
        objective(reference.losses.LOSSES["log_loss"], X, targets, None, coefficients, 1e-4)
        for coefficients in (ours, theirs)
    ]
    assert losses[0] <= losses[1] + 1e-10
    assert settings["moves_biases"] or not ours[-1].any()
