"""Lloyd's algorithm for k-means."""

import numpy as np

from fastml.reference.arrays import Array


def squared_distances(X: Array, centres: Array) -> Array:
    return ((X[:, None, :] - centres) ** 2).sum(axis=2)  # (rows, clusters)


def nearest(X: Array, centres: Array) -> Array:
    """A tie goes to the first centre."""
    return squared_distances(X, centres).argmin(axis=1)


def lloyd(X: Array, centres: Array, iterations: int, weights: Array | None = None) -> Array:
    """The centres after some iterations. An empty cluster takes the row that is served worst."""
    weights, clusters = np.ones(len(X)) if weights is None else weights, range(len(centres))
    for _ in range(iterations):
        labels = nearest(X, centres)
        empty = [k for k in clusters if k not in labels]
        worst_first = np.argsort(-squared_distances(X, centres).min(axis=1), kind="stable")
        labels[worst_first[: len(empty)]] = empty
        centres = np.array([np.average(X[labels == k], 0, weights[labels == k]) for k in clusters])
    return centres
