"""Choose the solver by the loss and the size. L-BFGS in whitened coordinates takes any problem."""

from dataclasses import replace

import numpy as np
import scipy.linalg

from fastml import lbfgs
from fastml.checks import Array
from fastml.gradient import FullGradient, full_gradient
from fastml.kernels.prediction import SCORE
from fastml.linear import interior, newton
from fastml.linear.design import FEW_COLUMNS, Design
from fastml.linear.least_squares import least_squares
from fastml.losses import REGRESSION_LOSSES, Loss
from fastml.training import Callback, Problem, Recipe, State

_EASINGS = 14  # the most rounds in which a corner is sharpened tenfold
_FAR = 1e-6  # a start was far out if no more than this share of its loss is left
_SHARP = 1e-3  # of the typical residual: a corner this sharp costs about its square


def solve(problem: Problem, recipe: Recipe, start: State, callback: Callback | None) -> State:
    """As `training.train`, for a network without hidden layers; works in float64."""
    design, loss = Design(problem, recipe), problem.loss
    progress = lbfgs.Progress(problem, recipe, start, callback)
    if loss.name == "squared_error" and recipe.solver == "auto":
        coefficients, error = least_squares(design)
        progress.step(theta := design.theta(coefficients), error)
        return progress.finish(theta, "gradient")
    _check_size(problem.data.targets.values)
    steps, coefficients = _Steps(design, recipe, progress), design.coefficients(start.theta)
    reason = ""
    if recipe.solver == "auto" and loss.has_corner and interior.suits(design):
        coefficients, reason = interior.minimise(design, loss, steps.note)
    if not reason:
        with full_gradient(design.architecture, loss, design.data, recipe.n_jobs, 20) as gradient:
            coefficients, reason = _Search(design, loss, recipe, gradient, steps).run(coefficients)
    return progress.finish(design.theta(coefficients), reason)


def _check_size(targets: Array) -> None:
    """The search works with the targets' squares."""
    size = float(np.abs(targets).max())
    if size and not 1e-120 < size < 1e120:
        raise ValueError(f"The largest value of y is {size:.3g} in size: rescale y.")


class _Steps:
    """Counts the iterations of all methods together."""

    def __init__(self, design: Design, recipe: Recipe, progress: lbfgs.Progress) -> None:
        self.design, self.progress, self.taken = design, progress, 0
        self.limit = min(recipe.epochs, recipe.max_updates or recipe.epochs)

    def note(self, coefficients: Array, loss: float) -> str:
        """Returns the reason to stop, if there is one."""
        self.taken += 1
        reason = self.progress.step(self.design.theta(coefficients), loss)
        return reason or ("max_iter" if self.taken >= self.limit else "")


class _Search:
    """The methods that follow the gradient."""

    def __init__(
        self, design: Design, loss: Loss, recipe: Recipe, gradient: FullGradient, steps: _Steps
    ) -> None:
        self.design, self.loss, self.recipe = design, loss, recipe
        self.gradient, self.steps = gradient, steps

    def run(self, coefficients: Array) -> tuple[Array, str]:
        design, gradient, reason = self.design, self.gradient, ""
        if self.recipe.solver == "auto" and self.loss.name == "log_loss" and newton.suits(design):
            coefficients, reason = newton.minimise(
                design,
                gradient.crew,
                self._penalised,
                coefficients,
                self.recipe.tol,
                self._note_step,
            )
        if self.loss.has_corner:
            coefficients, reason = self.sharpen(coefficients)
            gradient.use(self.loss)
        elif not reason:
            coefficients, reason = self.settle(coefficients)
        if self.loss.has_corner or not self.steps.taken:  # end the curve on the true loss
            gradient(coefficients.ravel())
            if self.steps.taken:
                self.steps.progress.amend(gradient.reported_loss())
            else:
                self._note_step(coefficients)
        return coefficients, reason

    def _penalised(self, coefficients: Array) -> tuple[float, Array]:
        value, slope = self.gradient(coefficients.ravel())
        slope = slope.reshape(coefficients.shape)
        pull = self.design.penalties[:, None] * coefficients[:-1]
        slope[:-1] += pull
        slope[-1] *= self.design.has_intercept
        return value + 0.5 * float(np.vdot(pull, coefficients[:-1])), slope

    def _note_step(self, coefficients: Array) -> str:
        """The gradient was last taken there."""
        return self.steps.note(coefficients, self.gradient.reported_loss())

    def _curvature_and_size(self, coefficients: Array) -> tuple[float, float]:
        """Guesses at the loss's second derivative by a score, and at the size of the loss."""
        design, loss = self.design, self.loss
        if loss.name not in REGRESSION_LOSSES:
            return 0.2 / design.outputs, 1.0
        values = np.abs(design.data.targets.values)
        if loss.name == "poisson":
            mean = float(np.average(values.mean(axis=1), weights=design.weights)) or 1.0
            return mean, mean
        spread = self._typical_residual(coefficients) or 1.0
        share = min(1.0, loss.huber_delta / design.data.targets.scales.max() / spread)
        curvature = share if loss.name == "huber" else 2.0
        return curvature, curvature * spread**2

    def descend(self, start: Array, curvature: float, size: float) -> tuple[Array, str]:
        """L-BFGS on u, where coefficients = start + basis·u makes the problem nearly round."""
        basis = _Basis(self.design, curvature / size, self.design.penalties / size)

        def at(u: Array) -> Array:
            return start + basis.apply(u.reshape(start.shape))

        def objective(u: Array) -> tuple[float, Array]:
            value, slope = self._penalised(at(u))
            return value / size, basis.apply_transposed(slope).ravel() / size

        left = self.steps.limit - self.steps.taken
        if left < 1:
            return start, "max_iter"
        u, reason = lbfgs.minimise(
            objective, np.zeros(start.size), left, self.recipe.tol, lambda u: self._note_step(at(u))
        )
        return at(u), reason

    def settle(self, coefficients: Array) -> tuple[Array, str]:
        """A smooth loss. `tol` is relative to the start, so one far out needs a second round."""
        curvature, size = self._curvature_and_size(coefficients)
        coefficients, reason = self.descend(coefficients, curvature, size)
        if reason == "gradient" and self.loss.name == "squared_error":
            curvature, left = self._curvature_and_size(coefficients)
            if left < _FAR * size:
                return self.descend(coefficients, curvature, left)
        return coefficients, reason

    def sharpen(self, coefficients: Array) -> tuple[Array, str]:
        """A loss with a corner: solve with the corner rounded, less and less."""
        size = spread = self._typical_residual(coefficients)
        rounding, reason = spread, "gradient"
        for _ in range(_EASINGS):
            if not size or reason != "gradient":
                break
            self.gradient.use(replace(self.loss, rounding=rounding))
            coefficients, reason = self.descend(coefficients, 0.5 / max(spread, rounding), size)
            spread = self._typical_residual(coefficients)
            # Where most rows are fitted exactly, the penalty is what is left to get right.
            penalty = 0.5 * float(np.sum(self.design.penalties[:, None] * coefficients[:-1] ** 2))
            size = max(spread, penalty / 10)
            if rounding <= _SHARP * size:
                break
            rounding = min(rounding / 10, size)
        return coefficients, reason

    def _typical_residual(self, coefficients: Array) -> float:
        """The median size of the residuals, or their mean if most are zero."""
        design = self.design
        sizes = design.predictor(design.data.source, SCORE)(coefficients)
        sizes = np.abs(sizes - design.data.targets.values).mean(axis=1)
        median = np.quantile(sizes, 0.5, method="inverted_cdf", weights=design.weights)
        return float(median or np.average(sizes, weights=design.weights))


class _Basis:
    """The inverse root of (curvature · the columns' covariance + penalties), or of its diagonal."""

    def __init__(self, design: Design, curvature: float, penalties: Array) -> None:
        self.intercept = design.has_intercept / np.sqrt(curvature)
        self.means, self.root = np.zeros(design.inputs), None
        if design.data.source.is_sparse:
            self.means = design.means
        self.diagonal = 1 / np.sqrt(curvature + penalties)[:, None]
        is_small = design.inputs <= FEW_COLUMNS and penalties.any()
        if design.has_gram and (is_small or 2 * design.inputs < design.data.rows):
            hessian = curvature * design.covariance() + np.diag(penalties)
            hessian *= self.diagonal * self.diagonal.T
            # Above rounding errors, which grow with the means that were taken out.
            floor = design.inputs * (1e-11 + 1e-14 * design.means**2)
            hessian[np.diag_indices_from(hessian)] += floor
            upper = scipy.linalg.cholesky(hessian, check_finite=False)
            self.root, self.means = scipy.linalg.lapack.dtrtri(upper)[0], design.means

    def apply(self, u: Array) -> Array:
        weights = self.diagonal * (u[:-1] if self.root is None else self.root @ u[:-1])
        return np.vstack([weights, self.intercept * u[-1] - np.einsum("i,ij", self.means, weights)])

    def apply_transposed(self, slope: Array) -> Array:
        weights = self.diagonal * (slope[:-1] - np.outer(self.means, slope[-1]))
        weights = weights if self.root is None else self.root.T @ weights
        return np.vstack([weights, self.intercept * slope[-1]])
