"""Weighted means, spreads and cross products of columns, without a copy of the data."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml import matrices, threads
from fastml.architecture import Architecture
from fastml.checks import Array
from fastml.kernels.memory import aligned_zeros
from fastml.kernels.moments import Sums, add_column_sums, add_gram
from fastml.layout import row_step
from fastml.matrices import Matrix
from fastml.source import Encoding, Source
from fastml.stages import Stages, encoded

FLOAT64 = np.dtype(np.float64)
_SAMPLE_ROWS = 64
_BLOCK_ENTRIES = 1 << 14
_PARTS = 4  # sums kept apart, so that threads change no bit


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
        share = np.divide(other.weights, weights, out=np.zeros_like(weights), where=weights > 0)
        gap = other.means - self.means
        within = np.hypot(self.deviations * np.sqrt(1 - share), other.deviations * np.sqrt(share))
        deviations = np.hypot(within, gap * np.sqrt(share * (1 - share)))
        return Moments(weights, self.means + share * gap, deviations, self.missing + other.missing)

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
    # Sums are taken about a value of each column and in units of its spread, so that they
    # neither cancel nor overflow. A sample suggests both; a bad guess is put right.
    used = np.arange(len(matrix)) if weights is None else np.flatnonzero(weights)
    sample = matrix[used[:: len(used) // _SAMPLE_ROWS + 1]].astype(np.float64)
    centres = np.nan_to_num(np.fmax.reduce(sample), posinf=0, neginf=0)
    factors = np.ones(len(centres))
    for _ in range(3):
        seen, linear, square, extent, missing = _column_sums(
            matrix, shares, centres, factors, n_jobs
        )
        if np.isinf(extent).any():
            matrices.check_finite("X", matrix, allow_nan=True)
            raise ValueError("X spans more than float64 can hold: rescale it.")
        with np.errstate(all="ignore"):
            mean = linear * inverse(seen)
            variance = np.maximum(square * inverse(seen) - mean**2, 0)
            is_extreme = (extent > 1e100) | ((extent < 1e-100) & (extent > 1e-300))
            if not (is_extreme.any() or np.any(variance < 1e-6 * mean**2)):
                break
        centres = centres + np.where(is_extreme, 0, mean) / factors
        factors = factors * np.where(is_extreme, inverse(extent), 1)
    else:
        mean = np.zeros_like(mean)
    return Moments(
        seen * unit, centres + mean / factors, np.sqrt(variance) / factors, missing * unit
    )


def _column_sums(
    matrix: Array, shares: Array | None, centres: Array, factors: Array, n_jobs: Any
) -> Array:
    source, columns = Source(matrix, Encoding(centres, factors)), matrix.shape[1]
    parts = _add_up(
        source, shares, add_column_sums[FLOAT64], (5, columns), 32 * columns + 200, n_jobs
    )
    sums: Array = np.sum(parts, axis=0)
    sums[3] = np.max([part[3] for part in parts], axis=0)
    return sums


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


def gram(source: Source, weights: Array | None, targets: Array, n_jobs: Any) -> Array:
    """The weighted mean of aaᵀ over the rows a = (encoded inputs, 1, targets)."""
    size = source.inputs + 1 + targets.shape[1]
    shares = None if weights is None else weights / weights.max()
    if source.is_sparse:
        return _sparse_gram(source, np.ones(source.rows) if shares is None else shares, targets)
    extra = np.ascontiguousarray(targets, np.float64)
    parts = _add_up(
        source, shares, add_gram[FLOAT64], (size, size), size * (size + 40), n_jobs, extra
    )
    upper = np.triu(np.sum(parts, axis=0))
    return (upper + np.triu(upper, 1).T) / upper[source.inputs, source.inputs]


def _sparse_gram(source: Source, shares: Array, targets: Array) -> Array:
    roots = np.sqrt(shares / shares.sum())
    inputs = encoded(source, FLOAT64)
    inputs.data *= np.repeat(roots, np.diff(inputs.indptr))
    others = np.column_stack([roots, targets * roots[:, None]])
    mixed = inputs.T @ others
    return np.block([[(inputs.T @ inputs).toarray(), mixed], [mixed.T, others.T @ others]])


def _add_up(
    source: Source,
    shares: Array | None,
    kernel: Callable[..., None],
    shape: tuple[int, int],
    row_work: int,
    n_jobs: Any,
    targets: Array | None = None,
) -> list[Array]:
    """Run a kernel over all rows; returns the sums of each fixed part of them."""
    rows, step = source.rows, row_step(shape[1], FLOAT64)
    count = _PARTS if rows * row_work > 2 * threads.WORK_PER_THREAD else 1
    edges = [rows * part // count for part in range(count + 1)]
    stages = [Stages(Architecture((source.inputs, 1), (), FLOAT64), source) for _ in range(count)]
    outs = [aligned_zeros(shape[0] * step, FLOAT64) for _ in range(count)]
    jobs = [
        Sums(
            worker=part.worker,
            weights=shares,
            out=out,
            step=step,
            targets=targets,
            outputs=0 if targets is None else targets.shape[1],
            scratch=None if targets is None else aligned_zeros(part.capacity * step, FLOAT64),
        )
        for part, out in zip(stages, outs, strict=True)
    ]
    block = int(threads.WORK_PER_CALL * 4 / row_work) + 1
    for offset in range(0, edges[-1] - edges[-2], block):

        def add_block(part: int, offset: int = offset) -> None:
            first = edges[part] + offset
            kernel(jobs[part], first, min(first + block, edges[part + 1]))

        threads.for_each(
            add_block, range(count), threads.thread_count(n_jobs, rows * row_work, count)
        )
    return [out.reshape(-1, step)[:, : shape[1]] for out in outs]
