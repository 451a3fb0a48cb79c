"""REINFORCE (Williams, 1992), in the terms of the one trainer."""

import functools
from dataclasses import dataclass

import numpy as np
import scipy.signal
import scipy.special

from fastml.checks import Array

# The entropy's own slope vanishes with an action's chance, which then could never recover.
BARRIER = 0.1


@dataclass(eq=False)
class Dice:
    """A random stream whose whole state is two numbers, so that a saved one goes on exactly."""

    seed: int
    throws: int = 0

    @functools.cached_property
    def _generator(self) -> np.random.Generator:
        return np.random.Generator(np.random.PCG64(self.seed).advance(self.throws))

    def choose(self, chances: Array) -> Array:
        """One column for each row of probabilities."""
        draws = self._generator.random((len(chances), 1))
        self.throws += len(chances)
        return (chances[:, :-1].cumsum(axis=1) <= draws).sum(axis=1)


def discounted_returns(rewards: Array, edges: Array, gamma: float) -> Array:
    """Each step's reward plus gamma times the return of the next step of its episode."""
    returns = rewards.astype(np.float64)
    for episode in np.flatnonzero(np.diff(edges) > 1):
        backwards = returns[edges[episode] : edges[episode + 1]][::-1]
        backwards[:] = scipy.signal.lfilter([1.0], [1.0, -gamma], backwards)
    return returns


def shares(edges: Array) -> Array:
    """Each step's share of its episode.

    One action moves the return of a long episode little, and a whole bonus a step would drown that.
    """
    lengths = np.diff(edges)
    return np.repeat(1 / lengths, lengths)


def softmax_targets(chances: Array, actions: Array, advantages: Array, bonuses: Array) -> Array:
    """Targets that turn the cross-entropy's gradient into the policy gradient.

    By the logits, a cross-entropy's slope is p - target, and the slope g that we want is that of
    -advantage·log p[action] - bonus·(H(p) + BARRIER·mean(log p)). So the target is p - g. Once
    the policy has moved, these targets also pull it back towards p, which steadies later batches.
    """
    surprises = scipy.special.entr(chances)  # -p·log p
    ascent = surprises - chances * surprises.sum(axis=1, keepdims=True)
    ascent = bonuses[:, None] * (ascent + BARRIER * (1 / chances.shape[1] - chances))
    ascent -= advantages[:, None] * chances
    ascent[np.arange(len(actions)), actions] += advantages
    return chances + ascent
