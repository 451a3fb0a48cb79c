"""The policy gradient (Williams, 1992), for a softmax over actions."""

import numpy as np

from fastml.reference.arrays import Array


def returns(rewards: Array, gamma: float) -> Array:
    """Of one episode: what each step earned from then on."""
    return np.array(
        [rewards[t:] @ gamma ** np.arange(len(rewards) - t) for t in range(len(rewards))]
    )


def objective(logits: Array, actions: Array, advantages: Array, bonuses: Array) -> float:
    """An update climbs its gradient. The steps of an episode share one entropy bonus."""
    log_p = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))  # (steps, actions)
    entropy = -(np.exp(log_p) * log_p).sum(axis=1)
    bonus = bonuses * (entropy + 0.1 * log_p.mean(axis=1))  # no chance may fall to zero
    return np.mean(advantages * log_p[np.arange(len(actions)), actions] + bonus)
