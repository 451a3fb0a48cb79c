"""Assign sparse rows to their nearest centres, by SciPy's products."""

import numpy as np
import scipy.sparse

from fastml.checks import Array
from fastml.clustering.dense import Totals, origin_of, refuse_distances
from fastml.matrices import Matrix

_BLOCK_CELLS = 1 << 20  # distances held at once


def sparse_origin(matrix: Matrix) -> Array:
    """A value of each column that every row stores, and zero for the others."""
    is_full = np.bincount(matrix.indices, minlength=matrix.shape[1]) == matrix.shape[0]
    return origin_of(matrix[np.linspace(0, matrix.shape[0] - 1, 3, dtype=int)].toarray()) * is_full


def centred(matrix: Matrix, origin: Array) -> Matrix:
    parts = (matrix.data - origin[matrix.indices], matrix.indices, matrix.indptr)
    return scipy.sparse.csr_array(parts, shape=matrix.shape)


class SparseAssignment:
    """The methods are those of `DenseAssignment`. Only columns without a zero are centred."""

    def __init__(self, matrix: Matrix, centres: Array, weights: Array | None = None) -> None:
        self.origin, self._clusters = sparse_origin(matrix), len(centres)
        self._matrix = centred(matrix, self.origin)
        rows, height = matrix.shape[0], _BLOCK_CELLS // len(centres) + 1
        self._blocks = [slice(first, first + height) for first in range(0, rows, height)]
        self._weights = np.ones(rows) if weights is None else weights
        self._scores = np.zeros(rows)
        self.labels = np.full(rows, -1, np.int32)

    def assign(self, centres: Array) -> bool:
        centres = centres - self.origin
        before, directions = self.labels.copy(), np.multiply(centres.T, -2, order="C")
        with np.errstate(over="ignore", invalid="ignore"):
            norms = np.vecdot(centres, centres)
            for rows in self._blocks:
                scores = (self._matrix[rows] if self._blocks[1:] else self._matrix) @ directions
                scores += norms
                self.labels[rows] = labels = scores.argmin(axis=1)
                self._scores[rows] = scores[np.arange(len(scores)), labels]
        if not np.isfinite(self._scores).all():
            refuse_distances(self._matrix)
        return not np.array_equal(before, self.labels)

    def totals(self) -> Totals:
        matrix, labels, clusters = self._matrix, self.labels, self._clusters
        entries = np.diff(matrix.indptr)
        cells = (np.repeat(labels, entries), matrix.indices)
        values = matrix.data * np.repeat(self._weights, entries)
        return Totals(
            scipy.sparse.coo_array((values, cells), (clusters, matrix.shape[1])).toarray(),
            np.bincount(labels, self._weights, clusters),
            np.bincount(labels, self._weights > 0, clusters),
        )

    def squared_distances(self) -> Array:
        return np.maximum(self._scores + self._matrix.multiply(self._matrix).sum(axis=1), 0)

    def rows(self, numbers: Array) -> Array:
        return self._matrix[numbers].toarray() + self.origin
