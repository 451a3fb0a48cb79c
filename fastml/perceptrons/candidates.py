"""The weights that a walk passes, in batches of bounded size.

The walk does not depend on the pocket, so it runs ahead and notes only the rows that it corrects.
Replaying them gives the weights. Sparse rows change few of those, and a batch holds only these.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastml._ext import walk
from fastml.checks import Array
from fastml.perceptrons import paths
from fastml.perceptrons.inputs import SPARE_BYTES, Inputs
from fastml.perceptrons.walking import Run

_MOST_CANDIDATES = 1024
_CELL_BYTES = 16  # a candidate's weight, and the screen's copies of it
_FOLDED_CELLS = 1 << 18  # candidates × columns: these are read at random, so should stay in cache
_LANES = walk.SCORE_LANES


class Batch(NamedTuple):
    """The weights after each of some updates in a row. Valid until the next batch is made."""

    inputs: Inputs  # the rows that `candidates` score
    candidates: Array  # (updates, inputs.width + 1)
    columns: Array  # the place among all weights of each of their columns
    last: Array  # all weights after the last update
    rows: Array  # those corrected
    updates_before: int

    def point(self, place: int) -> Array:
        point = paths.point(self.last, self.rows[place], self.updates_before + place + 1)
        own = slice(_LANES * self.inputs.is_folded, None)
        point[self.columns[own]] = self.candidates[place, own]
        return point


def batches(run: Run, k: int) -> Iterator[Batch]:
    """Take walk k to its end."""
    weights, trail = run.state.weights[k].copy(), np.empty(_MOST_CANDIDATES, np.int32)
    while True:
        done = run.updates(k)
        run.kernel.leave_trail(trail)
        run.advance([k], len(trail))
        rows = trail[: run.updates(k) - done]
        if not len(rows):
            return
        while len(rows):
            yield (batch := _replayed(run, k, weights, rows, done))
            rows, done = rows[len(batch.rows) :], done + len(batch.rows)
            del batch


def _replayed(run: Run, k: int, weights: Array, rows: Array, done: int) -> Batch:
    """Correct `weights` by as many of `rows` as make a batch."""
    inputs, labels, row_weights = run.problem
    if inputs.is_sparse and inputs.width * _MOST_CANDIDATES > 4 * _FOLDED_CELLS:
        count, changing = _changing_columns(inputs, rows)
        groups, columns = _grouped(changing, inputs.width)
    else:
        count, groups = _batch_size(inputs), None
        columns = np.arange(inputs.width + 1, dtype=np.int32)
    rows = rows[:count]
    steps = np.where(labels[rows] == run.positives[k], run.rules.rate, -run.rules.rate)
    with np.errstate(over="ignore"):  # `Run.finish` reports it
        steps *= 1 if row_weights is None else row_weights[rows]
    found = np.empty((len(rows), len(columns)))
    walk.replay(inputs.rows(rows), rows, steps, run.rules.has_intercept, weights, columns, found)
    if groups is not None:
        inputs, found[:, :_LANES] = inputs.folded(groups, weights, len(columns) - 1), 1
    return Batch(inputs, found, columns, weights, rows, done)


def _batch_size(inputs: Inputs) -> int:
    """Very wide rows may spend up to half the memory of X on one panel of candidates."""
    size = _CELL_BYTES * (inputs.width + 1)
    return max(1, SPARE_BYTES // size, min(walk.PANEL_WIDTH, inputs.nbytes // 2 // size))


def _changing_columns(inputs: Inputs, rows: Array) -> tuple[int, Array]:
    """How many of these sparse rows make a batch, and the columns that they store."""
    indices, starts = inputs.source.matrix.indices, inputs.source.matrix.indptr
    seen, count = indices[:0], 0
    while count < len(rows):
        more = rows[count : count + walk.PANEL_WIDTH]
        lengths = np.cumsum(starts[more + 1] - starts[more])
        more = more[: max(1, np.searchsorted(lengths, SPARE_BYTES // _CELL_BYTES // len(more)))]
        stored = np.sort(
            np.concatenate([seen, *(indices[starts[i] : starts[i + 1]] for i in more)])
        )
        stored = stored[np.diff(stored, prepend=-1) != 0]
        if count and (count + len(more)) * len(stored) > _FOLDED_CELLS:
            break
        seen, count = stored, count + len(more)
    return count, seen


def _grouped(changing: Array, width: int) -> tuple[Array, Array]:
    """Each column's group (see `walk.Rows.folded`), and each new column's place in the weights.

    The gaps between new columns, which no row reads, repeat the intercept.
    """
    groups, lanes = np.zeros(width, np.int32), changing % _LANES
    for lane in range(_LANES):
        own = changing[lanes == lane]
        groups[own] = np.arange(1, len(own) + 1)
    columns = np.full(_LANES * (groups[changing].max(initial=0) + 1) + 1, width, np.int32)
    columns[_LANES * groups[changing] + lanes] = changing
    return groups, columns
