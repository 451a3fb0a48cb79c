"""One step of the interior-point method for a weighted pinball loss with a quadratic penalty.

A residual is parts[0] − parts[1], both positive. Its dual, the pull of its row, lies strictly
between −bounds[1] and bounds[0]; `slacks` are its distances from them. All are (2, rows).
"""

import numpy as np

from fastml.reference.arrays import Array

REACH = 0.9995  # of the way to the boundary
SIGNS = np.array([[1.0], [-1.0]])


def step(
    X: Array, penalties: Array, bounds: Array, weights: Array, parts: Array, slacks: Array
) -> tuple[Array, Array, Array]:
    """The next weights, parts and slacks, by Mehrotra's predictor and corrector."""
    ratios = parts / slacks
    stiffness = 1 / ratios.sum(axis=0)
    normal = (X.T * stiffness) @ X + penalties
    imbalance = X.T @ (bounds[0] - slacks[0]) - penalties @ weights

    def towards(products: Array | float) -> tuple[Array, Array, Array, float, float]:
        """Newton's step for parts · slacks = products, and the shares that keep both positive."""
        wanted = products / slacks - parts
        push = stiffness * (wanted[1] - wanted[0])
        d_weights = np.linalg.solve(normal, imbalance + X.T @ push)
        d_slacks = SIGNS * (stiffness * (X @ d_weights) - push)
        d_parts = wanted - ratios * d_slacks
        primal = REACH / max(-(d_parts / parts).min(), REACH)
        dual = REACH / max(-(d_slacks / slacks).min(), REACH)
        if penalties.any():
            primal = dual = min(primal, dual)
        return d_weights, d_parts, d_slacks, primal, dual

    _, d_parts, d_slacks, primal, dual = towards(0.0)
    gap = np.mean(parts * slacks)
    left = np.mean((parts + primal * d_parts) * (slacks + dual * d_slacks)) / gap
    d_weights, d_parts, d_slacks, primal, dual = towards(left**3 * gap - d_parts * d_slacks)
    return weights + primal * d_weights, parts + primal * d_parts, slacks + dual * d_slacks
