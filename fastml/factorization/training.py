"""Epochs of gradient descent over the ratings, which are shuffled once.

Many ratings are dealt onto a grid, by a group of users and a group of items. The cells of a
diagonal share no parameter, so threads take them side by side and change no bit (Gemulla,
Nijkamp, Haas and Sismanis, 2011).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastml import checks, threads
from fastml._ext import ratings as kernels
from fastml.checks import Array
from fastml.errors import DivergenceError
from fastml.factorization.model import Side
from fastml.kernels.memory import aligned_zeros
from fastml.layout import round_up

_MOST_GROUPS = 8
_NEIGHBOURS = 16  # their biases share a cache line, so they share a group
_DIVERGED = 1e2  # times the loss of predicting zero


class Ratings(NamedTuple):
    users: Array  # int32 numbers
    items: Array
    values: Array  # float32


class Settings(NamedTuple):
    factors: int
    epochs: int
    rate: float
    alpha: float
    init_scale: float
    n_jobs: Any = None


def initial_side(count: int, settings: Settings, rng: np.random.Generator) -> Side:
    """Uniform factors whose standard deviation is `init_scale`."""
    width = round_up(max(settings.factors, 1), kernels.BLOCK)
    checks.memory(8.0 * count * width, f"{count:,} ids with {settings.factors:,} factors each")
    factors = aligned_zeros(count * width, np.float32).reshape(count, width)
    rng.random(dtype=np.float32, out=factors)
    factors -= 0.5
    factors *= (np.arange(width) < settings.factors) * np.float32(settings.init_scale * 12**0.5)
    return Side(factors, aligned_zeros(count, np.float32))


def _work(ratings: int, factors: int) -> float:
    return ratings * (400.0 + 16 * factors)


def diagonals(ratings: Ratings, factors: int, rng: np.random.Generator) -> list[list[Ratings]]:
    """The cells of the grid, in an order that depends on the seed and the sizes alone."""
    order = rng.permutation(len(ratings.values))
    groups = min(_MOST_GROUPS, int(_work(len(order), factors) / (4 * threads.WORK_PER_THREAD)))
    groups = 1 << max(groups, 1).bit_length() - 1
    edges: Any = []
    if groups > 1:
        row, column = ((ids // _NEIGHBOURS).astype(np.uint8) for ids in ratings[:2])
        cells = ((column - row) % groups * groups + row % groups)[order]
        order = order[np.argsort(cells, kind="stable")]
        edges = np.bincount(cells, minlength=groups**2).cumsum()[:-1]
    grid = list(map(Ratings, *(np.split(array[order], edges) for array in ratings)))
    return [grid[first : first + groups] for first in range(0, len(grid), groups)]


def train(users: Side, items: Side, grid: list[list[Ratings]], settings: Settings) -> list[float]:
    """Changes both sides in place. Returns each epoch's mean squared error."""
    model = kernels.Factors(users.factors, users.biases, items.factors, items.biases)
    cells = [cell for diagonal in grid for cell in diagonal]
    count = sum(len(cell.values) for cell in cells)
    work = _work(count, settings.factors) / len(grid)
    crew = threads.thread_count(settings.n_jobs, work, len(grid))
    step = int(threads.WORK_PER_CALL / _work(1, settings.factors)) + 1
    kept, errors, losses = 1 - settings.rate * settings.alpha, [], []
    bar = _DIVERGED * max(1, sum(np.square(c.values, dtype=float).sum() for c in cells) / count)

    def descend(cell: Ratings) -> None:
        for first in range(0, len(cell.values), step):
            some = Ratings(*(array[first : first + step] for array in cell))
            errors.append(model.descend(*some, settings.rate, kept))

    for epoch in range(settings.epochs):
        for diagonal in grid:
            threads.for_each(descend, diagonal, crew)
        losses.append(math.fsum(errors) / count)  # exact, so in any order
        errors.clear()
        if not losses[-1] <= bar:
            raise DivergenceError(
                f"Training diverged in epoch {epoch + 1}. Lower learning_rate_init "
                f"(now {settings.rate:.3g}), or scale y, as preprocess='auto' does."
            )
    return losses
