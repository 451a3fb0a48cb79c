"""The path of θ during a fit, in bounded memory."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastml.checks import Array

MAX_POINTS, MAX_BYTES, _LEAST_POINTS = 1024, 1 << 26, 8


@dataclass(frozen=True, eq=False)
class TrainingPath:
    """θ at evenly spaced updates, and at the first and the last."""

    updates: Array  # (points,)
    thetas: Array  # (points, parameters)


class PathRecorder:
    """Keeps every `stride`-th θ, and doubles the stride whenever it is full."""

    def __init__(self, earlier: TrainingPath | None, theta: Array, update: int) -> None:
        self._room = max(_LEAST_POINTS, min(MAX_POINTS, MAX_BYTES // theta.nbytes))
        self._points = {update: theta.copy()}
        if earlier and earlier.thetas.shape[1:] == theta.shape:
            self._points = dict(zip(earlier.updates.tolist(), earlier.thetas, strict=True))
        self._first, *later = self._points
        self._stride = later[0] - self._first if len(later) > 1 else 1

    def due_in(self, update: int) -> int:
        """The updates until the next point is wanted."""
        return self._stride - (update - self._first) % self._stride

    def offer(self, update: int, theta: Callable[[], Array]) -> None:
        if self._is_due(update):
            self._points[update] = theta()
        while len(self._points) >= self._room:
            self._stride *= 2
            self._points = {at: point for at, point in self._points.items() if self._is_due(at)}

    def _is_due(self, update: int) -> bool:
        return (update - self._first) % self._stride == 0

    def finish(self, update: int, theta: Array) -> TrainingPath:
        points = self._points | {update: theta}
        return TrainingPath(np.array(list(points)), np.stack(list(points.values())))
