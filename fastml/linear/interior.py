"""Absolute and quantile error by a primal-dual interior-point method, for small tables.

It is the Frisch-Newton method (Portnoy and Koenker, 1997) with Mehrotra's corrector. A residual is
`above - below`, both positive. Its dual, the pull of its row, lies strictly between two bounds.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from fastml.checks import Array
from fastml.kernels import interior as kernels
from fastml.kernels.interior import ABOVE, UPPER, UPPER_SLACK
from fastml.kernels.memory import aligned_zeros
from fastml.kernels.target import lane_count
from fastml.layout import round_up, row_step
from fastml.linear.design import Design
from fastml.losses import Loss
from fastml.moments import FLOAT64, inverse

_MOST_CELLS, _MOST_STEPS = 8e5, 60  # on more, L-BFGS needs fewer passes over the rows
_GAP = 1e-7  # of the loss, with wild residuals cut down
_ROUND = 1e-8  # eigenvalues this far apart have kept half their digits
_SIGNS = np.array([[1.0], [-1.0]])


def suits(design: Design) -> bool:
    rows, inputs = design.data.rows, design.inputs
    return design.outputs == 1 and rows > 4 * inputs + 30 and rows * (inputs + 20) <= _MOST_CELLS


def _whitening(rows: Array, ridge_roots: Array) -> Array:
    """Mixtures that make the columns orthonormal, less those that vanish to rounding."""
    values, vectors, _ = lapack.dsyevd(rows.T @ rows / len(rows) + np.diag(ridge_roots**2))
    if values[0] > _ROUND * values[-1]:
        return vectors / np.sqrt(values)
    triangle = np.linalg.qr(np.vstack([rows / len(rows) ** 0.5, np.diag(ridge_roots)]), mode="r")
    balance = inverse(np.abs(triangle).max(axis=0))
    _, sizes, directions = np.linalg.svd(triangle * balance)
    kept = sizes > 1e-13 * sizes[0]
    return balance[:, None] * directions[kept].T / sizes[kept]


class Iterate:
    """Minimises Σ bounds[0]·above + bounds[1]·below + ½ wᵀ·penalties·w over the weights w."""

    def __init__(self, rows: Array, y: Array, bounds: Array, penalties: Array) -> None:
        used, size = rows.shape
        count, step = round_up(used, lane_count(FLOAT64)), row_step(size, FLOAT64)
        self.weights, self._penalties = np.zeros(size), penalties if penalties.any() else None
        # Rows of zeros fill the last vector; any weights fit them.
        lines, padded = _zeros(kernels.LINES, count), _zeros(count, step)
        self.parts, self.slacks = lines[ABOVE : ABOVE + 2], lines[UPPER_SLACK : UPPER_SLACK + 2]
        self.bounds = lines[UPPER : UPPER + 2]
        padded[:used, :size], self.parts[:, :used] = rows, np.maximum(_SIGNS * y, 0)
        self.parts += np.abs(y).mean() or 1.0
        self.bounds[:, :used], self.bounds[:, used:] = bounds, bounds[:, :1]
        self.slacks[:] = self.bounds
        self._used, self._normal, self._wanted = used, _zeros(size, step)[:, :size], np.zeros(size)
        self._record = kernels.Point(
            count=count,
            size=size,
            step=step,
            rows=padded,
            columns=np.ascontiguousarray(padded[:, :size].T),
            weighed=_zeros(count, step),
            lines=lines,
            normal=self._normal,
            wanted=self._wanted,
            is_tied=self._penalties is not None,
            gap=float(np.vdot(self.parts, self.slacks)),
        )

    def advance(self) -> bool:
        """One step; False if the equations have become singular."""
        record, normal = self._record, self._normal
        pull: Array | float = 0.0
        kernels.predict[FLOAT64](record)
        if self._penalties is not None:
            normal, pull = normal + self._penalties, self._penalties @ self.weights
        root, failure = lapack.dpotrf(normal)
        if failure:
            return False
        kernels.correct[FLOAT64](record, lapack.dpotrs(root, self._wanted - pull)[0])
        d_weights = lapack.dpotrs(root, self._wanted - pull)[0]
        kernels.move[FLOAT64](record, d_weights)
        self.weights += record.primal * d_weights
        return math.isfinite(record.gap)

    def is_done(self) -> bool:
        gap = self._record.gap
        if gap > _GAP * np.vdot(self.parts, self.bounds):
            return False
        sizes, bounds = self.parts[:, : self._used].sum(axis=0), self.bounds[:, : self._used]
        typical = np.partition(sizes, len(sizes) // 2)[len(sizes) // 2]
        return bool(gap <= _GAP * np.minimum(sizes, 10 * typical) @ bounds.min(axis=0))


def _zeros(rows: int, columns: int) -> Array:
    return aligned_zeros(rows * columns, FLOAT64).reshape(rows, columns)


def minimise(design: Design, loss: Loss, tell: Callable[[Array, float], str]) -> tuple[Array, str]:
    """`tell` gets each point and its loss. The reason is "" if another method must go on."""
    source, shares = design.sample(design.data.rows)
    rows, roots = design.dense_rows(source), np.sqrt(np.append(design.penalties, 0))
    basis, point = _whitening(rows, roots), np.zeros((design.inputs + 1, 1))
    if not basis.size:
        return point, ""
    targets, ridge = design.data.targets, roots[:, None] * basis
    y = targets.values[design.used_rows, 0].astype(np.float64)
    slopes = (1.0, 1.0) if loss.name == "absolute_error" else (loss.quantile, 1 - loss.quantile)
    bounds = np.array(slopes)[:, None] * shares
    iterate = Iterate(rows @ basis, y, bounds, ridge.T @ ridge)
    for _ in range(_MOST_STEPS):
        with np.errstate(all="ignore"):
            if not iterate.advance():
                break
        point = basis @ iterate.weights[:, None]
        value = np.vdot(bounds, np.maximum(_SIGNS * (y - rows @ point[:, 0]), 0))
        if (
            reason := tell(point, float(value * targets.scales[0]))
            or "gradient" * iterate.is_done()
        ):
            return point, reason
    return point, ""
