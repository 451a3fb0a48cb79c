"""The one trainer: epochs of gradient descent from a state record, to a new state record."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fastml import threads
from fastml.architecture import Architecture
from fastml.checks import Array
from fastml.errors import DivergenceError
from fastml.kernels import optimisers
from fastml.kernels.memory import aligned_zeros
from fastml.losses import Loss
from fastml.path import PathRecorder, TrainingPath
from fastml.routes import count_threads
from fastml.sweep import Dataset, Learning, Sweep

# A fit has diverged if it ends, or ever was, this many times worse than both its start and θ = 0.
_FINAL_LIMIT, _PEAK_LIMIT = 1e2, 1e8


@dataclass(frozen=True)
class Recipe:
    """Checked settings, with nothing left to choose."""

    solver: str  # "sgd" or "adam"
    rates: tuple[float, ...]  # one a layer
    batch_size: int
    epochs: int
    max_updates: int | None = None
    shuffle: bool = True
    schedule: str = "constant"
    power_t: float = 0.5
    momentum: float = 0.0
    nesterov: bool = False
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    alpha: float = 0.0
    weight_decay: float = 0.0
    dropout: float = 0.0
    label_smoothing: float = 0.0
    moves_biases: bool = True
    tol: float = 0.0
    patience: int | None = None
    record_path: bool = False
    n_jobs: Any = None


@dataclass
class State:
    """All that a fit needs in order to go on exactly. Vectors are in θ's own order."""

    theta: Array
    seed: int
    first_moments: Array | None = None
    second_moments: Array | None = None
    optimiser: int = optimisers.RECORD  # whose moments they are
    moments_start: int = 0  # the update at which that optimiser took over
    updates: int = 0
    losses: list[float] = field(default_factory=list)  # one an epoch
    validation_losses: list[float] = field(default_factory=list)
    best_theta: Array | None = None  # by validation loss
    best_epoch: int = 0  # counted from 1
    # If `max_updates` cut the last epoch short: rows, batch size, position, loss and weight sums.
    unfinished: tuple[float, ...] = ()
    # Whether θ there beats `best_theta`. It may not replace it: a longer fit never sees that θ.
    unfinished_leads: bool = False
    # The sample weights so far: a stream's chunks are weighed against each other.
    rows_seen: int = 0
    mean_weight: float = 0.0
    stop_reason: str = ""
    path: TrainingPath | None = None

    @property
    def result(self) -> Array:
        return self.theta if self.best_theta is None or self.unfinished_leads else self.best_theta

    @property
    def result_epoch(self) -> int:
        return len(self.losses) if self.result is self.theta else self.best_epoch


class Epoch(NamedTuple):
    """What a callback is told after each epoch. Losses are in the user's units."""

    number: int
    updates: int
    loss: float
    validation_loss: float | None
    theta: Array


Callback = Callable[[Epoch], object]


@dataclass(frozen=True)
class Problem:
    architecture: Architecture
    loss: Loss
    data: Dataset
    validation: Dataset | None = None
    is_in_time_order: bool = False  # so rows that are held out must be the last


def epoch_key(seed: int, epoch: int) -> int:
    """The key of an epoch's order. Epoch -1 stands for dropout."""
    return (seed + (epoch + 2) * 0xD1342543DE82EF95) % 2**63


def train(problem: Problem, recipe: Recipe, start: State, callback: Callback | None) -> State:
    """Returns the new state; `start` is left as it is."""
    architecture, data = problem.architecture, problem.data
    batch = min(recipe.batch_size, data.rows)
    rows = min(recipe.epochs * data.rows, (recipe.max_updates or math.inf) * batch)
    parts = count_threads(architecture, data.source, batch, rows, recipe.n_jobs)
    with threads.Crew(parts, architecture.dtype) as crew:
        return _Fit(problem, recipe, start, crew).run(callback)


def _optimiser_for(recipe: Recipe, updates: int, planned: int) -> optimisers.Optimiser:
    kind = optimisers.NESTEROV if recipe.nesterov else optimisers.MOMENTUM
    if recipe.solver == "adam":
        kind = optimisers.ADAM
    elif not recipe.momentum:
        kind = optimisers.DESCENT
    return optimisers.Optimiser(
        kind=kind,
        beta_1=recipe.beta_1 if kind == optimisers.ADAM else recipe.momentum,
        beta_2=recipe.beta_2,
        epsilon=recipe.epsilon,
        alpha=recipe.alpha,
        weight_decay=recipe.weight_decay,
        schedule=optimisers.SCHEDULES.index(recipe.schedule),
        power=recipe.power_t,
        schedule_start=updates,
        schedule_length=planned,
        updates=updates,
    )


class _Fit:
    """One call of `train`."""

    def __init__(self, problem: Problem, recipe: Recipe, start: State, crew: threads.Crew) -> None:
        self.problem, self.recipe, self.start, self.crew = problem, recipe, start, crew
        self.state = state = replace(
            start, losses=list(start.losses), validation_losses=list(start.validation_losses)
        )
        data, self.batch = problem.data, min(recipe.batch_size, problem.data.rows)
        state.rows_seen += data.rows
        state.mean_weight += (data.mean_weight - state.mean_weight) * (data.rows / state.rows_seen)

        planned = min(recipe.epochs * -(-data.rows // self.batch), recipe.max_updates or 2**62)
        self.last_update = state.updates + planned
        self.optimiser = _optimiser_for(recipe, state.updates, planned)
        learning = Learning(
            self.optimiser,
            recipe.rates,
            recipe.dropout,
            recipe.label_smoothing,
            state.mean_weight,
            recipe.moves_biases,
        )
        self.sweep = Sweep(problem.architecture, problem.loss, data, crew, self.batch, learning)
        self.sweep.order.shuffled = recipe.shuffle and self.batch < data.rows
        self.sweep.job.dropout_key = epoch_key(state.seed, -1)
        self.moments = self._load_moments()
        self.recorder = (
            PathRecorder(state.path, state.theta, state.updates) if recipe.record_path else None
        )
        self._prepare_validation()
        self.sweep.load(state.theta)

    def _load_moments(self) -> dict[str, Array]:
        layout, kind = self.sweep.layout, self.optimiser.kind
        count = {optimisers.ADAM: 2, optimisers.DESCENT: 0}.get(kind, 1)
        if self.state.optimiser != kind:
            self.state.moments_start = self.state.updates
        self.optimiser.moments_start = self.state.moments_start
        moments = {}
        for name in ("first_moments", "second_moments")[:count]:
            moments[name] = aligned_zeros(layout.parameter_size, layout.dtype)
            if self.state.optimiser == kind:
                layout.pad(getattr(self.state, name), out=moments[name])
            self.optimiser.point(name, moments[name])
        return moments

    def _prepare_validation(self) -> None:
        problem, state = self.problem, self.state
        self.judge, self.best_loss = None, math.inf
        state.unfinished_leads = False
        if problem.validation is None:
            state.best_theta, state.best_epoch = None, 0
            return
        self.judge = Sweep(problem.architecture, problem.loss, problem.validation, self.crew)
        if state.best_theta is not None:  # measured anew: the rows may be others by now
            self.best_loss = self.judge.measure(state.best_theta)

    def run(self, callback: Callback | None) -> State:
        state, sweep = self.state, self.sweep
        first_loss, peak = sweep.probe(), 0.0
        self._resume()
        state.stop_reason = "max_iter"
        for _ in range(self.recipe.epochs):
            self._run_epoch()
            mean_loss = sweep.mean_loss
            if not math.isfinite(mean_loss):
                raise self._diverged(f"the loss became {mean_loss}")
            peak = max(peak, mean_loss)
            state.losses.append(sweep.reported(mean_loss))
            if reason := self._review(callback):
                state.stop_reason = reason
                break
            sweep.rewind()
        self._unload()
        if not (max(sweep.probe(), mean_loss) <= 10 * first_loss and peak <= 1e4 * first_loss):
            self._check_divergence(peak)
        return state

    def _resume(self) -> None:
        """Take up an epoch that `max_updates` cut short, if the batches are the same."""
        state, job = self.state, self.sweep.job
        if state.unfinished[:2] == (self.problem.data.rows, self.batch):
            position, job.loss_sum, job.weight_sum = state.unfinished[2:]
            job.position = min(max(0, int(position)), self.problem.data.rows - 1)
            del state.losses[-1:], state.validation_losses[-1:]

    def _run_epoch(self) -> None:
        sweep, job, optimiser, batch = self.sweep, self.sweep.job, self.optimiser, self.batch
        rows = sweep.order.count
        sweep.order.key = epoch_key(self.state.seed, len(self.state.losses))
        end = min(rows, job.position + (self.last_update - optimiser.updates) * batch)
        while self.recorder and job.position < end:
            sweep.run(end, min(end, job.position + self.recorder.due_in(optimiser.updates) * batch))
            self.recorder.offer(optimiser.updates, sweep.unload)
        sweep.run(end)
        self.state.unfinished = (
            () if end == rows else (rows, batch, end, job.loss_sum, job.weight_sum)
        )

    def _review(self, callback: Callback | None) -> str:
        """After an epoch: validate, and return the reason to stop if there is one."""
        state, recipe, epoch = self.state, self.recipe, len(self.state.losses)
        validation_loss = None
        if self.judge:
            mean_loss = self.judge.measure(theta := self.sweep.unload())
            validation_loss = self.judge.reported(mean_loss)
            state.validation_losses.append(validation_loss)
            if mean_loss < self.best_loss and state.unfinished:
                state.unfinished_leads = True
            elif mean_loss < self.best_loss:
                state.best_theta, self.best_loss, state.best_epoch = theta, mean_loss, epoch
        updates = self.optimiser.updates
        if callback and callback(
            Epoch(epoch, updates, state.losses[-1], validation_loss, self.sweep.unload())
        ):
            return "callback"
        # A stochastic gradient says little until the epoch has seen every row.
        if self.sweep.job.steepest <= recipe.tol and not state.unfinished:
            return "gradient"
        waited = 0 if state.unfinished else epoch - state.best_epoch
        if self.judge and recipe.patience and waited >= recipe.patience:
            return "validation"
        return "max_updates" if recipe.max_updates == updates - self.start.updates else ""

    def _unload(self) -> None:
        state, unpad = self.state, self.sweep.layout.unpad
        state.theta, state.updates = self.sweep.unload(), self.optimiser.updates
        if not np.isfinite(state.theta).all():
            raise self._diverged("the weights overflowed")
        state.optimiser, state.first_moments, state.second_moments = self.optimiser.kind, None, None
        for name, moments in self.moments.items():
            if not np.isfinite(moments).all():  # Adam would stand still, without a word
                raise self._diverged(f"the gradient's square overflowed {moments.dtype}")
            setattr(state, name, unpad(moments))
        state.path = self.recorder.finish(state.updates, state.theta) if self.recorder else None

    def _check_divergence(self, peak: float) -> None:
        """A few rows raised a doubt; all rows decide."""
        problem = self.problem
        judge = Sweep(problem.architecture, problem.loss, problem.data, self.crew)
        thetas = (self.state.theta, self.start.theta, np.zeros_like(self.state.theta))
        losses = [judge.measure(theta) for theta in thetas]
        final, bar = losses[0], max(losses[1:])
        if not (final <= _FINAL_LIMIT * bar and peak <= _PEAK_LIMIT * bar):
            first, worst = judge.reported(losses[1]), judge.reported(max(final, peak))
            raise self._diverged(f"the loss grew from {first:.3g} to {worst:.3g}")

    def _diverged(self, what: str) -> DivergenceError:
        is_scaled = self.problem.data.source.encoding.allows_nan
        return DivergenceError(
            f"Training diverged: {what} by update {self.optimiser.updates:,}. "
            f"Lower learning_rate_init (now {max(self.recipe.rates):.3g})"
            + ("." if is_scaled else ", or scale X and y, as preprocess='auto' does.")
        )
