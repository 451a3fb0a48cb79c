"""k-means.

Whole fits from the same centres, with the default tolerance and at most 100 iterations, against
both of scikit-learn's algorithms on all cores. The starting centres are random rows, moved a little
so that no distances tie. "Default fit" includes scikit-learn's k-means++ on both sides.
"""

import functools

import numpy as np
import pytest
import real_data
import sklearn.cluster
from sklearn.datasets import load_digits, load_sample_image, make_blobs

from fastml import KMeans

CASES = {
    "Blobs": (lambda: make_blobs(200_000, 2, centers=20, random_state=0)[0], 16),
    "A photo's pixels": (lambda: load_sample_image("china.jpg").reshape(-1, 3) / 255, 64),
    "Letter": (lambda: real_data.table("letter")[0].to_numpy(float), 26),
    "Digits": (lambda: load_digits().data, 10),
    "Noise": (lambda: np.random.default_rng(0).normal(size=(20_000, 100)), 32),
    "MNIST": (lambda: real_data.mnist()[0][:20_000].astype(np.float32), 10),
    "MNIST's test set": (lambda: real_data.mnist()[2].astype(np.float32), 64),
}


def load(name):
    make, clusters = CASES[name]
    X = np.ascontiguousarray(make())
    return X, clusters, f"{name}, {len(X):,} × {X.shape[1]} {X.dtype}, k = {clusters}"


@pytest.fixture(scope="module")
def differences():
    return []


@pytest.mark.parametrize("name", CASES)
def test_fit(name, race, table, differences):
    (X, clusters, title), rng = load(name), np.random.default_rng(0)
    start = rng.normal(X[rng.choice(len(X), clusters, replace=False)], 1e-3).astype(X.dtype)
    ours = KMeans(clusters, init=start, max_iter=100)
    peers = {
        kind: sklearn.cluster.KMeans(clusters, init=start, max_iter=100, algorithm=kind)
        for kind in ("lloyd", "elkan")
    }
    fits = {f"scikit-learn {kind}": functools.partial(p.fit, X) for kind, p in peers.items()}
    table.speed(title, race(lambda: ours.fit(X), fits, rounds=3, warm_up=False), group="fit")
    if X.dtype == np.float64:  # in float32, scikit-learn's own rounding moves rows
        differences.append(np.sum(ours.labels_ != peers["lloyd"].labels_))


def test_summary(table, differences):
    table.mean("Fit, geometric mean", target=2, group="fit")
    if differences:
        table.value("Labels unlike scikit-learn's, float64 cases", sum(differences), at_most=0)


@pytest.mark.parametrize("name", ["Letter", "MNIST"])
def test_default_fit(name, race, table):
    X, clusters, title = load(name)
    ours, theirs = (kind(clusters, random_state=0) for kind in (KMeans, sklearn.cluster.KMeans))
    times = race(lambda: ours.fit(X), {"scikit-learn": lambda: theirs.fit(X)}, rounds=3)
    table.speed(f"Default fit: {title}", times)


@pytest.mark.parametrize(("name", "rows"), [("Letter", 1), ("Letter", 20_000), ("MNIST", 20_000)])
def test_predict(name, rows, race, table):
    X, clusters, _ = load(name)
    kinds = (KMeans, sklearn.cluster.KMeans)
    ours, theirs = (kind(clusters, init=X[:clusters], max_iter=3).fit(X) for kind in kinds)
    peers = {"scikit-learn": lambda: theirs.predict(X[:rows])}
    times = race(lambda: ours.predict(X[:rows]), peers, rounds=3, calls=20)
    table.speed(f"Predict: {name}, {rows:,} × {X.shape[1]}", times)
