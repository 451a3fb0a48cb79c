"""A source's rows in the form that the compiled walk reads, and their scores."""

import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeAlias

import numpy as np

from fastml import checks, matrices, stages
from fastml._ext import walk
from fastml.checks import Array
from fastml.errors import DivergenceError
from fastml.source import Source

MAX_ROWS = 2**31 - 1
SPARE_BYTES = 1 << 24  # scratch memory that a fit may take however small X is
WORK_PER_CALL = 1 << 25  # multiply-adds; Ctrl-C is heard between calls

_FLOAT64 = np.dtype(np.float64)
_BLOCK_CELLS = 1 << 18
_ROW_WORK = 32  # what a row costs beside its cells

Reader: TypeAlias = Callable[[], walk.Rows]


class Inputs:
    """Reads the rows where they lie if it can. Others are converted a block at a time, or once
    and for all if they will be read again and the copy is no larger than the matrix."""

    def __init__(self, source: Source, is_reread: bool = False, has_room: bool = True) -> None:
        """Without `has_room`, sparse rows are scaled as they are read, and not in a copy."""
        self.source, self.width, self.is_sparse = source, source.inputs, source.is_sparse
        self.height = checks.integer("The number of rows in X", source.rows, high=MAX_ROWS)
        matrix = source.matrix
        self.nbytes: int = matrix.data.nbytes + 4 * matrix.nnz if self.is_sparse else matrix.nbytes
        self.row_work = _ROW_WORK + int(4 * (source.entries_per_row or 0) or self.width)
        self._reader: Reader | None = None
        if self.is_sparse:
            self._reader = self._sparse_reader(is_reread and has_room)
        elif self._is_readable(matrix) or (is_reread and self._copy_fits()):
            self._reader = self._dense_reader(matrix, is_gathered=False)
        self._whole, self.is_folded = self._reader() if self._reader else None, False

    @property
    def is_whole(self) -> bool:
        return self._whole is not None

    def block_size(self, walks: int) -> int:
        """The rows that one compiled call may take for so many weight vectors."""
        most = _BLOCK_CELLS // self.width if self._whole is None else _BLOCK_CELLS
        return max(1, min(most, WORK_PER_CALL // (walks * self.row_work)))

    def rows(self, picks: Array) -> walk.Rows:
        """What to pass to compiled code together with `picks`."""
        return self._whole or self._dense_reader(self.source.matrix[picks], is_gathered=True)()

    def rows_for_another_thread(self) -> walk.Rows:
        """The same whole matrix, with a buffer of its own."""
        assert self._reader is not None and not self.is_folded
        return self._reader()

    def folded(self, groups: Array, constants: Array, width: int) -> "Inputs":
        """See `walk.Rows.folded`."""
        assert self._whole is not None
        narrow = copy.copy(self)
        narrow._whole = self._whole.folded(groups, constants, width)
        narrow.width, narrow.is_folded = width, True
        return narrow

    def _is_readable(self, matrix: Array) -> bool:
        is_row_major = matrix.strides[1] == matrix.itemsize or matrix.shape[1] == 1
        is_plain = self.source.encoding.features is None and matrix.dtype in walk.KINDS
        return is_plain and is_row_major and matrix.flags.aligned

    def _copy_fits(self) -> bool:
        matrix = self.source.matrix
        dtype = _FLOAT64 if self.source.encoding.features else _exact_kind(matrix.dtype)
        room = SPARE_BYTES if _is_mapped(matrix) else max(SPARE_BYTES, self.nbytes)
        return self.height * self.width * dtype.itemsize <= room

    def _sparse_reader(self, may_copy: bool) -> Reader:
        matrix, encoding = self.source.matrix, self.source.encoding
        if encoding.scales is not None and may_copy and matrix.dtype == _FLOAT64:
            values = encoding.scales[matrix.indices]
            values *= matrix.data
            return functools.partial(
                walk.Rows, type(matrix)((values, matrix.indices, matrix.indptr), matrix.shape)
            )
        matrix = matrix.astype(_exact_kind(matrix.dtype), copy=False)
        return functools.partial(walk.Rows, matrix, encoding.centres, encoding.scales)

    def _dense_reader(self, matrix: Array, is_gathered: bool) -> Reader:
        encoding = self.source.encoding
        if encoding.features:
            encoded = stages.encoded(Source(matrix, encoding), _FLOAT64)
            return functools.partial(walk.Rows, encoded, is_gathered=is_gathered)
        if not self._is_readable(matrix):
            matrix = np.require(matrix, _exact_kind(matrix.dtype), ["C", "A"])
        if encoding.scales is None and encoding.allows_nan:
            return functools.partial(
                walk.Rows, matrix, np.zeros(self.width), np.ones(self.width), is_gathered
            )
        return functools.partial(walk.Rows, matrix, encoding.centres, encoding.scales, is_gathered)

    def scored_blocks(
        self,
        weights: Array,
        picks: Array | None = None,
        first_size: int = _BLOCK_CELLS,
        *,
        signs: bool = False,
    ) -> Iterator[tuple[Array, Array]]:
        """Row numbers and their (rows, walks) scores, in blocks that grow from `first_size`.

        With `signs`, the scores may be rounded differently, but never to another sign.
        """
        largest = min(self.block_size(len(weights)), _BLOCK_CELLS // 8 // len(weights) + 1)
        start, size, count = (
            0,
            min(first_size, largest),
            self.height if picks is None else len(picks),
        )
        while start < count:
            stop = min(start + size, count)
            block = np.arange(start, stop, dtype=np.int32) if picks is None else picks[start:stop]
            scores = np.empty((stop - start, len(weights)))
            if not walk.scores(self.rows(block), block, weights, scores, signs):
                self.explain_overflow()
            yield block, scores
            start, size = stop, min(4 * size, largest)

    def scores(self, weights: Array) -> Array:
        """(rows, walks), for (walks, width + 1) weights whose last column is the intercept."""
        checks.memory(8 * self.height * len(weights), "The scores of X")
        scores = np.empty((self.height, len(weights)))
        for rows, block in self.scored_blocks(weights):
            scores[rows[0] : rows[-1] + 1] = block
        return scores

    def explain_overflow(self) -> NoReturn:
        """A score or a weight is not finite: blame X if it is not finite either."""
        matrices.check_finite("X", self.source.matrix, allow_nan=self.source.encoding.allows_nan)
        raise DivergenceError(
            "The weights or their scores overflowed: X holds a value too large. Rescale X or "
            "use preprocess='auto'; lower eta0 and the sample weights if they are huge."
        )


def _exact_kind(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The smallest dtype that the walk reads and that holds this one's values."""
    return dtype if dtype in walk.KINDS else np.promote_types(dtype, np.float32)


def _is_mapped(matrix: Any) -> bool:
    while isinstance(matrix, np.ndarray) and not isinstance(matrix, np.memmap):
        matrix = matrix.base
    return isinstance(matrix, np.memmap)
