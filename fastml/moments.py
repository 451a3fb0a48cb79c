"""Weighted means and spreads of columns, without a copy of the data."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from fastml import matrices, threads
from fastml.checks import Array
from fastml.kernels import moments as kernels
from fastml.kernels.moments import DEVIATION, MEAN, MISSED, SEEN
from fastml.kernels.target import lane_count
from fastml.layout import round_up
from fastml.matrices import Matrix
from fastml.source import Encoding, Source

FLOAT64 = np.dtype(np.float64)
_LANES = lane_count(FLOAT64)
_BLOCK_ENTRIES = 1 << 14
PARTS = 4  # sums over many rows are kept apart in these, so that threads change no bit


@dataclass(frozen=True, eq=False)
class Moments:
    """One number a column in each. Missing values are left out."""

    weights: Array  # of the values seen
    means: Array
    deviations: Array  # standard; exactly 0 for a constant column
    missing: Array  # the weight of the values missed

    def merged(self, other: "Moments") -> "Moments":
        """Those of both sets of rows (Chan, Golub and LeVeque, 1979)."""
        weights = self.weights + other.weights
        rest, share = np.array([self.weights, other.weights]) / np.where(weights > 0, weights, 1)
        gap = other.means - self.means
        within = np.hypot(self.deviations * np.sqrt(rest), other.deviations * np.sqrt(share))
        deviations = np.hypot(within, gap * np.sqrt(share * rest))
        means = np.where(share > rest, other.means - rest * gap, self.means + share * gap)
        return Moments(weights, means, deviations, self.missing + other.missing)

    @property
    def root_mean_squares(self) -> Array:
        return np.hypot(self.means, self.deviations)


def inverse(spreads: Array) -> Array:
    """The factors that scale columns of these spreads; 0 silences a constant column."""
    return np.divide(1.0, spreads, out=np.zeros(spreads.shape), where=spreads > 1e-300)


def column_moments(matrix: Matrix, weights: Array | None = None, n_jobs: Any = None) -> Moments:
    """Refuses infinity. A sparse matrix's zeros count as values."""
    unit = 1.0 if weights is None else float(weights.max())
    shares = None if weights is None else weights / unit
    if matrices.is_sparse(matrix):
        return _sparse_moments(matrix, shares, unit)
    rows, work = len(matrix), 32 * matrix.shape[1] + 200
    block = min(part_rows(rows, work), int(threads.WORK_PER_CALL / work) + 1)
    if block == rows:
        return _block_moments(matrix, shares, unit, range(rows))
    found: dict[int, Moments] = {}

    def add_block(first: int) -> None:
        found[first] = _block_moments(matrix, shares, unit, range(first, min(first + block, rows)))

    threads.for_each(add_block, range(0, rows, block), threads.thread_count(n_jobs, rows * work))
    with np.errstate(over="ignore", invalid="ignore"):
        whole = functools.reduce(Moments.merged, (found[first] for first in sorted(found)))
    if not np.isfinite(whole.deviations).all():
        _refuse(matrix)
    return whole


def part_rows(rows: int, row_work: int) -> int:
    """The rows in each of the `PARTS`; a short job has only one."""
    return -(-rows // PARTS) if rows * row_work > 2 * threads.WORK_PER_THREAD else rows


def _block_moments(matrix: Array, shares: Array | None, unit: float, rows: range) -> Moments:
    status, lines = _run_kernel(Source(matrix), shares, rows)
    if status == kernels.NEEDS_SCALING:  # by powers of two, which lose no digit
        if np.isinf(lines[kernels.EXTENT]).any():
            _refuse(matrix)
        factors = np.ldexp(1.0, -np.frexp(lines[kernels.EXTENT])[1].clip(-1000, 1000))
        _, lines = _run_kernel(Source(matrix, Encoding(0 * factors, factors)), shares, rows)
        lines[[MEAN, DEVIATION]] /= factors
    return Moments(lines[SEEN] * unit, lines[MEAN], lines[DEVIATION], lines[MISSED] * unit)


def _run_kernel(source: Source, shares: Array | None, rows: range) -> tuple[int, Array]:
    out = np.zeros((kernels.LINES, round_up(source.inputs, _LANES)))
    record = kernels.Rows(table=source.table(), weights=shares)
    status = kernels.find_moments[FLOAT64](record, rows.start, rows.stop, out)
    if status == kernels.NO_MEMORY:
        raise MemoryError("There is no memory left for reading X.")
    return status, out[:, : source.inputs]


def _refuse(matrix: Array) -> NoReturn:
    matrices.check_finite("X", matrix, allow_nan=True)
    raise ValueError("X spans more than float64 can hold: rescale it.")


def entry_blocks(matrix: Matrix, weights: Array | None) -> Iterator[tuple[Array, Array, Any]]:
    """The columns, values and row weights of a sparse matrix's entries of positive weight."""
    starts = matrix.indptr
    cuts = np.searchsorted(starts, np.arange(0, matrix.nnz, _BLOCK_ENTRIES, dtype=starts.dtype))
    for first, end in itertools.pairwise([*np.unique(cuts).tolist(), len(starts) - 1]):
        span = slice(starts[first], starts[end])
        at, values = matrix.indices[span].astype(np.intp), matrix.data[span].astype(np.float64)
        if weights is None:
            yield at, values, 1.0
        else:
            each = np.repeat(weights[first:end], np.diff(starts[first : end + 1]))
            used = slice(None) if each.all() else each > 0
            yield at[used], values[used], each[used]


def _sparse_centres(matrix: Matrix, shares: Array | None) -> Array:
    """Only a column that every row stores can lie far from zero: it gets its first value."""
    rows = np.arange(matrix.shape[0]) if shares is None else np.flatnonzero(shares)
    centres = matrix[rows[:1]].toarray()[0].astype(np.float64)
    counts = np.zeros(len(centres), np.int64)
    for at, _, _ in entry_blocks(matrix, shares):
        np.add.at(counts, at, 1)
    return centres * (counts == len(rows))


def _sparse_moments(matrix: Matrix, shares: Array | None, unit: float) -> Moments:
    matrices.check_finite("X", matrix)
    (rows, columns), centres = matrix.shape, _sparse_centres(matrix, shares)
    total, is_centred = rows if shares is None else shares.sum(), centres.any()
    sizes, means, squares = np.full(columns, 1e-300), np.zeros(columns), np.zeros(columns)
    for at, values, _ in entry_blocks(matrix, shares):
        np.maximum.at(sizes, at, np.abs(values - centres[at] if is_centred else values))
    for at, values, each in entry_blocks(matrix, shares):
        scaled = (values - centres[at] if is_centred else values) / sizes[at]
        np.add.at(means, at, weighted := scaled * each)
        np.add.at(squares, at, weighted * scaled)
    means /= total
    squares /= total
    deviations = np.sqrt(np.maximum(squares - means**2, 0))
    return Moments(
        np.full(columns, total * unit),
        centres + means * sizes,
        deviations * sizes,
        np.zeros(columns),
    )
