"""Error surfaces and landscapes by their definition: one whole pass over the rows for each cell."""

import numpy as np

from fastml.reference.arrays import Array
from fastml.reference.losses import Loss
from fastml.reference.network import Model, forward


def zero_one(s: Array, y: Array) -> tuple[Array, Array]:
    """1 for a mistake. One output says yes if it is positive; of several, the highest wins."""
    right = (s > 0) == (y > 0) if s.shape[1] == 1 else y[np.arange(len(y)), s.argmax(axis=1)]
    return 1.0 - right.ravel(), np.zeros_like(s)


def error_surface(
    x: Array, y: Array, ws: Array, bs: Array, loss: Loss, weights: Array | None = None
) -> Array:
    """The mean loss of b + w·x, (len(ws), len(bs)), for x and y of shape (rows,)."""

    def cell(w: float, b: float) -> float:
        values, _ = loss((b + w * x)[:, None], y[:, None])
        return float(np.average(values, weights=weights))

    return np.array([[cell(w, b) for b in bs] for w in ws])


def landscape(
    model: Model, thetas: Array, X: Array, y: Array, loss: Loss, weights: Array | None = None
) -> Array:
    """The mean loss at each θ of a grid: (..., parameters) gives (...)."""

    def cell(theta: Array) -> float:
        values, _ = loss(forward(model, theta, X).a[-1], y)
        return float(np.average(values, weights=weights))

    return np.apply_along_axis(cell, -1, thetas)


def plane(origin: Array, u: Array, v: Array, a: Array, b: Array) -> Array:
    """θ = origin + a·u + b·v for every a and b: (len(a), len(b), parameters)."""
    return origin + a[:, None, None] * u + b[None, :, None] * v
