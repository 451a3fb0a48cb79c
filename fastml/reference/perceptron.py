"""The perceptron learning algorithm (PLA) and the pocket algorithm, for labels ±1.

Weights are one vector, with the intercept last. A score of zero counts as negative.
"""

import itertools
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fastml.reference.arrays import Array
from fastml.reference.randomness import draw


class Step(NamedTuple):
    visit: int  # how many visits came before
    row: int  # the row corrected; -1 for the start
    weights: Array


def scores(X: Array, w: Array) -> Array:
    """X·w + b. Rounding can flip a sign, so the order of the sum is part of the definition."""
    products = X * w[:-1]  # (rows, columns)
    sums = np.zeros((8, len(X)))
    for j, column in enumerate(products.T):
        sums[j % 8] += column
    while len(sums) > 1:
        sums = sums[: len(sums) // 2] + sums[len(sums) // 2 :]
    return sums[0] + w[-1]


def is_wrong(X: Array, y: Array, w: Array) -> Array:
    return (scores(X, w) > 0) != (y > 0)


def visits(order: str, rows: int, seed: int = 0) -> Iterator[int]:
    """The endless sequence of rows. Among rows drawn at random, the first that is wrong is a
    uniformly random wrong row."""

    def below(size: int, counter: int) -> int:
        return int(draw(seed, counter)[0]) * size >> 63

    if order == "random":
        return (below(rows, time) for time in itertools.count())
    cycle = list(range(rows))
    for i in range(1, rows) if order == "shuffled" else ():
        other = below(i + 1, i)
        cycle[i], cycle[other] = cycle[other], cycle[i]
    return itertools.cycle(cycle)


def pla(X: Array, y: Array, rows: Iterable[int], rates: Array | float = 1.0) -> Iterator[Step]:
    """w = 0, then the weights after each update, until no row is wrong or `rows` run out.

    `rates` is η, or η times each row's weight.
    """
    w, steps = np.zeros(X.shape[1] + 1), rates * y
    yield Step(0, -1, w)
    wrong = is_wrong(X, y, w)
    for visit, row in enumerate(rows):
        if not wrong.any():
            return
        if wrong[row]:
            w = w + steps[row] * np.append(X[row], 1.0)
            yield Step(visit, row, w)
            wrong = is_wrong(X, y, w)


def average(steps: list[Step], visit_count: int) -> Array:
    """The mean of the weights after each visit."""
    lifetimes = np.diff([step.visit for step in steps], append=visit_count)
    return lifetimes @ np.array([step.weights for step in steps]) / visit_count


def cost(X: Array, y: Array, w: Array, row_weights: Array | None = None) -> Fraction | int:
    """The number of mistakes, or the exact sum of their rows' weights."""
    wrong = is_wrong(X, y, w)
    return int(wrong.sum()) if row_weights is None else sum(map(Fraction, row_weights[wrong]))


def pocket(X: Array, y: Array, steps: Iterable[Step], row_weights: Array | None = None) -> Step:
    """The step with the fewest mistakes; the earliest on a tie."""
    return min(steps, key=lambda step: cost(X, y, step.weights, row_weights))
