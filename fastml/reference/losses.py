"""Losses. Each takes scores s and targets y, both (rows, outputs).

It returns every row's loss, (rows,), and that loss's slope by the row's scores, (rows, outputs).
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from fastml.reference.activations import sigmoid
from fastml.reference.arrays import Array

Loss: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]


def _mean_over_outputs(values: Array, slopes: Array) -> tuple[Array, Array]:
    return values.mean(axis=1), slopes / values.shape[1]


def squared_error(s: Array, y: Array) -> tuple[Array, Array]:
    return _mean_over_outputs((s - y) ** 2, 2 * (s - y))


def absolute_error(s: Array, y: Array) -> tuple[Array, Array]:
    return _mean_over_outputs(np.abs(s - y), np.sign(s - y))


def huber(s: Array, y: Array, delta: float = 1.0) -> tuple[Array, Array]:
    """A parabola up to an error of `delta`, and a straight line from there."""
    error = np.abs(s - y)
    values = np.where(error <= delta, error**2 / 2, delta * (error - delta / 2))
    return _mean_over_outputs(values, np.clip(s - y, -delta, delta))


def quantile(s: Array, y: Array, q: float = 0.5) -> tuple[Array, Array]:
    """Each unit too low costs q, and each unit too high 1 − q."""
    slopes = ((s > y) * (1 - q) - (s < y) * q).astype(s.dtype)
    return _mean_over_outputs(slopes * (s - y), slopes)


def poisson(s: Array, y: Array) -> tuple[Array, Array]:
    """Half the deviance of a count y from the mean exp(s); 0·log 0 is 0."""
    mean, log_y = np.exp(s), np.log(np.where(y > 0, y, 1))
    return _mean_over_outputs(y * (log_y - s) + mean - y, mean - y)


def multilabel_log_loss(s: Array, y: Array, smoothing: float = 0.0) -> tuple[Array, Array]:
    """−y log p − (1 − y) log(1 − p) with p = sigmoid(s), summed over the outputs.

    Smoothing moves the targets towards ½ in the slope only, so that losses stay comparable.
    """
    p, _ = sigmoid(s)
    values = np.logaddexp(0, s) - y * s
    return values.sum(axis=1), p - ((1 - smoothing) * y + smoothing / 2)


def log_loss(s: Array, y: Array, smoothing: float = 0.0) -> tuple[Array, Array]:
    """−Σ y log p with p = softmax(s); each row of y sums to 1. One output means two classes."""
    classes = s.shape[1]
    if classes == 1:
        return multilabel_log_loss(s, y, smoothing)
    shifted = s - s.max(axis=1, keepdims=True)  # changes no p, and exp cannot overflow
    log_p = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return -(y * log_p).sum(axis=1), np.exp(log_p) - ((1 - smoothing) * y + smoothing / classes)


LOSSES: dict[str, Loss] = {
    "squared_error": squared_error,
    "absolute_error": absolute_error,
    "huber": huber,
    "quantile": quantile,
    "poisson": poisson,
    "log_loss": log_loss,
    "multilabel_log_loss": multilabel_log_loss,
}
