"""Fitted factors: estimate ratings, rank items, and place a new user among the others."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from fastml._ext import ratings as kernels
from fastml.checks import Array


@dataclass(frozen=True, eq=False)
class Side:
    """The parameters of all users, or of all items."""

    factors: Array  # (count, width) float32, padded with zeros to whole blocks
    biases: Array  # (count,) float32

    def __post_init__(self) -> None:
        fits = self.factors.ndim == 2 and self.biases.shape == self.factors.shape[:1]
        if not (fits and self.factors.size and self.factors.shape[1] % kernels.BLOCK == 0):
            raise ValueError("The factors and the biases do not fit together.")

    def __len__(self) -> int:
        return len(self.biases)

    def spliced(self, number: int, other: "Side") -> "Side":
        """With `other` in the place of one member, or after the last."""
        pairs = ((self.factors, other.factors), (self.biases, other.biases))
        return Side(*(np.concatenate([old[:number], new, old[number + 1 :]]) for old, new in pairs))


def estimate(users: Side, items: Side, user_numbers: Array, item_numbers: Array) -> Array:
    """Biases plus the product of the factors, for each pair. Number -1 adds nothing."""
    fits = user_numbers.max() < len(users) and item_numbers.max() < len(items)
    if not fits or users.factors.shape[1] != items.factors.shape[1]:
        raise ValueError("The model's ids and factors do not fit together.")
    user_numbers, item_numbers = np.broadcast_arrays(user_numbers, item_numbers)
    rows, columns = (np.array(each, np.int32) for each in (user_numbers, item_numbers))
    out = np.empty(len(rows))
    kernels.estimate(users.factors, users.biases, items.factors, items.biases, rows, columns, out)
    return out


def best_first(scores: Array, count: int) -> Array:
    """The places of the highest finite scores; a tie goes to the first."""
    count = min(count, len(scores))
    places = np.flatnonzero((scores >= np.partition(scores, -count)[-count]) & (scores > -np.inf))
    return places[np.argsort(-scores[places], kind="stable")[:count]]


def fold_in(items: Side, numbers: Array, ratings: Array, penalty: float) -> Side:
    """The one user who best explains these ratings while the items stay: a ridge regression."""
    design = np.column_stack([items.factors[numbers], np.ones(len(numbers))])
    gram = design.T @ design + penalty * np.eye(design.shape[1])
    moments = design.T @ (ratings - items.biases[numbers])
    solution = scipy.linalg.solve(gram, moments, assume_a="pos").astype(np.float32)
    return Side(solution[None, :-1], solution[-1:])
