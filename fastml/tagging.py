"""Score and learn chains of tags: the checks and the memory around `_ext.viterbi`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml import checks, matrices, stages, threads
from fastml._ext import viterbi
from fastml.checks import Array
from fastml.kernels.memory import aligned_zeros
from fastml.layout import round_up
from fastml.matrices import Matrix
from fastml.moments import FLOAT64
from fastml.source import Source

MAX_TAGS = 4096  # a step of Viterbi's takes tags² additions
_FEW_ENTRIES = 1 << 14
_OVERFLOW = "The scores of the tags overflow: X holds huge values. Rescale it."


@dataclass(frozen=True, eq=False)
class Chain:
    """The score of a path of tags is the sum of the weights that it touches."""

    table: Array  # laid out as `_ext.viterbi` says
    tags: int

    def __post_init__(self) -> None:
        table = self.table
        fits = table.ndim == 2 and table.dtype == np.float64 and table.flags.c_contiguous
        if not (fits and 0 < self.tags < len(table) - viterbi.EXTRA_ROWS):
            raise ValueError("The table of weights does not fit the number of tags.")
        if table.shape[1] != round_up(self.tags, viterbi.BLOCK):
            raise ValueError("The table of weights does not have a column for each tag.")

    @classmethod
    def zeros(cls, features: int, tags: int) -> "Chain":
        rows, width = features + tags + viterbi.EXTRA_ROWS, round_up(tags, viterbi.BLOCK)
        checks.memory(16 * rows * width, f"Weights for {features:,} features and {tags:,} tags")
        return cls(aligned_zeros(rows * width, np.float64).reshape(rows, width), tags)

    @property
    def features(self) -> int:
        return len(self.table) - self.tags - viterbi.EXTRA_ROWS

    def parts(self) -> tuple[Array, ...]:
        """Views: (features, tags), (earlier tag, later tag), then anywhere, first and last."""
        table, extra = self.table[:, : self.tags], self.features + self.tags
        return table[: self.features], table[self.features : extra], *table[extra:]


def _sequences(matrix: Matrix, edges: Array, chain: Chain) -> viterbi.Sequences:
    if matrix.shape != (edges[-1], chain.features):
        raise ValueError(f"X must have {chain.features} features; got {matrix.shape[1]}.")
    checks.memory(8.0 * np.diff(edges).max() * chain.tags, "The longest sequence")
    if matrices.is_sparse(matrix):
        values, columns = matrix.data, np.ascontiguousarray(matrix.indices, np.int32)
        starts = np.ascontiguousarray(matrix.indptr, np.int64)
    else:
        values, columns, starts = matrix, None, np.arange(len(matrix) + 1) * chain.features
    values = np.ascontiguousarray(values, np.float64).ravel()
    return viterbi.Sequences(values, columns, starts, edges)


def _work(matrix: Matrix, tags: int) -> float:
    """Of one pass, in the units of `threads`. A sparse matrix's size is its entries."""
    return float(8 * (tags + 8) * (matrix.size + matrix.shape[0] * tags))


def _per_call(sequences: int, work: float) -> int:
    return int(sequences * threads.WORK_PER_THREAD / work) + 1


def decode(chain: Chain, matrix: Matrix, edges: Array, n_jobs: Any = None) -> Array:
    """The number of each row's tag on the best path through its sequence."""
    sequences, count = _sequences(matrix, edges, chain), len(edges) - 1
    work, out = _work(matrix, chain.tags), np.empty(edges[-1], np.int32)
    step = _per_call(count, work)

    def decode_some(first: int) -> None:
        if not sequences.decode(chain.table, chain.tags, first, min(first + step, count), out):
            raise ValueError(_OVERFLOW)

    threads.for_each(decode_some, range(0, count, step), threads.thread_count(n_jobs, work))
    return out


def try_shortcut(chain: Chain, X: Any, scales: Array | None) -> Array | None:
    """`decode` for one short sequence of plain CSR rows; None for all else, bad input too.

    SciPy's own checks and constructors take many times as long as tagging a sentence.
    """
    if not (matrices.is_sparse(X) and X.format == "csr" and X.shape[1:] == (chain.features,)):
        return None
    values, columns, starts, rows = X.data, X.indices, X.indptr, X.shape[0]
    is_plain = (
        values.dtype == np.float64
        and columns.dtype.kind == starts.dtype.kind == "i"
        and starts.shape == (rows + 1,)
        and starts[0] == 0 < starts[-1] <= _FEW_ENTRIES
        and values.shape == columns.shape == (starts[-1],)
        and rows * chain.tags <= _FEW_ENTRIES
        and not np.count_nonzero(starts[1:] < starts[:-1])
        and not np.count_nonzero(columns.astype(np.uint64) >= chain.features)
        and X.has_canonical_format
    )
    if not is_plain:
        return None
    with np.errstate(all="ignore"):
        values = values * (1.0 if scales is None else scales.take(columns))
    edges, out = np.array([0, rows]), np.empty(rows, np.int32)
    sequences = viterbi.Sequences(values, columns.astype(np.int32), starts.astype(np.int64), edges)
    return out if sequences.decode(chain.table, chain.tags, 0, 1, out) else None


class Trainer:
    """The perceptron's weights, and their mean over all visits to a sequence so far."""

    def __init__(self, source: Source, edges: Array, labels: Array, tags: int) -> None:
        self.current, self._lags = (Chain.zeros(source.inputs, tags) for _ in range(2))
        self._source, self._edges, self._sequences, matrix = source, edges, None, source.matrix
        if not matrices.is_mapped(matrix):
            self._sequences = _sequences(stages.encoded(source, FLOAT64), edges, self.current)
        self._labels = np.ascontiguousarray(labels, np.int32)
        self._step = _per_call(len(edges) - 1, _work(matrix, tags))
        self._visits = 0

    def _fetch(self, some: Array) -> tuple[viterbi.Sequences, Array, Array]:
        """Sequences that hold these, their labels, and their numbers there."""
        if self._sequences is not None:
            return self._sequences, self._labels, some
        starts, lengths = self._edges[some], self._edges[some + 1] - self._edges[some]
        edges = np.append(0, np.cumsum(lengths))
        rows = np.arange(edges[-1]) + np.repeat(starts - edges[:-1], lengths)
        matrix = stages.encoded(Source(self._source.matrix[rows], self._source.encoding), FLOAT64)
        return _sequences(matrix, edges, self.current), self._labels[rows], np.arange(len(some))

    def visit(self, order: Array) -> int:
        """Learn from these sequences in turn. Returns how many tags were wrong."""
        tables, mistakes = (self.current.table, self._lags.table), 0
        for first in range(0, len(order), self._step):
            sequences, labels, some = self._fetch(order[first : first + self._step])
            wrong = sequences.learn(*tables, self.current.tags, labels, some, self._visits)
            if wrong < 0:
                raise ValueError(_OVERFLOW)
            mistakes += wrong
            self._visits += len(some)
        return mistakes

    def finish(self, average: bool, skipped: int) -> Chain:
        """`skipped` visits would have changed nothing, but count in the mean. None may follow."""
        if average:
            table, lags = self.current.table, self._lags.table
            table -= np.divide(lags, float(self._visits + skipped), out=lags)
        return self.current
