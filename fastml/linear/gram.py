"""Weighted products of all pairs of columns, without a copy of dense data."""

from typing import Any

import numpy as np

from fastml import threads
from fastml.checks import Array
from fastml.kernels.gram import Products, Sums, add_gram
from fastml.kernels.memory import aligned_zeros
from fastml.layout import row_step
from fastml.moments import FLOAT64, PARTS, part_rows
from fastml.source import Source
from fastml.stages import encoded, reader

_CHUNK_ROWS = 128  # the depth of one block of the product


def _row_work(source: Source, outputs: int) -> int:
    size = source.inputs + 1 + outputs
    return size * (size + 40)


def mean_products(source: Source, weights: Array | None, targets: Array, n_jobs: Any) -> Array:
    """The weighted mean of what `Gram` sums."""
    work = 0 if source.is_sparse else source.rows * _row_work(source, targets.shape[1])
    with threads.Crew(threads.thread_count(n_jobs, work, PARTS), FLOAT64) as crew:
        sums = Gram(source, crew, targets)(None if weights is None else weights / weights.max())
    return sums / sums[source.inputs, source.inputs]


class Gram:
    """Calls return the weighted sum of aaᵀ over the rows a = (encoded inputs, 1, targets)."""

    def __init__(self, source: Source, crew: threads.Crew, targets: Array | None = None) -> None:
        targets = np.empty((source.rows, 0)) if targets is None else targets
        self._source, self._targets = source, np.ascontiguousarray(targets, FLOAT64)
        if source.is_sparse:
            return
        size, work = source.inputs + 1 + targets.shape[1], _row_work(source, targets.shape[1])
        self._firsts = firsts = range(0, source.rows, part_rows(source.rows, work))
        outs = aligned_zeros(len(firsts) * size * row_step(size, FLOAT64), FLOAT64)
        self._outs = outs.reshape(len(firsts), size, -1)[:, :, :size]
        self._parts = [self._new_part(index) for index in range(len(firsts))]
        block = int(threads.WORK_PER_CALL * 4 / work) + 1
        self._job = Products(
            team=crew.team, parts=self._parts, count=len(firsts), rows_a_call=block
        )

    def _new_part(self, index: int) -> Sums:
        stages = reader(self._source, FLOAT64, _CHUNK_ROWS)
        step = self._outs.strides[1] // FLOAT64.itemsize
        return Sums(
            worker=stages.worker,
            position=0,
            stop=min(self._firsts[index] + self._firsts.step, self._source.rows),
            out=self._outs[index],
            step=step,
            targets=self._targets,
            outputs=self._targets.shape[1],
            scratch=aligned_zeros(stages.capacity * step, FLOAT64),
        )

    def __call__(self, weights: Array | None = None) -> Array:
        """`weights` must be so small that the sums do not overflow."""
        if self._source.is_sparse:
            return self._of_sparse_rows(np.ones(self._source.rows) if weights is None else weights)
        self._outs.fill(0)
        self._job.point("weights", None if weights is None else np.ascontiguousarray(weights))
        for part, first in zip(self._parts, self._firsts, strict=True):
            part.position = first
        while self._parts[0].position < self._parts[0].stop:  # no part is longer
            add_gram[FLOAT64](self._job)
        return np.add.reduce(self._outs)

    def _of_sparse_rows(self, weights: Array) -> Array:
        roots, inputs = np.sqrt(weights), encoded(self._source, FLOAT64)
        inputs.data *= np.repeat(roots, np.diff(inputs.indptr))
        others = np.column_stack([roots, self._targets * roots[:, None]])
        mixed = inputs.T @ others
        return np.block([[(inputs.T @ inputs).toarray(), mixed], [mixed.T, others.T @ others]])
