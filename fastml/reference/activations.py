"""Activations. Each takes z and returns σ(z) and the slope σ′(z), element by element."""

import numpy as np

from fastml.reference.arrays import Array


def identity(z: Array) -> tuple[Array, Array]:
    return z, np.ones_like(z)


def relu(z: Array) -> tuple[Array, Array]:
    return np.maximum(z, 0), (z > 0).astype(z.dtype)


def sigmoid(z: Array) -> tuple[Array, Array]:
    with np.errstate(over="ignore"):  # 1 / ∞ is the right answer
        a = 1 / (1 + np.exp(-z))
    return a, a * (1 - a)


def hard_sigmoid(z: Array) -> tuple[Array, Array]:
    """The difference of two ReLUs: 0 up to z = −3, then a straight line to 1 at z = 3."""
    return np.clip(z / 6 + 1 / 2, 0, 1), (np.abs(z) < 3).astype(z.dtype) / 6


def tanh(z: Array) -> tuple[Array, Array]:
    a = np.tanh(z)
    return a, 1 - a**2


def silu(z: Array) -> tuple[Array, Array]:
    gate, gate_slope = sigmoid(z)
    return z * gate, gate + z * gate_slope


ACTIVATIONS = {f.__name__: f for f in (identity, relu, sigmoid, hard_sigmoid, tanh, silu)}
