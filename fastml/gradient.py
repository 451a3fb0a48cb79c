"""The loss and its gradient on all rows, as a function of θ."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastml import threads
from fastml.architecture import Architecture
from fastml.checks import Array
from fastml.kernels.memory import aligned_zeros
from fastml.kernels.optimisers import RECORD, Optimiser
from fastml.losses import Loss
from fastml.routes import count_threads
from fastml.sweep import Dataset, Learning, Sweep


class FullGradient:
    """Calls return the mean loss on the scaled targets, and its gradient. No penalty is added."""

    def __init__(
        self, architecture: Architecture, loss: Loss, data: Dataset, crew: threads.Crew
    ) -> None:
        self.crew, optimiser = crew, Optimiser(kind=RECORD)
        learning = Learning(optimiser, (0.0,) * len(architecture.shapes))
        self._sweep = Sweep(architecture, loss, data, crew, learning=learning)
        self._gradient = aligned_zeros(self._sweep.layout.parameter_size, architecture.dtype)
        optimiser.point("first_moments", self._gradient)
        self._scales = data.targets.scales
        self._measure = None
        self._gain = self._sweep.loss.gain
        if len(set(self._scales.tolist())) > 1:  # the user's units weigh the outputs otherwise
            self._measure = Sweep(architecture, loss, data, crew)
            self.use(loss)

    def use(self, loss: Loss) -> None:
        record, _ = loss.record(self._sweep.layout.dtype, self._scales)
        record.point("units", np.ones(len(self._scales)))
        self._sweep.job.point("loss", record)

    def __call__(self, theta: Array) -> tuple[float, Array]:
        value = self._sweep.measure(theta) * self._gain
        return value, self._sweep.layout.unpad(self._gradient)

    def reported_loss(self) -> float:
        """The last call's loss in the user's units."""
        sweep, other = self._sweep, self._measure
        return sweep.reported(other.measure(sweep.unload()) if other else sweep.mean_loss)


@contextlib.contextmanager
def full_gradient(
    architecture: Architecture, loss: Loss, data: Dataset, n_jobs: Any, calls: int = 1
) -> Iterator[FullGradient]:
    """With as many threads as about `calls` calls pay for."""
    parts = count_threads(architecture, data.source, data.rows, calls * data.rows, n_jobs)
    with threads.Crew(parts, architecture.dtype) as crew:
        yield FullGradient(architecture, loss, data, crew)


def mean_loss(
    architecture: Architecture, theta: Array, loss: Loss, data: Dataset, n_jobs: Any
) -> float:
    """In the user's units."""
    parts = count_threads(architecture, data.source, data.rows, data.rows / 3, n_jobs)
    with threads.Crew(parts, architecture.dtype) as crew:
        sweep = Sweep(architecture, loss, data, crew)
        return sweep.reported(sweep.measure(theta))
