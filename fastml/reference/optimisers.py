"""Update rules. Each turns the gradient g into a direction d, and then θ ← θ − η·d."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from fastml.reference.arrays import Array

Optimiser: TypeAlias = Callable[[Array], Array]


def descent(g: Array) -> Array:
    return g


@dataclass
class Momentum:
    """Keep part of the last direction. Nesterov's form looks one step further ahead."""

    momentum: float = 0.9
    nesterov: bool = False
    velocity: Any = 0.0

    def __call__(self, g: Array) -> Array:
        self.velocity = self.momentum * self.velocity + g
        return self.momentum * self.velocity + g if self.nesterov else self.velocity


@dataclass
class Adam:
    """The gradient's running mean over its root mean square (Kingma and Ba, 2015)."""

    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    m: Any = 0.0
    v: Any = 0.0
    t: int = 0

    def __call__(self, g: Array) -> Array:
        self.t += 1
        self.m = self.beta_1 * self.m + (1 - self.beta_1) * g
        self.v = self.beta_2 * self.v + (1 - self.beta_2) * g**2
        m_hat = self.m / (1 - self.beta_1**self.t)  # both began at zero, and lean towards it
        v_hat = self.v / (1 - self.beta_2**self.t)
        return m_hat / (np.sqrt(v_hat) + self.epsilon)
