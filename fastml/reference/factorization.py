"""Matrix factorisation with biases (Koren, Bell and Volinsky, 2009)."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from fastml.reference.arrays import Array


class Model(NamedTuple):
    P: Array  # (users, factors)
    b: Array  # (users,)
    Q: Array  # (items, factors)
    c: Array  # (items,)


def estimate(model: Model, users: Any, items: Any) -> Any:
    P, b, Q, c = model
    return b[users] + c[items] + (P[users] * Q[items]).sum(axis=-1)


def descend(
    model: Model, ratings: Iterable[tuple[int, int, float]], rate: float, alpha: float
) -> float:
    """For each rating, one step in place down ½·error² + ½·alpha·(its parameters)².

    Returns the sum of the squared errors.
    """
    (P, b, Q, c), loss = model, 0.0
    for u, i, rating in ratings:
        error = rating - estimate(model, u, i)
        loss += error**2
        b[u] += rate * (error - alpha * b[u])
        c[i] += rate * (error - alpha * c[i])
        P[u], Q[i] = (
            P[u] + rate * (error * Q[i] - alpha * P[u]),
            Q[i] + rate * (error * P[u] - alpha * Q[i]),
        )
    return loss
