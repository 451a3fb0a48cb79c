"""Matrix factorisation.

FilmTrust's 35,497 ratings, and a million random ones of 20,000 users and 5,000 items.
`MatrixFactorization` and Surprise's `SVD` make 20 epochs with equal factors. fastml's time includes
numbering the ids; Surprise starts from its finished `Trainset`. Errors are for the defaults of
each, on the same five folds.
"""

import numpy as np
import pandas as pd
import pytest
import real_data
import surprise
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import KFold

from fastml import MatrixFactorization


def trainset(X, y):
    frame = pd.DataFrame({"user": X[:, 0], "item": X[:, 1], "rating": y})
    reader = surprise.Reader(rating_scale=(y.min(), y.max()))
    return surprise.Dataset.load_from_df(frame, reader).build_full_trainset()


def million():
    rng = np.random.default_rng(0)
    return rng.integers([20_000, 5_000], size=(10**6, 2)), rng.integers(1, 6, 10**6) * 1.0


@pytest.mark.parametrize(
    ("name", "load", "factors"),
    [
        ("FilmTrust", real_data.ratings, 20),
        ("FilmTrust", real_data.ratings, 100),
        ("A million ratings", million, 100),
    ],
)
def test_training(name, load, factors, race, table):
    X, y = load()
    ready, is_small = trainset(X, y), len(y) < 10**5
    times = race(
        lambda: MatrixFactorization(factors, max_iter=20).fit(X, y),
        {"Surprise": lambda: surprise.SVD(n_factors=factors, n_epochs=20).fit(ready)},
        rounds=5 if is_small else 2,
        warm_up=is_small,
    )
    table.speed(f"{name}, {factors} factors: fit", times, target=5)


def test_prediction(race, table):
    X, y = real_data.ratings()
    ours, theirs = MatrixFactorization(100).fit(X, y), surprise.SVD().fit(trainset(X, y))
    pairs = X.tolist()
    times = race(lambda: ours.predict(X), {"Surprise": lambda: [theirs.predict(*p) for p in pairs]})
    table.speed("FilmTrust, 100 factors: predict all", times)


def test_error(table):
    (X, y), errors = real_data.ratings(), []
    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        ours = MatrixFactorization(random_state=0).fit(X[train], y[train]).predict(X[test])
        peer = surprise.SVD(random_state=0).fit(trainset(X[train], y[train]))
        theirs = [peer.predict(*pair).est for pair in X[test].tolist()]
        errors.append([root_mean_squared_error(y[test], guesses) for guesses in (ours, theirs)])
    ours, theirs = np.mean(errors, axis=0)
    table.value("FilmTrust: RMSE", ours, f"{ours:.3f}", f"Surprise {theirs:.3f}", at_most=0.80)
