"""Find which of many candidate weights has the fewest mistakes, without counting them all.

A float32 matrix product settles nearly every pair of row and candidate, and the exact score
settles the rest. A candidate is dropped as soon as it cannot win, and the rows that are most
often wrong come first, so most candidates meet only a small share of the rows.
"""

import numpy as np

from fastml._ext import walk
from fastml.checks import Array
from fastml.kernels.margins import dense_margins
from fastml.kernels.memory import aligned_zeros
from fastml.perceptrons.inputs import Inputs
from fastml.perceptrons.walking import ENDLESS

_MARGIN_CELLS = 1 << 16  # one block's products stay in the second-level cache
_SAMPLE_ROWS = 512
_FEW = 3  # so few candidates are quicker to score one by one
_FLOAT32 = np.dtype(np.float32)


def whole_costs(row_weights: Array | None) -> Array | None:
    """Weights as integers whose total fits 62 bits, so that sums are the same in any order."""
    if row_weights is None:
        return None
    exponent = 62 - len(row_weights).bit_length() - int(np.frexp(row_weights.max())[1])
    return np.maximum(np.rint(np.ldexp(row_weights, exponent)).astype(np.int64), row_weights > 0)


class Screen:
    """Adds up the `costs` (None: 1 each) of the `rows` that candidates get wrong."""

    def __init__(
        self, inputs: Inputs, rows: Array, is_positive: Array, costs: Array | None
    ) -> None:
        self._inputs, self._rows, self._costs = inputs, rows, costs
        self._is_positive = is_positive.view(np.uint8)
        self._order = rows

    def exact_costs(self, candidates: Array, rows: Array | None = None) -> Array:
        """By scoring every row, or each of `rows`, with every candidate."""
        totals, rows = np.zeros(len(candidates), np.int64), self._rows if rows is None else rows
        for block, scores in self._inputs.scored_blocks(candidates, rows, signs=True):
            totals += self._wrong_costs(block, scores)
        return totals

    def _wrong_costs(self, rows: Array, scores: Array) -> Array:
        is_wrong = np.greater(scores.T, 0, order="C") != self._is_positive.take(rows)
        return is_wrong.sum(axis=1) if self._costs is None else is_wrong @ self._costs.take(rows)

    def costs(self, candidates: Array, limit: int, only_least: bool) -> Array:
        """Each candidate's exact cost, or ENDLESS if that is known to exceed `limit`.

        With `only_least`, a cost that exceeds another candidate's may also be ENDLESS.
        """
        is_wide = candidates.shape[1] > _MARGIN_CELLS  # a whole panel would cost much memory
        if len(candidates) <= _FEW or (len(candidates) < walk.PANEL_WIDTH and is_wide):
            return self.exact_costs(candidates)
        totals, chosen = np.full(len(candidates), ENDLESS), np.arange(len(candidates))
        if len(self._rows) >= 8 * _SAMPLE_ROWS and len(candidates) >= walk.PANEL_WIDTH:
            leader = self._likely_best(candidates)
            totals[leader] = self._count_and_sort(candidates[leader], _consensus(candidates))
            limit = min(limit, int(totals[leader])) if only_least else limit
            chosen = np.delete(chosen, leader)
        chosen, costs = self._race(candidates, chosen, self._order, limit)
        totals[chosen] = costs
        return totals

    def _likely_best(self, candidates: Array) -> int:
        """Heats on growing samples of the rows, each keeping the best few."""
        chosen = np.arange(len(candidates))
        for size, least_step, places in (_SAMPLE_ROWS, 16, 32), (16 * _SAMPLE_ROWS, 2, 1):
            sample = self._rows[:: max(len(self._rows) // size, least_step)].copy()
            chosen, costs = self._race(candidates, chosen, sample, ENDLESS)
            chosen = chosen[np.argsort(costs, kind="stable")[:places]]
        return int(chosen[0])

    def _count_and_sort(self, leader: Array, consensus: Array) -> int:
        """The leader's cost. The same pass sorts the rows by their margins under `consensus`."""
        total, keys, unit = 0, [], 0.0
        for rows, scores in self._inputs.scored_blocks(
            np.stack([leader, consensus]), self._rows, signs=True
        ):
            total += int(self._wrong_costs(rows, scores[:, :1])[0])
            unit = unit or float(np.abs(scores[:, 1] / len(rows)).sum()) / 8
            signs = 2 * self._is_positive.take(rows).view(np.int8) - 1
            with np.errstate(all="ignore"):
                levels = (scores[:, 1] / (unit or 1)).clip(-24, 24).astype(np.int8)
            keys.append(levels * signs)
        # Few distinct keys make a quick radix sort, which keeps neighbouring rows together.
        self._order = self._rows.take(np.argsort(np.concatenate(keys).clip(-4), kind="stable"))
        return total

    def _race(
        self, candidates: Array, chosen: Array, rows: Array, limit: int
    ) -> tuple[Array, Array]:
        """Those of `chosen` whose cost on `rows` is within `limit`, and their costs."""
        chosen, totals = chosen.copy(), np.zeros(len(chosen), np.int64)
        while len(rows) and len(chosen) > _FEW:
            count, done = self._lap(candidates, chosen, totals, rows, limit)
            chosen, totals, rows = chosen[:count], totals[:count], rows[done:]
        if len(chosen):
            totals += self.exact_costs(candidates[chosen], rows)
        return chosen[totals <= limit], totals[totals <= limit]

    def _lap(
        self, candidates: Array, chosen: Array, totals: Array, rows: Array, limit: int
    ) -> tuple[int, int]:
        """Race until most have dropped out. Returns how many are left, and the rows done."""
        inputs, depth = self._inputs, candidates.shape[1]
        # The spare columns keep rows from sharing cache sets.
        step = -(-len(chosen) // walk.PANEL_WIDTH) * walk.PANEL_WIDTH + 16
        size = min(self._block_size(step), len(rows))
        units, margins = _aligned(depth + 1, step), _aligned(size, step)
        left = np.empty((0 if inputs.is_sparse else size, depth), _FLOAT32)
        race = walk.Race(
            candidates,
            chosen,
            totals,
            units,
            margins,
            self._is_positive,
            self._costs,
            inputs.is_folded,
        )
        done, enough = 0, max(_FEW, len(chosen) // 3)
        while done < len(rows) and race.count > enough:
            picks = rows[done : done + size]
            block, done = inputs.rows(picks), done + len(picks)
            if inputs.is_sparse:
                race.sparse_margins(block, picks)
            else:
                race.unit_rows(block, picks, left)
                dense_margins[_FLOAT32](margins, left, units, len(picks), race.count, depth, step)
            if not race.tally(block, picks, limit):
                inputs.explain_overflow()
        return race.count, done

    def _block_size(self, columns: int) -> int:
        inputs = self._inputs
        cells = columns if inputs.is_sparse else max(columns, inputs.width)
        # Rows that have to be converted first come in larger blocks, each being costly to begin.
        wanted = max(48, _MARGIN_CELLS * (1 if inputs.is_whole else 8) // cells)
        return min(wanted, inputs.block_size(columns // 32 + 1))


def _consensus(candidates: Array) -> Array:
    """The mean of the candidates. What it gets wrong, or barely right, most of them get wrong."""
    with np.errstate(all="ignore"):
        return np.nan_to_num(candidates.mean(axis=0), posinf=0, neginf=0)


def _aligned(rows: int, columns: int) -> Array:
    return aligned_zeros(rows * columns, _FLOAT32).reshape(rows, columns)
