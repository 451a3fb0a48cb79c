"""What "auto" means for a network with hidden layers.

Rates by fan-in, the zero last layer and β₂ follow RealMLP (Holzmüller, Grinsztajn and Steinwart,
2024). Nothing here depends on the number in `max_iter`, so that many short fits equal one long one.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fastml import training
from fastml.architecture import Architecture
from fastml.checks import Array
from fastml.estimators import recipes, validation
from fastml.losses import REGRESSION_LOSSES
from fastml.source import Source
from fastml.training import Callback, Epoch, Problem, State

_RATE = 0.12  # over the root of a layer's inputs, at the top of the schedule
_COMMON: dict[str, Any] = {"schedule": "linear", "beta_2": 0.95, "weight_decay": 0.1}
_EPOCHS, _LEAST_UPDATES = 20, 1500
_DROPOUT, _LEAST_WIDTH_FOR_DROPOUT = 0.3, 32

_TRIAL_ROWS, _TRIAL_UPDATES = range(50, 3000), 300
# Overfitting shows as a rise of the validation loss by this share of its lowest value, and by
# this share of the first epoch's loss: a loss near zero only jitters.
_RISE, _LEAST_RISE = 0.15, 0.01
_STRETCH = 2.5  # from the trial's best epoch to the length of a fit whose rate falls
_STRONG_DECAY, _CLEAN = 4.0, 0.1
_LEAST_SMOOTH_ROWS, _SMOOTHNESS_SAMPLE, _CLEARLY = 100, 5000, 0.8


def widths(outputs: int) -> tuple[int, ...]:
    return (128, 128) if outputs >= 8 else (64, 64)


def is_tuned(given: dict[str, Any], prepares: bool) -> bool:
    """Whether fastml picks the whole recipe. If not, "auto" means the textbook's values."""
    return prepares and given["solver"] == "adam" and "rate" not in given


def textbook(given: dict[str, Any]) -> dict[str, Any]:
    return {
        "rate": 1e-3 if given["solver"] == "adam" else 1e-2,
        "batch_size": 200,
        "epochs": 200,
        "tol": 1e-6 if given["solver"] == "lbfgs" else 0.0,
    }


def tuned_start(architecture: Architecture, seed: int) -> Array:
    theta = architecture.initial_theta(seed)
    weights, biases = architecture.split(theta)
    weights[-1][:] = biases[-1][:] = 0
    return theta


def tuned(given: dict[str, Any], problem: Problem, state: State) -> dict[str, Any]:
    rows, architecture = problem.data.rows, problem.architecture
    batch = min(given.get("batch_size", 32 if rows < _TRIAL_ROWS.stop else 64), rows)
    rate = _RATE if given.get("schedule", "linear") in recipes.DECAYING else _RATE / 4
    # Dropout suits noisy targets, and costs precision in exact ones and among many classes.
    dropout = _DROPOUT * (min(architecture.sizes[1:-1], default=0) >= _LEAST_WIDTH_FOR_DROPOUT)
    is_binary = problem.loss.name == "log_loss" and architecture.sizes[-1] == 1
    settings: dict[str, Any] = _COMMON | {
        "rates": _rates(architecture, rate),
        "batch_size": batch,
        "epochs": max(_EPOCHS, math.ceil(_LEAST_UPDATES / math.ceil(rows / batch))),
        "dropout": dropout * is_binary,
        "label_smoothing": _label_smoothing(problem),
    }
    is_open = "epochs" not in given and problem.validation is None and rows in _TRIAL_ROWS
    if is_open and (end := _trial_for_overfitting(settings | given, problem, state.seed)):
        has_risen = end.stop_reason == "callback"
        if has_risen:
            settings["epochs"] = min(settings["epochs"], math.ceil(_STRETCH * end.best_epoch))
            settings["dropout"] = dropout
        if has_risen or 2 * end.best_epoch <= len(end.losses):  # more fitting did not help
            settings |= {"rates": _halved(settings["rates"]), "weight_decay": _STRONG_DECAY}
    return settings


def _rates(architecture: Architecture, rate: float) -> tuple[float, ...]:
    return tuple(rate / math.sqrt(inputs) for inputs, _ in architecture.shapes)


def _halved(rates: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(rate / 2 for rate in rates)


def _label_smoothing(problem: Problem) -> float:
    """Less with more rows, and too little to matter beside the rarest class's share."""
    classes = validation.classes_of(problem)
    if classes is None:
        return 0.0
    counts = np.bincount(classes, minlength=2)
    balance = counts.min() / counts.mean()
    return float(min(0.1, 2 / math.sqrt(len(classes))) * balance)


def _trial(settings: dict[str, Any], problem: Problem, seed: int, tell: Callback | None) -> State:
    """A short fit, on a problem with validation rows."""
    recipe = training.Recipe(**settings)
    recipe = replace(recipe, max_updates=_TRIAL_UPDATES, patience=None, record_path=False)
    start = State(tuned_start(problem.architecture, seed), seed)
    return training.train(problem, recipe, start, tell)


def is_smooth(problem: Problem, plain: Source, n_jobs: Any) -> bool:
    """Whether a trial clearly does better on the `plain` source, which has no ramps.

    The answer depends on the data alone, so that models of one table share their preprocessing.
    """
    if problem.data.rows < _LEAST_SMOOTH_ROWS:
        return False
    ramped = validation.split(problem, 0.2, 0, _SMOOTHNESS_SAMPLE)
    if ramped.validation is None:
        return False
    losses, outputs = [], problem.architecture.sizes[-1]
    for source in (plain, ramped.data.source):
        sizes = (source.inputs, 64, 64, outputs)
        architecture = Architecture(sizes, ("silu", "silu"), problem.architecture.dtype)
        data, held = (replace(part, source=source) for part in (ramped.data, ramped.validation))
        settings = _COMMON | {"solver": "adam", "rates": _rates(architecture, _RATE)}
        settings |= {"batch_size": 32, "epochs": _TRIAL_UPDATES, "n_jobs": n_jobs}
        end = _trial(settings, Problem(architecture, problem.loss, data, held), 0, None)
        losses.append(min(end.validation_losses))
    return losses[0] < _CLEARLY * losses[1]


def _trial_for_overfitting(settings: dict[str, Any], problem: Problem, seed: int) -> State | None:
    """A short fit on four fifths of the rows, which stops once the others' loss has risen.

    A small table may be best fitted by a hundred updates or by thousands, depending on its noise.
    """
    trial = validation.split(problem, 0.2, seed)
    if trial.validation is None:
        return None
    fitted: list[float] = []
    held: list[float] = []

    def has_risen(epoch: Epoch) -> bool:
        fitted.append(epoch.loss)
        held.append(epoch.validation_loss or 0.0)
        return min(held[-3:]) - min(held) > max(_RISE * min(held), _LEAST_RISE * fitted[0])

    steady = {"rates": _halved(settings["rates"]), "schedule": "constant"}
    end = _trial(settings | steady, trial, seed, has_risen)
    # A quantity that is predicted this well has little noise to fit: its loss only jitters.
    is_clean = problem.loss.name in REGRESSION_LOSSES and min(held) < _CLEAN * fitted[0]
    return None if is_clean else end
