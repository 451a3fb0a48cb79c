"""Absolute and quantile error by a primal-dual interior-point method, for small tables.

It is the Frisch-Newton method (Portnoy and Koenker, 1997) with Mehrotra's corrector. A residual is
`above - below`, both positive. Its dual, the pull of its row, lies strictly between two bounds.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from fastml.checks import Array
from fastml.linear.design import Design
from fastml.moments import inverse

_MOST_CELLS, _MOST_STEPS = 8e5, 60  # on more, L-BFGS needs fewer passes over the rows
_GAP = 1e-7  # of the loss, with wild residuals cut down
_REACH = 0.9995  # of the way to the boundary
_SIGNS = np.array([[1.0], [-1.0]])


def suits(design: Design) -> bool:
    rows, inputs = design.data.rows, design.inputs
    return design.outputs == 1 and rows > 4 * inputs + 30 and rows * (inputs + 20) <= _MOST_CELLS


def _whitening(rows: Array) -> Array:
    """Mixtures that make the columns orthonormal, less those that vanish to rounding."""
    triangle = np.linalg.qr(rows, mode="r")
    balance = inverse(np.abs(triangle).max(axis=0))
    _, sizes, directions = np.linalg.svd(triangle * balance)
    kept = sizes > 1e-13 * sizes[0]
    return balance[:, None] * directions[kept].T / sizes[kept]


class _Iterate:
    """`parts` is (above, below), and `slacks` the room between each pull and its two bounds."""

    def __init__(self, design: Design, quantile: float, scale: float) -> None:
        source, shares = design.sample(design.data.rows)
        rows, roots = design.dense_rows(source), np.sqrt(np.append(design.penalties, 0))
        self.basis = _whitening(np.vstack([rows / len(rows) ** 0.5, np.diag(roots)]))
        self.columns, ridge = self.basis.T @ rows.T, roots[:, None] * self.basis
        self.penalties, self.is_linear = ridge.T @ ridge, not roots.any()
        self.weights = np.zeros(len(self.columns))
        y = design.data.targets.values[design.used_rows, 0].astype(np.float64)
        self.parts = np.maximum(_SIGNS * y, 0) + (np.abs(y).mean() or 1.0)
        self.slacks = scale * shares * np.array([[quantile], [1 - quantile]])
        self.bounds = self.slacks.copy()

    def advance(self) -> bool:
        """One step; False if the equations have become singular."""
        parts, slacks, columns = self.parts, self.slacks, self.columns
        ratios = parts / slacks
        stiffness = 1 / (ratios[0] + ratios[1])
        root, failure = lapack.dpotrf((columns * stiffness) @ columns.T + self.penalties)
        if failure:
            return False
        imbalance = columns @ (self.bounds[0] - slacks[0]) - self.penalties @ self.weights

        def solve(wanted: Array) -> tuple[Array, Array, Array]:
            """`wanted` is the change of the parts if the slacks stood still."""
            push = stiffness * (wanted[1] - wanted[0])
            d_weights = lapack.dpotrs(root, imbalance + columns @ push)[0]
            d_slacks = _SIGNS * (stiffness * (d_weights @ columns) - push)
            return d_weights, wanted - ratios * d_slacks, d_slacks

        _, d_parts, d_slacks = solve(-parts)
        primal, dual = self._lengths(d_parts, d_slacks)
        gap = np.vdot(parts, slacks)
        left = np.vdot(parts + primal * d_parts, slacks + dual * d_slacks) / gap
        aim = left**3 * gap / parts.size
        d_weights, d_parts, d_slacks = solve((aim - d_parts * d_slacks) / slacks - parts)
        primal, dual = self._lengths(d_parts, d_slacks)
        self.weights += primal * d_weights
        parts += primal * d_parts
        slacks += dual * d_slacks
        return bool(np.isfinite(self.weights).all())

    def _lengths(self, d_parts: Array, d_slacks: Array) -> tuple[float, float]:
        """The shares of a step that keep all positive. A penalty ties the two together."""
        primal = _REACH / max(-(d_parts / self.parts).min(), _REACH)
        dual = _REACH / max(-(d_slacks / self.slacks).min(), _REACH)
        return (primal, dual) if self.is_linear else (min(primal, dual),) * 2

    def loss(self) -> float:
        """An upper bound, which the last steps make tight."""
        return float(np.vdot(self.parts, self.bounds))

    def is_done(self) -> bool:
        gap = np.vdot(self.parts, self.slacks)
        if gap > _GAP * self.loss():
            return False
        sizes = self.parts[0] + self.parts[1]
        return bool(gap <= _GAP * np.minimum(sizes, 10 * np.median(sizes)) @ self.bounds.min(0))


def minimise(
    design: Design, quantile: float, scale: float, tell: Callable[[Array], str]
) -> tuple[Array, str]:
    """For `scale` times the pinball loss. The reason is "" if another method must go on."""
    iterate = _Iterate(design, quantile, scale)
    point = np.zeros((design.inputs + 1, 1))
    for _ in range(_MOST_STEPS if len(iterate.weights) else 0):
        with np.errstate(all="ignore"):
            if not iterate.advance():
                break
        point = iterate.basis @ iterate.weights[:, None]
        if reason := tell(point) or "gradient" * iterate.is_done():
            return point, reason
    return point, ""
