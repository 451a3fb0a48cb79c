"""Viterbi's algorithm and the averaged structured perceptron (Collins, 2002)."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastml.reference.arrays import Array


class Weights(NamedTuple):
    features: Array  # (features, tags)
    transitions: Array  # (earlier tag, later tag)
    anywhere: Array  # (tags,)
    first: Array
    last: Array


def counts(X: Array, path: Array, tags: int) -> Weights:
    """How often a path uses each weight. Its score is the dot product of the two."""
    flags = np.eye(tags)[path]  # (rows, tags)
    return Weights(X.T @ flags, flags[:-1].T @ flags[1:], flags.sum(axis=0), flags[0], flags[-1])


def viterbi(w: Weights, X: Array) -> Array:
    """The path with the highest score. From the end backwards, ties go to the lower tag."""
    scores = X @ w.features + w.anywhere  # (rows, tags)
    best, came_from = scores[0] + w.first, []
    for row in scores[1:]:
        steps = best[:, None] + w.transitions
        came_from.append(steps.argmax(axis=0))
        best = row + steps.max(axis=0)
    path = [(best + w.last).argmax()]
    for earlier in reversed(came_from):
        path.append(earlier[path[-1]])
    return np.array(path[::-1])


def train(visits: Iterable[tuple[Array, Array]], features: int, tags: int) -> list[Weights]:
    """The weights after each visit to a sequence (X, right path)."""
    w, history = (
        Weights(np.zeros((features, tags)), np.zeros((tags, tags)), *np.zeros((3, tags))),
        [],
    )
    for X, path in visits:
        right, guessed = counts(X, path, tags), counts(X, viterbi(w, X), tags)
        w = Weights(*(old + (a - b) for old, a, b in zip(w, right, guessed, strict=True)))
        history.append(w)
    return history


def average(history: list[Weights]) -> Weights:
    return Weights(*(np.mean(part, axis=0) for part in zip(*history, strict=True)))
