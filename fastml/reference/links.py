"""From a network's scores, (rows, outputs), to class probabilities and classes."""

import numpy as np

from fastml.reference.arrays import Array


def _with_both_classes(s: Array) -> Array:
    """A single score is that of the second class, against 0 for the first."""
    return np.column_stack([np.zeros(len(s)), s]) if s.shape[1] == 1 else s


def probabilities(s: Array) -> Array:
    """The softmax, (rows, classes)."""
    s = _with_both_classes(s)
    powers = np.exp(s - s.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def classes(s: Array) -> Array:
    """(rows,): the class of the highest score, the first on a tie."""
    return _with_both_classes(s).argmax(axis=1)
