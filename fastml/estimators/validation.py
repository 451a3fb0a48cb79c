"""Hold some rows out of training."""

from dataclasses import replace

import numpy as np

from fastml.checks import Array
from fastml.training import Problem


def classes_of(problem: Problem) -> Array | None:
    """The class of every row of the source, if each has exactly one."""
    if problem.loss.name != "log_loss":
        return None
    return problem.data.targets.values.ravel().astype(np.intp)


def split(problem: Problem, fraction: float, seed: int, most: int | None = None) -> Problem:
    """With validation rows, if any can be spared: every class keeps a row for training.

    Of more than `most` rows, a sample is used.
    """
    data, classes = problem.data, classes_of(problem)
    weights = data.targets.weights
    rows = np.arange(data.rows) if weights is None else np.flatnonzero(weights)
    rows = np.random.default_rng(seed).choice(rows, min(most or len(rows), len(rows)), False)
    is_spare = np.arange(len(rows)) > 0
    if classes is not None:
        rows = rows[np.argsort(classes[rows], kind="stable")]
        is_spare[1:] = classes[rows[1:]] == classes[rows[:-1]]
    spare = rows[is_spare]
    if not len(spare):
        return problem
    count = min(len(spare), max(1, round(fraction * len(rows))))
    held = np.sort(spare[np.arange(count) * len(spare) // count])  # evenly, so stratified
    held = np.sort(rows)[-count:] if problem.is_in_time_order else held
    kept = np.setdiff1d(rows, held) if most else np.delete(np.arange(data.rows), held)
    return replace(problem, data=replace(data, subset=kept), validation=replace(data, subset=held))
