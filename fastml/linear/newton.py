"""Cross-entropy by Newton's method, on the Hessian of a sample of the rows.

Gradients come from all rows, so the optimum is exact. Between fresh Hessians, the two-loop
recursion of L-BFGS (Nocedal, 1980) corrects the last one.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from fastml.checks import Array
from fastml.kernels.prediction import CHANCE, SOFTMAX
from fastml.linear.design import Design
from fastml.linear.gram import Gram
from fastml.source import Source
from fastml.threads import Crew

_FEW_PARAMETERS, _MOST_PARAMETERS, _MOST_STEPS = 150, 700, 100
_SAMPLE_WORK, _ROWS_A_PARAMETER, _MOST_ROWS = 6e7, 5, 8192
_STALE_GAIN = 0.6  # a Hessian lasts until the loss is this share, or for its `_lifetime`
_CHEAP_WORK = 3e5  # such a Hessian takes less time than the Python of a step
_FLOOR = 1e-11  # added to the curvature, to keep it above its rounding errors

Objective = Callable[[Array], tuple[float, Array]]


def suits(design: Design) -> bool:
    """A Hessian may cost some ten gradients. Without a penalty there may be no one optimum."""
    if design.data.source.is_sparse and np.abs(design.means).max() > 100:
        return False  # columns so far from zero need centring
    most = min(max((20 * design.data.rows) ** 0.5, _FEW_PARAMETERS), _MOST_PARAMETERS)
    return bool((design.inputs + 1) * design.outputs <= most and design.penalties.any())


def _lifetime(rows: int, size: int) -> int:
    """In steps: the dearer a Hessian, the more."""
    return 1 if rows * size**2 < _CHEAP_WORK else 5 if size <= _FEW_PARAMETERS else 10


class _Curvature:
    """Vectors are (inputs + 1, outputs) coefficients.

    Products run on fastml's kernels: BLAS would leave its threads spinning on the team's cores.
    """

    def __init__(self, design: Design, crew: Crew) -> None:
        self.design, self.crew, size = design, crew, (design.inputs + 1) * design.outputs
        most = int(min(max(_SAMPLE_WORK / size**2, _ROWS_A_PARAMETER * size), _MOST_ROWS))
        self.source, self.shares = design.sample(most)
        self.predict = design.predictor(self.source, CHANCE if design.outputs == 1 else SOFTMAX)
        self.gram = Gram(self.source, crew)
        self.lifetime = _lifetime(len(self.shares), size)
        self.penalties = np.append(design.penalties, 0)
        self.unseen = np.zeros(design.inputs + 1)
        if len(self.shares) < len(design.used_rows):  # it may miss the rows where a column is large
            scaled, seen = design.scaled_inputs, self.gram(self.shares).diagonal()
            self.unseen[:scaled] = np.maximum(0.9 - seen[:scaled], 0)
            self.unseen += 1 / most

    def _of_softmax(self, chances: Array) -> Array:
        """Each row adds (diag(p) - ppᵀ) ⊗ aaᵀ, whose blocks sum to zero over the classes."""
        mixed = chances[:, :, None] * self.design.dense_rows(self.source)[:, None]
        gram = Gram(Source(mixed.reshape(len(mixed), -1)), self.crew)
        hessian = -gram(self.shares)[:-1, :-1]
        blocks, own = hessian.reshape(2 * mixed.shape[1:]), np.arange(self.design.outputs)
        blocks[own, :, own] -= blocks.sum(axis=2)
        return hessian

    def refresh(self, coefficients: Array) -> None:
        design, is_binary = self.design, self.design.outputs == 1
        chances = self.predict(coefficients)
        spreads = self.shares * (chances * (1 - chances)).T  # (outputs, rows)
        hessian = self.gram(spreads[0]) if is_binary else self._of_softmax(chances)
        if not design.has_intercept:
            intercepts = slice(design.inputs, None, len(coefficients))
            hessian[intercepts] = hessian[:, intercepts] = 0
        extra = spreads.sum(axis=1, keepdims=True) * self.unseen + self.penalties
        hessian.flat[:: len(hessian) + 1] += extra.ravel() + _FLOOR * (1 + hessian.max())
        self.root, self.failure = lapack.dpotrf(hessian, clean=False)

    def solve(self, slope: Array) -> Array:
        step = lapack.dpotrs(self.root, slope.T.ravel())[0].reshape(slope.T.shape).T
        return _centred(step)


def _centred(coefficients: Array) -> Array:
    """Adding the same to every class's score changes no chance, and only raises the penalty."""
    if coefficients.shape[1] == 1:
        return coefficients
    return coefficients - coefficients.mean(axis=1, keepdims=True)


def _direction(curvature: _Curvature, slope: Array, pairs: list[tuple[Array, Array]]) -> Array:
    """`pairs` are the steps since the last Hessian, each with its change of the slope.

    Both are divided by the root of their product.
    """
    amounts: list[float] = []
    for step, change in reversed(pairs):
        amounts.append(float(np.vdot(step, slope)))
        slope = slope - amounts[-1] * change
    direction = curvature.solve(slope)
    for step, change in pairs:
        direction += (amounts.pop() - np.vdot(change, direction)) * step
    return -direction


def minimise(
    design: Design,
    crew: Crew,
    objective: Objective,
    start: Array,
    tol: float,
    tell: Callable[[Array], str],
) -> tuple[Array, str]:
    """Returns the end point and why it stopped, or "" if another method must go on from there."""
    curvature, point = _Curvature(design, crew), _centred(start)
    value, slope = objective(point)
    pairs: list[tuple[Array, Array]] = []
    stale_below = np.inf
    for _ in range(_MOST_STEPS):
        if value < stale_below or len(pairs) >= curvature.lifetime:
            curvature.refresh(point)
            pairs, stale_below = [], _STALE_GAIN * value
            if curvature.failure:
                break
        step = _direction(curvature, slope, pairs)
        gain = -float(np.vdot(slope, step))
        if 0 <= gain <= tol**2 * point.size:
            return point, "gradient"
        for _ in range(12):
            new_value, new_slope = objective(point + step)
            # Near the end the values differ only by rounding, and the slopes must decide.
            if new_value <= value * (1 + 1e-14) + 1e-4 * np.vdot(slope, step):
                break
            step /= 3
        else:
            break
        if (product := float(np.vdot(step, change := new_slope - slope))) > 0:
            pairs.append((step / product**0.5, change / product**0.5))
        point, value, slope = point + step, new_value, new_slope
        if reason := tell(point):
            return point, reason
    return point, ""
