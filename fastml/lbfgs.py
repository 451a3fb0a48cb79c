"""SciPy's L-BFGS over the compiled gradient."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.optimize

from fastml.checks import Array
from fastml.errors import DivergenceError
from fastml.gradient import full_gradient, mean_loss
from fastml.path import PathRecorder
from fastml.training import Callback, Epoch, Problem, Recipe, State

Objective = Callable[[Array], tuple[float, Array]]


def minimise(
    objective: Objective,
    start: Array,
    limit: int,
    tol: float,
    after_step: Callable[[Array], object],
) -> tuple[Array, str]:
    """Returns the end point and why it stopped. `after_step` may return a reason of its own."""
    reason, ceiling = "", 0.0

    def guarded(x: Array) -> tuple[float, Array]:
        nonlocal ceiling
        value, gradient = objective(x)
        if math.isfinite(value) and np.isfinite(gradient).all():
            ceiling = ceiling or 10 * abs(value) + 1
            return value, gradient.astype(np.float64, copy=False)
        if not ceiling:
            raise DivergenceError(
                f"The loss is {value} at the start. Scale X and y, as preprocess='auto' does."
            )
        return ceiling, np.zeros_like(x)  # SciPy's line search gives up on infinity

    def callback(x: Array) -> None:
        nonlocal reason
        if reason := str(after_step(x) or ""):
            raise StopIteration

    options = {"maxiter": limit, "maxfun": 50 * limit, "gtol": tol, "ftol": 1e-15, "maxls": 50}
    result = scipy.optimize.minimize(
        guarded, start, jac=True, method="L-BFGS-B", callback=callback, options=options
    )
    return result.x, reason or ("max_iter" if result.status == 1 else "gradient")


class Progress:
    """Keeps the state record of a fit in which one iteration counts as an epoch and an update."""

    def __init__(
        self, problem: Problem, recipe: Recipe, start: State, callback: Callback | None
    ) -> None:
        self._problem, self._recipe, self._callback = problem, recipe, callback
        self._state = replace(
            start,
            losses=list(start.losses),
            validation_losses=list(start.validation_losses),
            best_theta=None,
            best_epoch=0,
            unfinished=(),
            unfinished_leads=False,
        )
        self._best_loss = math.inf
        self._recorder = (
            PathRecorder(start.path, start.theta, start.updates) if recipe.record_path else None
        )

    def step(self, theta: Array, loss: float) -> str:
        """Note an iteration; returns the reason to stop if there is one."""
        problem, recipe, state = self._problem, self._recipe, self._state
        theta = theta.astype(problem.architecture.dtype)
        state.updates += 1
        state.losses.append(loss)
        epoch, held_out = len(state.losses), None
        if self._recorder:
            self._recorder.offer(state.updates, theta.copy)
        if problem.validation:
            held_out = mean_loss(
                problem.architecture, theta, problem.loss, problem.validation, recipe.n_jobs
            )
            state.validation_losses.append(held_out)
            if held_out < self._best_loss:
                self._best_loss, state.best_theta, state.best_epoch = held_out, theta.copy(), epoch
        if self._callback and self._callback(Epoch(epoch, state.updates, loss, held_out, theta)):
            return "callback"
        is_stale = (
            problem.validation and recipe.patience and epoch - state.best_epoch >= recipe.patience
        )
        return "validation" if is_stale else ""

    def amend(self, loss: float) -> None:
        """Correct the last iteration's loss."""
        self._state.losses[-1] = loss

    def finish(self, theta: Array, reason: str) -> State:
        state = self._state
        if reason == "max_iter" and (self._recipe.max_updates or math.inf) <= self._recipe.epochs:
            reason = "max_updates"
        state.theta, state.stop_reason = theta.astype(self._problem.architecture.dtype), reason
        state.path = self._recorder.finish(state.updates, state.theta) if self._recorder else None
        return state


def train(problem: Problem, recipe: Recipe, start: State, callback: Callback | None) -> State:
    """As `training.train`, on the whole data at once."""
    architecture = problem.architecture
    architecture.check_memory("solver='lbfgs' with this network", copies=60)
    penalty = np.zeros(architecture.parameter_count)
    for weights in architecture.split(penalty)[0]:
        weights[:] = recipe.alpha
    progress = Progress(problem, recipe, start, callback)
    limit = min(recipe.epochs, recipe.max_updates or recipe.epochs)

    with full_gradient(architecture, problem.loss, problem.data, recipe.n_jobs, limit) as gradient:

        def objective(theta: Array) -> tuple[float, Array]:
            value, slope = gradient(theta)
            pull = penalty * theta
            return value + 0.5 * float(np.sum(pull * theta)), slope + pull

        theta, reason = minimise(
            objective,
            start.theta.astype(np.float64),
            limit,
            recipe.tol,
            lambda theta: progress.step(theta, gradient.reported_loss()),
        )
    return progress.finish(theta, reason)
