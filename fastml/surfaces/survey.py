"""Measure a network's loss on a grid of a plane, a slab of rows at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastml import checks
from fastml.architecture import Architecture
from fastml.checks import Array
from fastml.kernels import kinks, landscapes
from fastml.kernels.activations import ACTIVATIONS
from fastml.kernels.memory import aligned_zeros
from fastml.kernels.records import Layer
from fastml.kernels.target import lane_count
from fastml.kernels.tile import PANEL_VECTORS
from fastml.layout import round_up
from fastml.losses import Loss
from fastml.surfaces.grid import in_pieces, mark_overflow, progress
from fastml.surfaces.points import ZERO_ONE
from fastml.surfaces.slabs import Slabs
from fastml.sweep import Dataset

_CHUNK_BYTES = 1 << 13  # of one layer's values


def survey(
    architecture: Architecture,
    loss: Loss,
    data: Dataset,
    vectors: Array,
    axes: Sequence[Array],
    n_jobs: Any,
    verbose: bool,
) -> Array:
    """The mean loss at θ + a·u + b·v for each a and b of `axes`. `vectors` holds θ, u and v.

    A line has no v. A cell's bits depend neither on the other cells nor on the threads.
    """
    if len(axes) == 1:
        vectors, axes = np.insert(vectors, 1, 0, axis=0), [np.zeros(1), axes[0]]
        return survey(architecture, loss, data, vectors, axes, n_jobs, verbose)[0]
    architecture.check_memory("The model", copies=12)
    vectors = checks.narrowed("directions", vectors, architecture.dtype)
    method = (_ByKinks if _kinks_pay(architecture) else _ByCells)(architecture, vectors)
    slabs = Slabs(architecture, data, vectors, method.job.width, method.input_step)
    job, sums, unit = method.job, np.zeros((len(axes[0]), len(axes[1]))), 1.0
    job.chunk_step, job.block, job.columns = slabs.chunk_step, slabs.block, len(axes[1])
    for name, array in (("a", axes[0]), ("b", axes[1]), ("sums", sums)):
        job.point(name, array)
    if loss.name != ZERO_ONE:
        record, unit = loss.record(architecture.dtype, data.targets.scales)
        job.point("loss", record)
    items = len(sums) * -(-job.columns // method.cells_per_item)

    def run(first: int, last: int) -> None:
        method.run(first, last)
        advance(sums.size * (last - first) / items * job.rows / data.rows)

    with progress(sums.size, verbose) as advance:
        for start in range(0, data.rows, slabs.rows):
            job.rows = min(slabs.rows, data.rows - start)
            job.point("chunks", slabs.pack(slice(start, start + job.rows)))
            in_pieces(run, items, job.rows * method.row_work, n_jobs)
    with np.errstate(over="ignore", invalid="ignore"):
        sums *= unit / data.rows
    return mark_overflow(sums)


def _later_parameters(architecture: Architecture, first: int = 1) -> int:
    return sum((inputs + 1) * units for inputs, units in architecture.shapes[first:])


def _kinks_pay(architecture: Architecture) -> bool:
    """If the second layer is most of the work, and wide enough to pay for sorting switches."""
    if architecture.activations[:1] != ("relu",):
        return False
    inputs, units = architecture.shapes[1]
    is_wide = units >= 8 and 24 <= inputs <= 32 * units
    return is_wide and 4 * _later_parameters(architecture, 2) <= inputs * units


class _ByCells:
    """Takes every later layer's product for each cell.

    Scratch holds those layers' mixed parameters, then two layers' values, used in turn.
    """

    cells_per_item = 1
    input_step = 0  # the first layer's products lie unit by unit

    def __init__(self, architecture: Architecture, vectors: Array, width: int = 0) -> None:
        self.dtype = dtype = architecture.dtype
        panel, widest = PANEL_VECTORS * lane_count(dtype), max(architecture.sizes[1:])
        width = width or panel * min(max(_CHUNK_BYTES // (widest * panel * dtype.itemsize), 1), 8)
        step, room = round_up(_later_parameters(architecture), 16), round_up(widest + 1, 16) * width
        layers, parameters = _lay_out(architecture, vectors, step)
        for index, layer in enumerate(layers):
            layer.output = step + index % 2 * room
        self.job = landscapes.Survey(
            layers=layers,
            depth=len(layers),
            parameters=parameters,
            parameter_step=step,
            width=width,
            zeros=aligned_zeros(width + round_up(widest, 32), dtype),
        )
        self.scratch_size = step + 2 * room
        work = step + 20 * sum(architecture.sizes[1:]) + 50 * architecture.sizes[-1]
        self.row_work = work * dtype.itemsize / 4

    def run(self, first: int, last: int) -> None:
        scratch = aligned_zeros(self.scratch_size, self.dtype)
        landscapes.add_losses[self.dtype](self.job, first, last, scratch)


def _lay_out(architecture: Architecture, vectors: Array, step: int) -> tuple[list[Layer], Array]:
    """The layers, and (3, step) parameters: each later layer's as (units, inputs + 1)."""
    parameters = aligned_zeros(3 * step, architecture.dtype)
    codes = [ACTIVATIONS.index(name) for name in (*architecture.activations, "identity")]
    layers, source, end = [], 0, 0
    for (inputs, units), code in zip(architecture.shapes, codes, strict=True):
        size = (inputs + 1) * units
        layers.append(Layer(inputs=inputs, units=units, activation=code, weights=end))
        if source:
            block = vectors[:, source : source + size].reshape(3, -1, units).transpose(0, 2, 1)
            parameters.reshape(3, step)[:, end : end + size] = block.reshape(3, size)
            end += size
        source += size
    return layers, parameters


class _ByKinks(_ByCells):
    """Finds the second layer as `kernels.kinks` explains, and the later ones cell by cell."""

    cells_per_item = kinks.CELLS

    def __init__(self, architecture: Architecture, vectors: Array) -> None:
        sizes, dtype, lanes = architecture.sizes, architecture.dtype, lane_count(architecture.dtype)
        rest = Architecture(sizes[1:], architecture.activations[1:], dtype)
        vectors = vectors[:, -rest.parameter_count :]
        super().__init__(rest, vectors, PANEL_VECTORS * lanes)
        self._inputs, units = sizes[1] + 1, sizes[2]
        self.input_step, self._step = round_up(self._inputs, lanes), round_up(units, 2 * lanes)
        self._second = aligned_zeros(3 * self._inputs * self._step, dtype)
        second = vectors[:, : self._inputs * units].reshape(3, -1, units)
        self._second.reshape(3, -1, self._step)[..., :units] = second
        self.row_work = kinks.CELLS * self.row_work + 8 * self._inputs * self._step

    def run(self, first: int, last: int) -> None:
        size, step, width = self.input_step, self._step, self.job.width
        score_step, keys = kinks.CELLS * step + 16, size + kinks.CELLS + 80
        floats = {"weights": size * step, "sums": 4 * width * step, "scores": width * score_step}
        floats |= dict.fromkeys(("gated", "crossings"), 2 * width * size)
        floats |= {"keys": keys, "ranks": keys, "changes": 2 * size + 2}
        floats |= {"states": 6 * (size + 1) * lane_count(self.dtype)}
        memory: dict[str, Any] = {name: aligned_zeros(n, self.dtype) for name, n in floats.items()}
        memory |= {name: np.zeros(keys, np.int64) for name in ("units", "order", "places")}
        sizes = {"inputs": self._inputs, "input_step": size, "step": step, "score_step": score_step}
        record = kinks.Kinks(survey=self.job, second=self._second, **memory | sizes)
        scratch = aligned_zeros(self.scratch_size, self.dtype)
        kinks.add_losses_by_kinks[self.dtype](record, first, last, scratch)
