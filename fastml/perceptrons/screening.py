"""Find which of many candidate weights has the fewest mistakes, without counting them all.

A float32 matrix product settles nearly every pair of row and candidate, and the exact score
settles the rest. A candidate is dropped as soon as it cannot win, and the rows that are most
often wrong come first, so most candidates meet only a small share of the rows.
"""

import numpy as np

from fastml._ext import walk
from fastml.checks import Array
from fastml.perceptrons.inputs import SPARE_BYTES, WORK_PER_CALL, Inputs
from fastml.perceptrons.walking import ENDLESS

_MOST_CANDIDATES = 1024
_MARGIN_CELLS = 1 << 16  # one block's products stay in the second-level cache
_SAMPLE_ROWS = 512


def batch_size(inputs: Inputs) -> int:
    """As many candidates as fit, with their float32 copies, in half the memory of X."""
    room = max(SPARE_BYTES, inputs.nbytes // 2)
    return max(1, min(_MOST_CANDIDATES, room // (16 * (inputs.width + 1))))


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
        self._order, self._is_screened = rows, batch_size(inputs) >= walk.PANEL_WIDTH
        matrix = inputs.source.matrix
        terms = 1 + int(np.diff(matrix.indptr).max() if inputs.is_sparse else inputs.width)
        # For unit vectors, rounding both and summing in any order errs by less than half of this.
        self._bound = (terms + 4) * float(np.finfo(np.float32).eps)

    def exact_costs(self, candidates: Array) -> Array:
        """By scoring every row with every candidate."""
        totals = np.zeros(len(candidates), np.int64)
        for rows, scores in self._inputs.scored_blocks(candidates, self._rows, signs=True):
            totals += self._wrong_costs(rows, scores)
        return totals

    def _wrong_costs(self, rows: Array, scores: Array) -> Array:
        is_wrong = (scores.T > 0) != self._is_positive[rows]
        return is_wrong.sum(axis=1) if self._costs is None else is_wrong @ self._costs[rows]

    def costs(self, candidates: Array, limit: int, only_least: bool) -> Array:
        """Each candidate's exact cost, or ENDLESS if that is known to exceed `limit`.

        With `only_least`, a cost that exceeds another candidate's may also be ENDLESS.
        """
        if not self._is_screened or len(candidates) < 4:
            return self.exact_costs(candidates)
        totals, chosen = np.full(len(candidates), ENDLESS), np.arange(len(candidates))
        if len(self._rows) >= 8 * _SAMPLE_ROWS and len(candidates) >= 2 * walk.PANEL_WIDTH:
            leader = self._likely_best(candidates)
            totals[leader] = self._count_and_sort(candidates[leader])
            limit = min(limit, int(totals[leader])) if only_least else limit
            chosen = np.delete(chosen, leader)
        chosen, costs = self._race(candidates, chosen, self._order, limit)
        totals[chosen] = costs
        return totals

    def _likely_best(self, candidates: Array) -> int:
        """Heats on growing samples of the rows, each keeping the best few."""
        chosen = np.arange(len(candidates))
        for size, places in (_SAMPLE_ROWS, walk.PANEL_WIDTH), (8 * _SAMPLE_ROWS, 1):
            sample = self._rows[:: max(1, len(self._rows) // size, 2 * places)].copy()
            chosen, costs = self._race(candidates, chosen, sample, ENDLESS)
            chosen = chosen[np.argsort(costs, kind="stable")[:places]]
        return int(chosen[0])

    def _count_and_sort(self, leader: Array) -> int:
        """The leader's cost. What it gets wrong, or barely right, others mostly get wrong too."""
        total, done, margins = 0, 0, np.empty(len(self._rows), np.float32)
        for rows, scores in self._inputs.scored_blocks(leader[None], self._rows):
            total += int(self._wrong_costs(rows, scores)[0])
            signs = 2.0 * self._is_positive[rows] - 1
            margins[done : done + len(rows)] = np.clip(scores[:, 0] * signs, -1e30, 1e30)
            done += len(rows)
        # Few distinct keys make a quick radix sort, which keeps neighbouring rows together.
        margins *= 8 / max(float(np.abs(margins[:: len(margins) // 256]).mean()), 1e-7)
        keys = np.clip(margins + 3, 0, 24, out=margins).astype(np.uint8)
        self._order = self._rows[np.argsort(keys, kind="stable")]
        return total

    def _race(
        self, candidates: Array, chosen: Array, rows: Array, limit: int
    ) -> tuple[Array, Array]:
        """Those of `chosen` whose cost on `rows` is within `limit`, and their costs."""
        totals = np.zeros(len(chosen), np.int32 if self._costs is None else np.int64)
        units, start = _unit_columns(candidates, chosen), 0
        while start < len(rows) and len(chosen):
            picks = rows[start : start + self._block_size(units.shape[1])]
            self._tally(picks, candidates, chosen, units, totals)
            start += len(picks)
            if start < len(rows) and self._costs is None and start <= limit:
                continue  # nobody can be past the limit yet
            is_alive = totals <= np.int64(limit)
            if start == len(rows) or _panels(np.count_nonzero(is_alive)) < 0.8 * units.shape[1]:
                chosen, totals = chosen[is_alive], totals[is_alive]
                units = _unit_columns(candidates, chosen[: len(chosen) * (start < len(rows))])
        return chosen, totals

    def _block_size(self, columns: int) -> int:
        """Wide rows need tall blocks, since BLAS packs the candidates anew for each."""
        inputs = self._inputs
        if inputs.is_sparse:
            return max(1, min(_MARGIN_CELLS // columns, inputs.block_size(columns // 16)))
        wanted = max(_MARGIN_CELLS // columns, min(2 * inputs.width, 512))
        return max(1, min(wanted, WORK_PER_CALL // 32 // inputs.width, inputs.block_size(1)))

    def _tally(
        self, picks: Array, candidates: Array, chosen: Array, units: Array, totals: Array
    ) -> None:
        block = (self._inputs.rows(picks), picks, self._is_positive)
        margins = np.empty((len(picks), units.shape[1]), np.float32)
        if self._inputs.is_sparse:
            walk.sparse_margins(*block, units, margins)
        else:
            unit_rows = np.empty((len(picks), len(units)), np.float32)
            walk.unit_rows(*block, unit_rows)
            with np.errstate(all="ignore"):  # exact scores report whatever is not finite
                np.matmul(unit_rows, units, out=margins)
        if not walk.tally(*block, self._costs, candidates, chosen, margins, self._bound, totals):
            self._inputs.explain_overflow()


def _panels(count: int | np.integer) -> int:
    """`count`, rounded up to whole panels."""
    return -(-int(count) // walk.PANEL_WIDTH) * walk.PANEL_WIDTH


def _unit_columns(candidates: Array, chosen: Array) -> Array:
    units = np.zeros((candidates.shape[1], _panels(len(chosen))), np.float32)
    walk.unit_columns(candidates, chosen, units)
    return units
