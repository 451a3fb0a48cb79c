"""Linear models.

Default `fit` beside scikit-learn's, which gets columns that are standardised already and its
better count of BLAS threads. fastml must reach the peer's loss or a lower one. For logistic
regression both minimise the same objective (`C = 1 / (alpha × rows)`), and scikit-learn stops at
its default tolerance, which is looser; its time is that of the faster of L-BFGS and, where it is
practical, Newton-Cholesky.
"""

import timeit

import numpy as np
import pytest
import real_data
from pinned import at_their_best
from sklearn.linear_model import LinearRegression, LogisticRegression, QuantileRegressor
from sklearn.metrics import log_loss, mean_absolute_error, mean_squared_error
from threadpoolctl import threadpool_limits

import fastml

ALPHA = fastml.LinearClassifier().alpha


def generated(rows, columns, classes=0):
    """Correlated columns of deviation 1, and a noisy linear target."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 3)) @ rng.normal(
        size=(3, columns)
    )
    X /= X.std(axis=0)
    y = X @ rng.normal(size=(columns, max(classes, 1))) / columns**0.5 + rng.normal(size=(rows, 1))
    return X, (y + rng.gumbel(size=y.shape)).argmax(axis=1) if classes else y[:, 0]


def standardised(name):
    X, y = real_data.table(name)
    X = X.select_dtypes("number").dropna()
    return np.ascontiguousarray((X - X.mean()) / X.std(ddof=0)), y[X.index].to_numpy()


class LimitedFit:
    """A peer for `race`. Setting the count of BLAS threads is not timed."""

    def __init__(self, model, data, threads, calls):
        self._model, self._data, self._threads, self._calls = model, data, threads, calls

    def seconds(self):
        with threadpool_limits(self._threads):
            return (
                timeit.timeit(lambda: self._model.fit(*self._data), number=self._calls)
                / self._calls
            )


def race_models(race, ours, peers, X, y, rounds=3):
    calls = 10 if X.size < 100_000 and rounds > 2 else 1
    fits = {
        (name, threads): LimitedFit(model, (X, y), threads, calls)
        for name, model in peers.items()
        for threads in (1, None)
    }
    return at_their_best(race(lambda: ours.fit(X, y), fits, rounds, calls, warm_up=False))


def cases(*sizes, **real):
    named = {"×".join(f"{n:,}" for n in size[:2]): lambda s=size: generated(*s) for size in sizes}
    return pytest.mark.parametrize(("name", "load"), (named | real).items(), ids=[*named, *real])


@cases((200, 5), (100_000, 20), (20_000, 500), housing=lambda: standardised("housing"))
def test_least_squares(race, table, name, load):
    (X, y), ours, peer = load(), fastml.LinearRegressor(), LinearRegression()
    times = race_models(race, ours, {"scikit-learn": peer}, X, y)
    losses = [mean_squared_error(y, model.predict(X)) for model in (ours, peer)]
    assert losses[0] <= losses[1] * (1 + 1e-9)
    table.speed(f"`LinearRegressor`, {name}", times, 2)


@cases(
    (200, 5, 2),
    (100_000, 20, 2),
    (20_000, 300, 10),
    spam=lambda: standardised("spam"),
    letter=lambda: standardised("letter"),
    a9a=real_data.a9a,
)
def test_logistic_regression(race, table, name, load):
    X, y = load()
    classes, is_dense = len(set(y)), isinstance(X, np.ndarray)
    ours = fastml.LinearClassifier(preprocess="auto" if is_dense else None)
    solvers = {"L-BFGS": "lbfgs"} | ({"Newton": "newton-cholesky"} if classes == 2 else {})
    peers = {
        label: LogisticRegression(C=1 / ALPHA / len(y), solver=solver, max_iter=1000)
        for label, solver in solvers.items()
    }
    times = race_models(race, ours, peers, X, y)
    losses = [
        log_loss(y, model.predict_proba(X)) + ALPHA / 2 * np.sum(model.coef_**2)
        for model in (ours, peers["L-BFGS"])
    ]
    assert losses[0] <= losses[1] * (1 + 1e-7)
    table.speed(f"`LinearClassifier`, {name}, {classes} classes", times, 2)


@cases((1000, 10), (5000, 20), abalone=lambda: standardised("abalone"))
def test_absolute_error(race, table, name, load):
    (X, y), ours = load(), fastml.LinearRegressor(loss="absolute_error")
    peers = {
        label: QuantileRegressor(alpha=0, solver=solver)
        for label, solver in [("simplex", "highs"), ("interior point", "highs-ipm")]
    }
    times = race_models(race, ours, peers, X, y, rounds=2)
    losses = [mean_absolute_error(y, model.predict(X)) for model in (ours, peers["simplex"])]
    assert losses[0] <= losses[1] * (1 + 1e-5)
    table.speed(f'`loss="absolute_error"` beside `QuantileRegressor`, {name}', times, 20)
