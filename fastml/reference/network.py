"""A fully connected network: the forward pass, and backpropagation.

Layer l turns its input a[l] into a[l + 1] = σ(z), where z = a[l]·W + b. The chain rule takes
the loss's gradient the other way:

    ∂L/∂z = ∂L/∂a[l + 1] ⊙ σ′(z)
    ∂L/∂W = a[l]ᵀ·∂L/∂z        ∂L/∂b = Σ over rows of ∂L/∂z        ∂L/∂a[l] = ∂L/∂z·Wᵀ

>>> from fastml.reference.losses import squared_error
>>> line = Model(sizes=(1, 1), activations=())  # y = wx + b, and θ = (w, b)
>>> theta, X, y = np.array([2.0, 1.0]), np.array([[3.0]]), np.array([[5.0]])
>>> loss_and_gradient(line, theta, X, y, squared_error)
(4.0, array([12.,  4.]))
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastml.reference.activations import ACTIVATIONS
from fastml.reference.arrays import Array
from fastml.reference.losses import Loss


class Model(NamedTuple):
    sizes: Sequence[int]  # inputs, the hidden layers' widths, outputs
    activations: Sequence[str]  # one a hidden layer; the last layer has none


class Trace(NamedTuple):
    """What the forward pass leaves for the backward pass."""

    a: list[Array]  # X, then each layer's (rows, units) output; the last is the scores
    slopes: list[Array]  # σ′(z) of each layer, (rows, units)


def layers(model: Model, theta: Array) -> Iterator[tuple[Array, Array]]:
    """Views of each layer's W, (inputs, units), and b, (units,), which θ holds in that order."""
    for inputs, units in itertools.pairwise(model.sizes):
        size = inputs * units
        yield theta[:size].reshape(inputs, units), theta[size : size + units]
        theta = theta[size + units :]


def forward(model: Model, theta: Array, X: Array, masks: Sequence[Array] = ()) -> Trace:
    """`masks` are dropout's factors: a (rows, units) array for each hidden layer."""
    a, slopes, names = [X], [], [*model.activations, "identity"]
    for layer, (W, b) in enumerate(layers(model, theta)):
        z = a[layer] @ W + b  # (rows, inputs)·(inputs, units) + (units,)
        output, slope = ACTIVATIONS[names[layer]](z)
        if layer < len(masks):
            output, slope = output * masks[layer], slope * masks[layer]
        a.append(output)
        slopes.append(slope)
    return Trace(a, slopes)


def backward(model: Model, theta: Array, trace: Trace, d_scores: Array) -> tuple[Array, Array]:
    """From ∂L/∂scores, (rows, outputs), to ∂L/∂θ and ∂L/∂X."""
    d_a, d_theta = d_scores, list[Array]()
    for layer, (W, _) in reversed(list(enumerate(layers(model, theta)))):
        d_z = d_a * trace.slopes[layer]  # (rows, units)
        d_W = trace.a[layer].T @ d_z  # (inputs, rows)·(rows, units)
        d_b = d_z.sum(axis=0)  # (units,)
        d_a = d_z @ W.T  # (rows, units)·(units, inputs)
        d_theta = [d_W.ravel(), d_b, *d_theta]
    return np.concatenate(d_theta), d_a


def loss_and_gradient(
    model: Model, theta: Array, X: Array, y: Array, loss: Loss, weights: Array | None = None
) -> tuple[float, Array]:
    """The weighted mean of the rows' losses, and its gradient by θ."""
    shares = (
        np.full(len(y), 1 / len(y), theta.dtype) if weights is None else weights / weights.sum()
    )
    trace = forward(model, theta, X)
    values, slopes = loss(trace.a[-1], y)  # (rows,), (rows, outputs)
    gradient, _ = backward(model, theta, trace, shares[:, None] * slopes)
    return float(shares @ values), gradient
