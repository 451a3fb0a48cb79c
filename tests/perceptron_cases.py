"""Data and helpers for the tests and benchmarks of Perceptron and Pocket."""

import itertools
import tracemalloc

import numpy as np

from fastml.reference import perceptron as twin

ORDERS = ["cyclic", "shuffled", "random"]


def textbook(kind, **options):
    return kind(**{"preprocess": None, "random_state": 0} | options)


def noisy(rows, columns, flipped=0.05, seed=0):
    """Normal rows, labelled ±1 by a hyperplane, with a share of the labels flipped."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    y = np.sign(X @ rng.normal(size=columns))
    y[rng.choice(rows, round(flipped * rows), replace=False)] *= -1
    return X, y


def separable(rows, columns, margin, seed=0):
    """X, y and the unit vector that separates them by at least `margin`."""
    rng = np.random.default_rng(seed)
    X, w = rng.normal(size=(rows, columns)), rng.normal(size=columns)
    w /= np.linalg.norm(w)
    y = np.sign(X @ w)
    return X + margin * np.outer(y, w), y, w


def weights_of(model):
    return np.column_stack([model.coef_, model.intercept_])


def same_weights(first, second):
    return np.array_equal(weights_of(first), weights_of(second))


def twin_steps(X, y, order, updates, seed=0, rates=1.0):
    steps = twin.pla(X, y, twin.visits(order, len(X), seed), rates)
    return list(itertools.islice(steps, updates + 1))


def peak_bytes(fit, *arguments):
    """NumPy allocates all memory of the compiled code, so tracemalloc sees it."""
    fit(*arguments)  # may have to compile
    tracemalloc.start()
    try:
        fit(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
