"""Gradient descent on a network, a batch at a time.

>>> from fastml.reference.losses import squared_error
>>> X = np.linspace(-1, 1, 20)[:, None]
>>> settings = Settings(squared_error, rate=0.1, batch_size=5, epochs=50)
>>> theta, curve = train(Model((1, 1), ()), np.zeros(2), X, 3 * X + 1, settings)
>>> theta.round(3)
array([3., 1.])
"""

import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastml.reference import optimisers, randomness, schedules
from fastml.reference.arrays import Array
from fastml.reference.losses import Loss
from fastml.reference.network import Model, backward, forward, layers


class Settings(NamedTuple):
    loss: Loss
    rate: float | Sequence[float]  # η, or one for each layer
    batch_size: int
    epochs: int
    optimiser: optimisers.Optimiser = optimisers.descent
    schedule: schedules.Schedule = schedules.constant
    alpha: float = 0.0  # adds alpha/2·‖W‖² to the loss
    weight_decay: float = 0.0  # shrinks W, whatever the optimiser
    dropout: float = 0.0
    shuffle: Callable[[int, int], Array] | None = randomness.permutation
    seed: int = 0


def train(
    model: Model, theta: Array, X: Array, y: Array, settings: Settings, weights: Array | None = None
) -> tuple[Array, list[float]]:
    """The final θ, and each epoch's mean loss, taken on each batch before its update."""
    weights = (np.ones(len(y)) if weights is None else weights / weights.mean()).astype(theta.dtype)
    rates, is_weight = _by_parameter(model, theta, settings.rate)
    alpha, decay = settings.alpha * is_weight, settings.weight_decay * is_weight
    optimiser, curve = copy.copy(settings.optimiser), []
    update, planned = 0, settings.epochs * -(-len(y) // settings.batch_size)
    for epoch in range(settings.epochs):
        total = 0.0
        for rows in _batches(len(y), epoch, settings):
            trace = forward(
                model, theta, X[rows], _masks(model, theta, update, len(rows), settings)
            )
            values, slopes = settings.loss(trace.a[-1], y[rows])
            gradient, _ = backward(model, theta, trace, weights[rows, None] * slopes / len(rows))
            eta = rates * settings.schedule(update, planned)
            theta = theta - eta * (optimiser(gradient + alpha * theta) + decay * theta)
            total, update = total + float(weights[rows] @ values), update + 1
        curve.append(total / len(y))
    return theta, curve


def _by_parameter(model: Model, theta: Array, rate: float | Sequence[float]) -> tuple[Array, Array]:
    """In θ's order: each parameter's learning rate, and 1 for a weight but 0 for a bias."""
    rates, is_weight = np.empty_like(theta), np.zeros_like(theta)
    each = np.broadcast_to(rate, len(model.sizes) - 1)
    for (W, b), eta in zip(layers(model, rates), each, strict=True):
        W[:], b[:] = eta, eta
    for W, _ in layers(model, is_weight):
        W[:] = 1
    return rates, is_weight


def _batches(rows: int, epoch: int, settings: Settings) -> list[Array]:
    order = np.arange(rows)
    if settings.shuffle and settings.batch_size < rows:
        order = settings.shuffle(rows, randomness.epoch_key(settings.seed, epoch))
    return np.split(order, range(settings.batch_size, rows, settings.batch_size))


def _masks(model: Model, theta: Array, update: int, rows: int, settings: Settings) -> list[Array]:
    if not settings.dropout:
        return []
    widths = list(model.sizes[1:-1])
    masks = randomness.dropout_masks(settings.seed, update, rows, widths, settings.dropout)
    return [mask.astype(theta.dtype) for mask in masks]
