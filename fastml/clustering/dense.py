"""Assign dense rows to their nearest centres: the memory and the threads around the kernels."""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fastml import checks, matrices, threads
from fastml.checks import Array
from fastml.kernels import membership, nearest
from fastml.kernels.memory import aligned_zeros
from fastml.kernels.target import lane_count
from fastml.layout import round_up, row_step
from fastml.moments import FLOAT64
from fastml.source import Encoding, Source

FLOAT32 = np.dtype(np.float32)

_TILE_ROWS = nearest.TILE_VECTORS * lane_count(FLOAT32)
_CHUNK_CELLS = 2048  # read at once
_MOST_LISTED = 1 << 14  # rows in one call
_WORK_PER_PART, _MOST_PARTS = threads.WORK_PER_THREAD, 8
_MOST_COPIED = 1 << 28  # cells; larger data is converted anew in every pass
_SKIP_WORK, _ROW_WORK, _CELL_WORK = 60, 500, 20  # in the units of `threads`


class Totals(NamedTuple):
    """Of each cluster's rows."""

    sums: Array  # (clusters, columns): of weight × (row - origin)
    weights: Array
    counts: Array  # of the rows that have weight


def origin_of(rows: Array) -> Array:
    """A point in the midst of the rows, whatever their outliers."""
    sample = np.sort(rows[:: len(rows) // 32 + 1], axis=0)
    return sample[len(sample) // 2].astype(np.float64)


def refuse_distances(matrix: Any) -> NoReturn:
    matrices.check_finite("X", matrix, remedy=" preprocess='standardize' fills in such values.")
    raise ValueError("The squared distances in X overflow float64: rescale it.")


def _zeros(rows: int, columns: int, dtype: np.dtype[Any]) -> Array:
    return aligned_zeros(rows * columns, dtype).reshape(rows, columns)


class _Part(NamedTuple):
    """A fixed share of the rows with sums of its own, so that threads change no bit."""

    rows: range
    screen: nearest.Screen
    ledger: membership.Ledger


class DenseAssignment:
    """`labels` follows the centres from call to call. With `keeps_totals`, so does `totals()`."""

    def __init__(
        self,
        matrix: Array,
        centres: Array,
        n_jobs: Any,
        weights: Array | None = None,
        keeps_totals: bool = False,
    ) -> None:
        self._matrix, self._weights, self._keeps_totals = matrix, weights, keeps_totals
        (rows, columns), clusters = matrix.shape, len(centres)
        self.origin = origin_of(matrix if keeps_totals else centres)
        self._scale = _unit_scale(centres - self.origin)
        self._step = round_up(columns, 2 * lane_count(FLOAT64))
        self._row_work = _ROW_WORK + (columns + 6) * (clusters + _CELL_WORK)
        self._work = float(rows * self._row_work)
        count = min(_MOST_PARTS, rows // (16 * clusters), int(self._work / _WORK_PER_PART)) or 1
        count = 1 << count.bit_length() - 1
        checks.memory(8.0 * clusters * self._step * (count + 6), f"{clusters:,} centres")
        self._threads = threads.thread_count(n_jobs, self._work, count)
        self.labels, self._gaps = np.full(rows, -1, np.int32), np.zeros(rows, FLOAT32)
        self._allocate(clusters, count)
        self._block = min(rows, _MOST_LISTED, int(threads.WORK_PER_CALL / self._row_work) + 96)
        shares = [range(rows * i // count, rows * (i + 1) // count) for i in range(count)]
        self._parts = [self._part(i, share) for i, share in enumerate(shares)]

    def _allocate(self, clusters: int, parts: int) -> None:
        columns, padded = len(self.origin), round_up(clusters, nearest.TILE_CENTRES)
        self._directions = _zeros(padded, columns, FLOAT32)
        self._norms = np.full(padded, np.inf, FLOAT32)
        self._drifts = np.zeros(1 + clusters, FLOAT32)
        self._centres = _zeros(clusters + 1, self._step, FLOAT64)  # scaled; the origin is last
        self._centres[-1, :columns] = self.origin * self._scale
        self._sums = np.zeros((parts, clusters * self._keeps_totals, self._step))
        self._masses = np.zeros((parts, clusters + 4, 2))  # a cache line apart
        self._peaks = np.zeros((2, clusters))
        # A tile may read past the last row.
        shape = len(self.labels) + _TILE_ROWS, row_step(columns, FLOAT32)
        is_copied = self._keeps_totals and shape[0] * shape[1] <= _MOST_COPIED
        is_copied = is_copied and not matrices.is_mapped(self._matrix)
        self._copy = _zeros(*shape, FLOAT32) if is_copied else None
        scales = np.full(columns, self._scale)
        self._sources = [
            Source(self._matrix, Encoding(origin, scales))
            for origin in (self.origin, np.zeros(columns))
        ]

    def _part(self, index: int, rows: range) -> _Part:
        capacity = round_up(_CHUNK_CELLS // self._step + 1, _TILE_ROWS)
        step = row_step(len(self.origin), FLOAT32)
        shared: dict[str, Any] = {
            "clusters": len(self._centres) - 1,
            "labels": self.labels,
            "listed": np.empty(self._block, np.int64),
            "earlier": np.empty(self._block, np.int32),
            "capacity": capacity,
        }
        cells = _zeros(capacity + _TILE_ROWS, step, FLOAT32)
        screen = nearest.Screen(
            table=self._sources[0].table(),
            directions=self._directions,
            norms=self._norms,
            drifts=self._drifts,
            gaps=self._gaps,
            lists_moves=self._keeps_totals,
            step=step,
            rows=cells,
            copy=self._copy,
            panel=cells[capacity:],
            found=np.empty(2 * _TILE_ROWS, FLOAT32),
            **shared,
        )
        ledger = membership.Ledger(
            table=self._sources[1].table(),
            step=self._step,
            centres=self._centres,
            origin=self._centres[-1],
            weights=self._weights,
            sums=self._sums[index] if self._keeps_totals else None,
            masses=self._masses[index],
            rows=np.zeros(capacity * self._step),
            **shared,
        )
        return _Part(rows, screen, ledger)

    def _each_block(self, work: float, function: Callable[[_Part, int, int], None]) -> None:
        def run(part: _Part) -> None:
            for first in part.rows[:: self._block]:
                function(part, first, min(first + self._block, part.rows.stop))

        count = max(1, min(self._threads, int(work / threads.WORK_PER_THREAD)))
        threads.for_each(run, self._parts, count)

    def _load(self, centres: Array) -> None:
        """A gap loses its own centre's shift, and the largest of the others'."""
        clusters, columns = centres.shape
        scaled, held = centres * self._scale, self._centres[:, :columns]
        with np.errstate(over="ignore", invalid="ignore"):  # such rows end in doubt
            steps, relative = scaled - held[:-1], scaled - held[-1]
            shifts = np.sqrt(np.vecdot(steps, steps)) * (1 + 1e-6)
            farthest = shifts.argmax()
            largest, shifts[farthest] = shifts[farthest], 0
            self._drifts[1:] = shifts + largest
            self._drifts[1 + farthest] = largest + shifts.max()
            self._directions[:clusters] = -2 * relative
            self._norms[:clusters] = np.vecdot(relative, relative)
        if not self._norms[:clusters].max() < 1e36:
            self._directions[:] = np.nan
        held[:-1] = scaled

    def assign(self, centres: Array) -> bool:
        """Returns whether any label changed, if totals are kept."""
        self._load(centres)
        moves = []

        def assign_block(part: _Part, first: int, stop: int) -> None:
            if listed := nearest.screen[FLOAT32](part.screen, first, stop):
                moves.append(membership.settle[FLOAT64](part.ledger, listed))

        self._each_block(self._work, assign_block)
        if membership.NOT_FINITE in moves:
            refuse_distances(self._matrix)
        self._work = _SKIP_WORK * len(self.labels)
        for part in self._parts:
            self._work += self._row_work * part.screen.examined
            part.screen.examined, part.screen.is_copied = 0, self._copy is not None
        return any(moves)

    def totals(self) -> Totals:
        """Rows enter and leave the sums. A giant that has left spoils them, so they start anew."""
        sums, masses = self._sums.sum(axis=0), self._masses.sum(axis=0)[: len(self._centres) - 1]
        sizes = np.array([np.abs(sums).max(axis=1), masses[:, 0]])
        if (self._peaks > 1e4 * sizes).any():
            for array in (self._sums, self._masses, self._gaps, self._peaks):
                array[:] = 0
            self.labels[:] = -1
            self.assign(self._centres[:-1, : len(self.origin)] / self._scale)
            return self.totals()
        np.maximum(self._peaks, sizes, out=self._peaks)
        return Totals(sums[:, : len(self.origin)] / self._scale, *masses.T)

    def squared_distances(self) -> Array:
        """From each row to its centre in the last `assign`."""
        out, measure = np.empty(len(self.labels)), membership.measure[FLOAT64]
        work = self._matrix.size * _CELL_WORK + len(out) * _ROW_WORK
        self._each_block(work, lambda part, first, stop: measure(part.ledger, first, stop, out))
        with np.errstate(over="ignore"):
            out /= self._scale
            out /= self._scale
        return out

    def rows(self, numbers: Array) -> Array:
        return self._matrix[numbers]


def _unit_scale(relative: Array) -> float:
    """A power of two, which rounds nothing, that brings the centres within float32's range."""
    extent = np.abs(relative).max()
    return 2.0 ** -int(np.clip(np.frexp(extent)[1], -500, 500)) if not 1e-6 < extent < 1e6 else 1.0
