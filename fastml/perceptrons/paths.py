"""The weights along a walk, in bounded memory."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastml._ext import walk
from fastml.checks import Array
from fastml.path import PathRecorder, TrainingPath
from fastml.perceptrons.walking import Run

# A *point* is one vector: the weights, the intercept, then these two. A recorded path holds the
# walk's point at each of its updates, followed by the pocket's point if there is a pocket.
ROW, UPDATE = -2, -1


@dataclass(frozen=True, eq=False)
class WeightPath:
    """Weights in the order in which they arose: all of a short walk's, or evenly spaced ones."""

    updates: Array  # (points,): how many updates led to each
    coefs: Array  # (points, features), in the user's units
    intercepts: Array  # (points,)
    rows: Array  # (points,): the row whose correction gave these weights; -1 for none
    best: Array | None  # (points,): the point that is in the pocket by then


def point(weights: Array, row: int, update: int) -> Array:
    return np.concatenate([weights, [row, update]])


def current_point(run: Run, k: int) -> Array:
    return point(run.state.weights[k], run.state.counters[k, walk.LAST_ROW], run.updates(k))


def record_walk(run: Run, k: int, earlier: TrainingPath | None) -> TrainingPath:
    """Take walk k to its end, pausing wherever the path wants a point."""
    recorder, update = PathRecorder(earlier, current_point(run, k), run.updates(k)), -1
    while update < (update := run.updates(k)):
        recorder.offer(update, lambda: current_point(run, k))
        run.advance([k], recorder.due_in(update))
    return recorder.finish(update, current_point(run, k))


def unpack(
    path: TrainingPath, features: int, in_units: Callable[[Array], tuple[Array, Array]]
) -> WeightPath:
    """`in_units` turns (points, features + 1) weights into coefficients and intercepts."""
    pairs = path.thetas.reshape(len(path.thetas), -1, features + 3)
    points = pairs.reshape(-1, features + 3)
    updates, firsts = np.unique(points[:, UPDATE].astype(np.int64), return_index=True)
    points, best = points[firsts], None
    if pairs.shape[1] == 2:
        # Weights that entered the pocket between two recorded updates join the path.
        entries = np.unique(np.searchsorted(updates, pairs[:, 1, UPDATE]))
        best = entries[np.searchsorted(entries, np.arange(len(points)), side="right") - 1]
    return WeightPath(updates, *in_units(points[:, :ROW]), points[:, ROW].astype(np.int64), best)
