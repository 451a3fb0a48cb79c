"""Predict with a network: by one direct call for a few rows, in threaded blocks for many."""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fastml import checks, threads
from fastml.architecture import Architecture
from fastml.checks import Array
from fastml.kernels import prediction
from fastml.kernels.memory import aligned_zeros
from fastml.kernels.prediction import BINARY, CLASS, Predictor
from fastml.kernels.records import Worker
from fastml.kernels.table import KINDS
from fastml.layout import Layout, Needs, layout_for, round_up, row_work
from fastml.source import Encoding, Source

FEW_ROWS = 16  # up to here θ is read where it lies; more rows pay for an aligned copy
_BLOCK_WORK = 2e7


class Link(NamedTuple):
    """What to make of the scores: one of the codes in `kernels.prediction`."""

    code: int
    flat: bool = False  # a single column comes back 1-D


class _Shortcut(NamedTuple):
    kernel: Callable[..., int]
    predictor: Predictor
    row_shape: tuple[int, ...]
    result_shape: tuple[int, ...]
    result_dtype: np.dtype[Any]


class Inference:
    """Reads `theta` at each call, so changes to it in place take effect.

    `theta` must come from `aligned_zeros`, as kernels may read a little past its end.
    """

    def __init__(
        self,
        architecture: Architecture,
        theta: Array,
        offsets: Array | None = None,
        scales: Array | None = None,
    ) -> None:
        outputs = architecture.sizes[-1]
        self._architecture, self._theta = architecture, theta
        self._offsets, self._scales = np.zeros(outputs), np.ones(outputs)
        if offsets is not None:
            self._offsets[:], self._scales[:] = offsets, scales
        self._shortcuts: dict[tuple[np.dtype[Any], Link], _Shortcut] = {}

    def _layout(self, source: Source, padded: bool, capacity: int = 0) -> Layout:
        architecture = self._architecture
        if source.inputs != architecture.sizes[0]:
            raise ValueError(f"X has {source.inputs} features; {architecture.sizes[0]} are needed.")
        row_bytes = sum(architecture.sizes[source.is_sparse :]) * architecture.dtype.itemsize
        # A small network fills the first-level cache; a large one needs many rows for its weights.
        many = 96 if 1 << 10 < row_bytes < 1 << 14 else max(1, (1 << 14) // row_bytes // 48) * 48
        usual = min(many, 192) if padded else FEW_ROWS
        needs = Needs(capacity or usual, source.expanded_columns, source.is_sparse, padded=padded)
        return layout_for(architecture, needs)

    def _predictor(self, source: Source, link: Link, layout: Layout, theta: Array) -> Predictor:
        expansion = source.expansion(layout.dtype)
        worker = Worker(plan=layout.plan, theta=theta, table=source.table(), expansion=expansion)
        width = {CLASS: 1, BINARY: 2}.get(link.code, self._architecture.sizes[-1])
        return Predictor(
            worker=worker, link=link.code, width=width, offsets=self._offsets, scales=self._scales
        )

    def predictor(
        self, source: Source, link: Link, padded: bool = False, capacity: int = 0
    ) -> Predictor:
        """If `padded`, it holds a copy of θ as it is now."""
        layout = self._layout(source, padded, capacity)
        theta = layout.pad(self._theta) if padded else self._theta
        return self._predictor(source, link, layout, theta)

    def try_shortcut(self, X: Any, link: Link) -> Array | None:
        """The prediction for a few rows of a kind seen before; None for all else, bad input too."""
        if type(X) is np.ndarray and (shortcut := self._shortcuts.get((X.dtype, link))):
            kernel, predictor, row_shape, result_shape, result_dtype = shortcut
            shape = X.shape
            if shape[1:] == row_shape and 0 < shape[0] <= FEW_ROWS and X.flags.c_contiguous:
                out = np.empty(shape[:1] + result_shape, result_dtype)
                if not kernel(predictor, X, 0, shape[0], out):
                    return out
        return None

    def add_shortcut(self, X: Any, encoding: Encoding, link: Link) -> None:
        """Let later arrays of this dtype and width skip the general checks."""
        if type(X) is np.ndarray and X.dtype in KINDS and (X.dtype, link) not in self._shortcuts:
            predictor = self.predictor(Source(np.zeros((2, X.shape[1]), X.dtype), encoding), link)
            kernel = prediction.predict[self._architecture.dtype]
            kind = _result_kind(predictor, link)
            self._shortcuts[X.dtype, link] = _Shortcut(kernel, predictor, X.shape[1:], *kind)

    def predict(self, source: Source, link: Link, n_jobs: Any) -> Array:
        return self.prepared(source, link, n_jobs)()

    def prepared(self, source: Source, link: Link, n_jobs: Any) -> Callable[[], Array]:
        """`predict` for many calls on the same rows, between which θ may change."""
        rows, dtype = source.rows, self._architecture.dtype
        layout = self._layout(source, padded=rows > FEW_ROWS)
        theta = aligned_zeros(layout.parameter_size, dtype) if rows > FEW_ROWS else self._theta
        predictor = self._predictor(source, link, layout, theta)
        checks.memory(rows * predictor.width * 8, "The predictions for X")
        shape, result_dtype = _result_kind(predictor, link)
        cells = source.matrix.data if source.is_sparse else source.matrix
        work = row_work(self._architecture, source.entries_per_row)
        size = min(_BLOCK_WORK, max(work * rows / 16, _BLOCK_WORK / 4))  # threads end together
        block = round_up(int(size / work) + 1, layout.plan.capacity)
        kernel = prediction.predict[dtype]

        def run() -> Array:
            if theta is not self._theta:
                layout.pad(self._theta, out=theta)
            out = np.empty((rows, *shape), result_dtype)

            def predict_block(start: int) -> None:
                if status := kernel(predictor, cells, start, min(start + block, rows), out):
                    _explain(status, source, dtype)

            count = threads.thread_count(n_jobs, work * rows)
            threads.for_each(predict_block, range(0, rows, block), count)
            return out

        return run


def _explain(status: int, source: Source, dtype: np.dtype[Any]) -> NoReturn:
    if status == prediction.BAD_INPUT:
        source.explain_bad_input(dtype)
    if status == prediction.NO_MEMORY:
        raise MemoryError("There is no memory left for predicting.")
    raise ValueError(
        f"The prediction is not finite in {dtype}: X holds a huge value, "
        "or the weights are not finite."
    )


def _result_kind(predictor: Predictor, link: Link) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The shape and dtype of one row's prediction."""
    shape = () if link.flat and predictor.width == 1 else (predictor.width,)
    return shape, np.dtype(np.int64 if link.code == CLASS else np.float64)
