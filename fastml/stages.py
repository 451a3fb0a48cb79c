"""Pass rows through a network a stage at a time, to see what lies between."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastml import checks
from fastml.architecture import Architecture
from fastml.checks import Array
from fastml.kernels.compiler import Kernel
from fastml.kernels.memory import aligned_zeros
from fastml.kernels.prediction import backward_stage, forward_stage, load_stage
from fastml.kernels.records import Worker
from fastml.layout import Needs, layout_for
from fastml.source import Source

_CHUNK_CELLS = 1 << 16


class Stages:
    """A worker whose cells Python reads and writes."""

    def __init__(
        self,
        architecture: Architecture,
        source: Source,
        theta: Array | None = None,
        backwards: bool = False,
        most_rows: int = 0,
    ) -> None:
        if source.inputs != architecture.sizes[0]:
            raise ValueError(f"X has {source.inputs} features; {architecture.sizes[0]} are needed.")
        self._source, self._dtype = source, architecture.dtype
        capacity = min(source.rows, most_rows or _CHUNK_CELLS // sum(architecture.sizes) + 48)
        needs = Needs(
            capacity, source.expanded_columns, source.is_sparse, backwards, input_gradient=backwards
        )
        layout = layout_for(architecture, needs)
        self.layers, self.capacity = layout.layers, capacity
        self._cells = aligned_zeros(layout.plan.size, self._dtype)
        self._picked = np.zeros(capacity, np.int64)
        self.worker = Worker(
            plan=layout.plan,
            theta=None if theta is None else layout.pad(theta),
            table=source.table(),
            expansion=source.expansion(self._dtype),
            cells=self._cells,
            picked=self._picked,
        )
        self._count = 0

    def chunks(self) -> Iterator[slice]:
        """Load the rows chunk by chunk."""
        for start in range(0, self._source.rows, self.capacity):
            self._count = min(self.capacity, self._source.rows - start)
            self._picked[: self._count] = np.arange(start, start + self._count)
            if not self.run(load_stage):
                self._source.explain_bad_input(self._dtype)
            yield slice(start, start + self._count)

    def run(self, stage: Kernel) -> bool:
        return bool(stage[self._dtype](self.worker, self._count))

    def view(self, offset: int, step: int, rows: int, columns: int) -> Array:
        return self._cells[offset : offset + rows * step].reshape(rows, step)[:, :columns]

    def by_rows(self, offset: int, step: int, columns: int) -> Array:
        return self.view(offset, step, self._count, columns)


@functools.lru_cache(maxsize=64)
def _bare(inputs: int, dtype: np.dtype[Any]) -> Architecture:
    return Architecture((inputs, 1), (), dtype)


def reader(source: Source, dtype: np.dtype[Any], most_rows: int = 0) -> Stages:
    """For loading rows only."""
    return Stages(_bare(source.inputs, dtype), source, most_rows=most_rows)


def encoded_chunks(source: Source, dtype: np.dtype[Any]) -> Iterator[tuple[slice, Array]]:
    """A dense source's rows as a network sees them. Each chunk overwrites the one before."""
    stages = reader(source, dtype)
    first = stages.layers[0]
    for rows in stages.chunks():
        yield rows, stages.by_rows(first.source, first.source_step, first.inputs)


def encoded(source: Source, dtype: np.dtype[Any]) -> Any:
    """All rows as a network sees them; sparse rows stay sparse."""
    if source.is_sparse:
        matrix, scales = source.matrix, source.encoding.scales
        values = matrix.data if scales is None else matrix.data * scales[matrix.indices]
        return type(matrix)(
            (values.astype(dtype), matrix.indices, matrix.indptr), shape=matrix.shape
        )
    checks.memory(source.rows * source.inputs * dtype.itemsize, "The encoded rows of X")
    out = np.empty((source.rows, source.inputs), dtype)
    for rows, chunk in encoded_chunks(source, dtype):
        out[rows] = chunk
    return out


def hidden_activations(architecture: Architecture, theta: Array, source: Source) -> list[Array]:
    """One (rows, units) array for each hidden layer."""
    widths = architecture.sizes[1:-1]
    checks.memory(source.rows * sum(widths) * architecture.dtype.itemsize, "The activations of X")
    results = [np.empty((source.rows, units), architecture.dtype) for units in widths]
    stages = Stages(architecture, source, theta)
    for rows in stages.chunks():
        stages.run(forward_stage)
        for result, layer in zip(results, stages.layers, strict=False):
            result[rows] = stages.by_rows(layer.output, layer.output_step, layer.units)
    return results


def input_gradient_chunks(
    architecture: Architecture, theta: Array, source: Source, output_gradient: Array
) -> Iterator[tuple[slice, Array]]:
    """The gradient by the encoded inputs, given that by the (rows, outputs) scores."""
    stages = Stages(architecture, source, theta, backwards=True)
    first, head = stages.layers[0], stages.layers[-1]
    for rows in stages.chunks():
        stages.run(forward_stage)
        given = output_gradient[rows].T
        stages.view(head.deltas, head.output_step, *given.shape)[:] = given
        stages.run(backward_stage)
        yield rows, stages.by_rows(first.source_deltas, first.source_step, first.inputs)
