"""Measure a network's loss on a grid of a plane, a slab of rows at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastml import checks, stages
from fastml.architecture import Architecture
from fastml.checks import Array
from fastml.kernels import landscapes
from fastml.kernels.activations import ACTIVATIONS
from fastml.kernels.memory import aligned_zeros
from fastml.kernels.records import Layer
from fastml.kernels.target import lane_count
from fastml.kernels.tile import PANEL_VECTORS
from fastml.layout import round_up
from fastml.losses import Loss
from fastml.source import Source
from fastml.surfaces.grid import in_pieces, mark_overflow, progress
from fastml.surfaces.points import ZERO_ONE
from fastml.sweep import Dataset

_SLAB_BYTES = 1 << 23  # of first-layer products that are held at once
_BLOCK_BYTES = 1 << 18  # of those that stay in the cache while the cells go by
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

    A cell's bits depend neither on the other cells nor on the threads.
    """
    if len(axes) == 1:
        vectors, axes = np.insert(vectors, 1, 0, axis=0), [np.zeros(1), axes[0]]
        return survey(architecture, loss, data, vectors, axes, n_jobs, verbose)[0]
    architecture.check_memory("The model", copies=12)
    vectors = checks.narrowed("directions", vectors, architecture.dtype)
    slabs = _Slabs(architecture, data, vectors)
    sums = np.zeros((len(axes[0]), len(axes[1])))
    job, scratch_size = _lay_out(architecture, vectors, slabs.width)
    job.chunk_step, job.block, job.columns = slabs.chunk_step, slabs.block, sums.shape[1]
    for name, array in (("a", axes[0]), ("b", axes[1]), ("sums", sums)):
        job.point(name, array)
    unit = 1.0
    if loss.name != ZERO_ONE:
        record, unit = loss.record(architecture.dtype, data.targets.scales)
        job.point("loss", record)

    def run(first: int, last: int) -> None:
        scratch = aligned_zeros(scratch_size, architecture.dtype)
        landscapes.add_losses[architecture.dtype](job, first, last, scratch)
        advance((last - first) * job.rows / data.rows)

    with progress(sums.size, verbose) as advance:
        for start in range(0, data.rows, slabs.rows):
            job.rows = min(slabs.rows, data.rows - start)
            job.point("chunks", slabs.pack(slice(start, start + job.rows)))
            in_pieces(run, sums.size, job.rows * _row_work(architecture), n_jobs)
    with np.errstate(over="ignore", invalid="ignore"):
        sums *= unit / data.rows
    return mark_overflow(sums)


def _row_work(architecture: Architecture) -> float:
    later = sum((inputs + 10) * units for inputs, units in architecture.shapes[1:])
    work = later + 10 * architecture.sizes[1] + 50 * architecture.sizes[-1]
    return work * architecture.dtype.itemsize / 4


def _lay_out(architecture: Architecture, vectors: Array, width: int) -> tuple[Any, int]:
    """A `Survey` without rows or cells, and the size of its scratch memory.

    Scratch holds the later layers' mixed parameters, then two layers' values, used in turn.
    """
    dtype, layers, end = architecture.dtype, [], 0
    step = round_up(sum((inputs + 1) * units for inputs, units in architecture.shapes[1:]), 16)
    room = (max(architecture.sizes[1:]) + 1) * width
    parameters = aligned_zeros(3 * step, dtype)
    for index, (inputs, units) in enumerate(architecture.shapes):
        code = ACTIVATIONS.index([*architecture.activations, "identity"][index])
        output = step + index % 2 * room
        layers.append(
            Layer(inputs=inputs, units=units, activation=code, weights=end, output=output)
        )
        end += (inputs + 1) * units if index else 0
    for vector, out in zip(vectors, parameters.reshape(3, step), strict=True):
        for layer, weights, biases in list(zip(layers, *architecture.split(vector), strict=True))[
            1:
        ]:
            block = np.column_stack([weights.T, biases])
            out[layer.weights :][: block.size] = block.ravel()
    job = landscapes.Survey(
        layers=layers,
        depth=len(layers),
        parameters=parameters,
        parameter_step=step,
        width=width,
        zeros=aligned_zeros(width, dtype),
    )
    return job, step + 2 * room


class _Slabs:
    """Takes the first layer's products, and packs them with the targets as a `Survey` wants."""

    def __init__(self, architecture: Architecture, data: Dataset, vectors: Array) -> None:
        self._data, self._dtype = data, architecture.dtype
        (inputs, units), self._outputs = architecture.shapes[0], architecture.sizes[-1]
        # A layer three times as wide gives all three products; its head is not used.
        self._tripled = Architecture((inputs, 3 * units, 1), ("identity",), self._dtype)
        self._theta = np.zeros(self._tripled.parameter_count, self._dtype)
        first = vectors[:, : (inputs + 1) * units].reshape(3, inputs + 1, units)
        self._theta[: first.size] = first.transpose(1, 0, 2).ravel()
        self._mean_weight = data.mean_weight

        self._lines, size = 3 * units + self._outputs + 1, self._dtype.itemsize
        panel = PANEL_VECTORS * lane_count(self._dtype)
        panels = _CHUNK_BYTES // (max(architecture.sizes[1:]) * panel * size)
        self.width = panel * min(max(panels, 1), 8)
        self.chunk_step = self._lines * self.width
        # Mixing the later layers' parameters costs as much as some ten rows, once a block.
        self.block = round_up(max(_BLOCK_BYTES // (self._lines * size), 256), self.width)
        self.rows = round_up(_SLAB_BYTES // (self._lines * size) + 1, self.block)

    def pack(self, rows: slice) -> Array:
        """(chunks, lines, width), flat."""
        count, targets = rows.stop - rows.start, self._data.targets
        table = np.zeros((round_up(count, self.width), self._lines), self._dtype)
        products, wanted, weights = np.split(table[:count], [-self._outputs - 1, -1], axis=1)
        products[:] = self._products(rows)
        if targets.values.ndim == 1:
            wanted[np.arange(count), targets.values[rows]] = 1
        else:
            wanted[:] = targets.values[rows]
        weights[:, 0] = 1 if targets.weights is None else targets.weights[rows] / self._mean_weight
        table[:count][weights[:, 0] == 0] = 0  # or their overflow would count
        chunks = aligned_zeros(table.size, self._dtype)
        by_chunk = table.reshape(-1, self.width, self._lines)
        chunks.reshape(-1, self._lines, self.width)[:] = by_chunk.transpose(0, 2, 1)
        return chunks

    def _products(self, rows: slice) -> Array:
        source = self._data.source
        part = Source(source.matrix[rows], source.encoding)
        try:
            return stages.hidden_activations(self._tripled, self._theta, part)[0]
        except ValueError:  # it counted the bad row from the start of the slab
            source.explain_bad_input(self._dtype)
