"""The shape of a network, and the order of its parameters in θ."""

import functools
import itertools
import numbers
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml import checks
from fastml.checks import Array
from fastml.kernels.activations import ACTIVATIONS

MAX_LAYERS = 1000
MAX_WIDTH = 2**31 - 1


def check_sizes(name: str, sizes: Any) -> tuple[int, ...]:
    if isinstance(sizes, numbers.Integral):
        sizes = [sizes]
    if not isinstance(sizes, Iterable) or isinstance(sizes, str):
        raise ValueError(f"{name} must be a sequence of layer widths; got {sizes!r}.")
    widths = list(itertools.islice(sizes, MAX_LAYERS + 1))
    checks.integer(f"The number of layers in {name}", len(widths), 0, MAX_LAYERS)
    return tuple(checks.integer(f"Each of {name}", width, high=MAX_WIDTH) for width in widths)


def check_activations(activation: Any, hidden_layers: int) -> tuple[str, ...]:
    """One name for each hidden layer."""
    activation = activation.tolist() if isinstance(activation, np.ndarray) else activation
    each = isinstance(activation, list | tuple)
    given = list(activation) if each else [activation]
    names = [str(checks.option("activation", name, [*ACTIVATIONS, "logistic"])) for name in given]
    if each and len(names) != hidden_layers:
        raise ValueError(
            f"activation lists {len(names)} names, but there are {hidden_layers} hidden layers."
        )
    names = names if each else names * hidden_layers
    return tuple("sigmoid" if name == "logistic" else name for name in names)


@dataclass(frozen=True)
class Architecture:
    """Checked sizes. θ holds each layer's W (inputs × units, row by row), then its b."""

    sizes: tuple[int, ...]
    activations: tuple[str, ...]
    dtype: np.dtype[Any]

    @functools.cached_property
    def shapes(self) -> list[tuple[int, int]]:
        """(inputs, units) of each layer."""
        return list(itertools.pairwise(self.sizes))

    @functools.cached_property
    def parameter_count(self) -> int:
        return sum((inputs + 1) * units for inputs, units in self.shapes)

    def check_memory(self, name: str, copies: int) -> None:
        size = copies * self.parameter_count * self.dtype.itemsize
        checks.memory(size, f"{name} gives {self.parameter_count:,} parameters, which")

    def split(self, theta: Array) -> tuple[list[Array], list[Array]]:
        """Views of the weights and of the biases in a vector ordered as θ."""
        weights, biases, start = [], [], 0
        for inputs, units in self.shapes:
            middle = start + inputs * units
            weights.append(theta[start:middle].reshape(inputs, units))
            biases.append(theta[middle : middle + units])
            start = middle + units
        return weights, biases

    def initial_theta(self, seed: int) -> Array:
        """Uniform as in Glorot and Bengio (2010), biases too, so that units start apart."""
        theta = np.random.default_rng(seed).random(self.parameter_count, self.dtype)
        theta -= 0.5
        for (inputs, units), weights, biases in zip(self.shapes, *self.split(theta), strict=True):
            width = 2 * (6 / (inputs + units)) ** 0.5
            weights *= width
            biases *= width
        return theta
