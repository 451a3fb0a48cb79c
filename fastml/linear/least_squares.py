"""Least squares: by the normal equations where they are safe, and by QR where they are not."""

import numpy as np
import scipy.linalg
import scipy.sparse.linalg
from scipy.linalg import lapack

from fastml import stages
from fastml.checks import Array
from fastml.gradient import full_gradient, mean_loss
from fastml.linear.design import FEW_COLUMNS, Design
from fastml.losses import Loss
from fastml.moments import FLOAT64

_SAFE = 1e-8  # eigenvalues this small, beside the largest, have lost half their digits
_LEAST_ERROR = 1e-3  # of the squares from which a Gram matrix gives it
_LOSS = Loss("squared_error")
_EPSILON = np.finfo(np.float64).eps


def least_squares(design: Design) -> tuple[Array, float]:
    """The coefficients, and their mean squared error in the user's units.

    Of equally good answers it gives the shortest on standardised columns, so units do not matter.
    """
    # The loss is a mean over the outputs, without a factor ½; the penalty has one.
    ridge, data = design.penalties * (design.outputs / 2), design.data
    found: tuple[Array, float | None] | None = None
    if data.source.is_sparse:
        found = _by_iteration(design, ridge), None
    elif design.has_gram and design.inputs < data.rows:
        found = _by_normal_equations(design, ridge)
    coefficients, error = found or (_by_factorisation(design, ridge), None)
    if error is None:
        error = mean_loss(design.architecture, coefficients.ravel(), _LOSS, data, design.n_jobs)
    return coefficients, error


def _by_normal_equations(design: Design, ridge: Array) -> tuple[Array, float | None] | None:
    """The error is None if only the rows can tell it."""
    inputs, means = design.inputs, design.means
    balance = (1 + ridge) ** -0.5  # a huge ridge on one column must not hide the others
    curvature = design.covariance()
    curvature.flat[:: inputs + 1] += ridge
    values, vectors, failure = lapack.dsyevd(curvature * balance * balance[:, None])
    vectors *= balance[:, None]
    if failure or values[0] <= _SAFE * values[-1]:
        is_safe = values > _SAFE * values[-1]
        if failure or not _are_constant(design, vectors[:, ~is_safe]):
            return None
        values, vectors = values[is_safe], vectors[:, is_safe]

    def solve(pull: Array) -> Array:
        weights = (vectors / values) @ (vectors.T @ (pull[:-1] - means[:, None] * pull[-1]))
        return np.concatenate([weights, pull[-1:] * design.has_intercept - means @ weights])

    coefficients = solve(design.gram[: inputs + 1, inputs + 1 :])
    lost = values[-1] / values[0] if len(values) else 1.0
    error = _error_from_gram(design, coefficients)
    # Where residuals are large, no method is more exact than the square of the condition.
    if lost < (10 if error is None else 1e3):
        return coefficients, error
    # Residuals taken from the rows themselves win back the digits that squaring lost.
    with full_gradient(design.architecture, _LOSS, design.data, design.n_jobs, 2) as gradient:
        for _ in range(1 if lost < 1e4 else 2):
            slope = gradient(coefficients.ravel())[1].reshape(coefficients.shape)
            slope *= design.outputs / 2
            slope[:-1] += ridge[:, None] * coefficients[:-1]
            coefficients -= solve(slope)
    return coefficients, error


def _error_from_gram(design: Design, coefficients: Array) -> float | None:
    """None if the residuals are so small that too many digits cancel."""
    mixtures = np.concatenate([coefficients, -np.eye(design.outputs)])
    with np.errstate(all="ignore"):
        errors = np.vecdot(mixtures.T, mixtures.T @ design.gram)
        sizes = design.gram.diagonal() @ (mixtures * mixtures)
    if not (errors > _LEAST_ERROR * sizes + 1e-200).all():
        return None
    scales = design.data.targets.scales.tolist()
    return sum(
        error * scale * scale for error, scale in zip(errors.tolist(), scales, strict=True)
    ) / len(scales)


def _are_constant(design: Design, directions: Array) -> bool:
    """Whether these mixtures of columns vanish to rounding, as a full set of flags does."""
    centre = design.means @ directions
    for rows, chunk in stages.encoded_chunks(design.data.source, FLOAT64):
        used = chunk if design.weights is None else chunk[design.weights[rows] > 0]
        if np.abs(used @ directions - centre).max(initial=0) > 1e-11:
            return False
    return True


def _by_factorisation(design: Design, ridge: Array) -> Array:
    """Reduce (1, inputs, targets) to a triangle a block at a time, then use the SVD."""
    first, width = int(design.has_intercept), design.has_intercept + design.inputs + design.outputs
    blocks: list[Array] = []
    roots = _root_weights(design)
    for rows, chunk in stages.encoded_chunks(design.data.source, FLOAT64):
        parts = [np.ones((len(chunk), first)), chunk, design.data.targets.values[rows]]
        blocks.append(np.hstack(parts) * roots[rows, None])
        if sum(map(len, blocks)) > 8 * width or rows.stop == len(roots):
            blocks = [np.asarray(np.linalg.qr(np.vstack(blocks), mode="r"))]
    (triangle,) = blocks
    left, right = np.hsplit(triangle[first:, first:], [design.inputs])
    weights = _ridge_solution(left, right, ridge)
    biases = np.zeros(design.outputs)
    if first:
        top = triangle[0]
        biases = (top[1 + design.inputs :] - top[1 : 1 + design.inputs] @ weights) / top[0]
    return np.vstack([weights, biases])


def _ridge_solution(left: Array, right: Array, ridge: Array) -> Array:
    if not len(left):
        return np.zeros((left.shape[1], right.shape[1]))
    if not ridge.any():
        return scipy.linalg.lstsq(left, right, cond=_EPSILON * max(left.shape))[0]
    if left.shape[1] <= max(2 * len(left), FEW_COLUMNS):  # the ridge as further rows
        balance = 1 / np.sqrt(1 + ridge)
        rows = np.vstack([left, np.diag(np.sqrt(ridge))]) * balance
        wanted = np.vstack([right, np.zeros((len(ridge), right.shape[1]))])
        return _ridge_solution(rows, wanted, 0 * ridge) * balance[:, None]
    roots = np.sqrt(np.maximum(ridge, _EPSILON**1.5))  # a smaller ridge is lost in rounding
    u, s, vt = scipy.linalg.svd(left / roots, full_matrices=False)
    return vt.T @ ((s / (s * s + 1))[:, None] * (u.T @ right)) / roots[:, None]


def _root_weights(design: Design) -> Array:
    weights = np.ones(design.data.rows) if design.weights is None else design.weights
    shares = weights / weights.max()
    return np.sqrt(shares / shares.sum())


def _by_iteration(design: Design, ridge: Array) -> Array:
    """LSMR (Fong and Saunders, 2011) on sparse rows, which are centred only implicitly."""
    matrix, roots = stages.encoded(design.data.source, FLOAT64), _root_weights(design)
    shares, ridge_roots = roots * roots * design.has_intercept, np.sqrt(ridge)
    means, (rows, inputs) = matrix.T @ shares, matrix.shape
    balance = 1 / np.sqrt(1 + ridge)

    def apply(u: Array) -> Array:
        w = u * balance
        return np.concatenate([roots * (matrix @ w - np.sum(means * w)), ridge_roots * w])

    def apply_transposed(r: Array) -> Array:
        top = roots * r[:rows]
        return balance * (matrix.T @ top - means * top.sum() + ridge_roots * r[rows:])

    shape = (rows + inputs, inputs)
    operator = scipy.sparse.linalg.LinearOperator(shape, apply, apply_transposed, dtype=FLOAT64)
    columns = []
    for target in design.data.targets.values.T.astype(np.float64):
        mean = np.sum(shares * target)
        wanted = np.concatenate([roots * (target - mean), np.zeros(inputs)])
        u = scipy.sparse.linalg.lsmr(
            operator, wanted, atol=1e-14, btol=1e-14, conlim=1e14, maxiter=10 * min(shape) + 100
        )[0]
        columns.append(np.append(u * balance, mean - np.sum(means * u * balance)))
    return np.column_stack(columns)
