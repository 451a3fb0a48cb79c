"""Random numbers without state: each is a hash of what it is for.

Any thread can therefore draw any of them, and resuming a fit needs only its counters.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml.kernels.compiler import inline, routine
from fastml.kernels.memory import Ints, Struct, struct

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIX_1, _MIX_2 = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@inline
def draw(key: Any, counter: Any) -> Any:
    """63 random bits: SplitMix64's output (Steele, Lea and Flood, 2014) at this counter."""
    z = np.uint64(key) + np.uint64(counter + 1) * _GOLDEN
    z = (z ^ (z >> np.uint64(30))) * _MIX_1
    z = (z ^ (z >> np.uint64(27))) * _MIX_2
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(1))


@inline
def draw_short(key: Any, counter: Any) -> Any:
    """32 random bits, cheap enough for vectors: Wellons's lowbias32 hash of the sum."""
    z = np.uint32(key + counter)
    z = np.uint32((z ^ (z >> 16)) * 0x7FEB352D)
    z = np.uint32((z ^ (z >> 15)) * 0x846CA68B)
    return np.uint32(z ^ (z >> 16))


class _Permutation(NamedTuple):
    """A Feistel network on a grid of `height` × 2^`bits` cells that just covers `count`."""

    count_: int
    bits: int
    height: int
    key: int


@inline
def _permutation(count: int, key: int) -> _Permutation:
    bits = 1
    while 1 << (2 * bits) < count:
        bits += 1
    return _Permutation(count, bits, ((count - 1) >> bits) + 1, key)


@inline
def _scramble(grid: _Permutation, cell: int) -> int:
    mask = (1 << grid.bits) - 1
    row, column = cell >> grid.bits, cell & mask
    for turn in range(0, 4, 2):
        column ^= draw_short(draw(grid.key, turn), row) & mask
        fraction = draw_short(draw(grid.key, turn + 1), column)  # of 2³²
        shift: Any = np.int64((fraction * np.uint32(grid.height)) >> 32)
        row += shift
        row -= grid.height if row >= grid.height else 0
    return row << grid.bits | column


@inline
def _settle(grid: _Permutation, cell: int) -> int:
    """Follow the cycle out of the few cells that are no rows."""
    while cell >= grid.count_:
        cell = _scramble(grid, cell)
    return cell


@struct
class Order(Struct):
    """Which row of a table stands at each position of an epoch."""

    count: int
    rows: Ints = None  # the rows in use; null: the first `count`
    shuffled: int = 0
    key: int = 0
    # For data that may not fit in memory: shuffle runs of `run` rows, then rows
    # within each `window` positions, so that a disk is read in long pieces.
    run: int = 0
    window: int = 0


@inline
def _pick_nearby(order: Order, position: int) -> int:
    window, start = position // order.window, position - position % order.window
    grid = _permutation(min(order.window, order.count - start), draw(order.key, -2 - window))
    row = start + _settle(grid, _scramble(grid, position - start))
    runs = _permutation(order.count // order.run, order.key)
    if row // order.run >= runs.count_:
        return row
    return _settle(runs, _scramble(runs, row // order.run)) * order.run + row % order.run


@routine
def pick_rows(order: Order, position: int, count: int, picked: Ints) -> None:
    """picked[i] = the row at `position + i`."""
    if not order.shuffled:
        for i in range(count):
            picked[i] = position + i
    elif order.window:
        for i in range(count):
            picked[i] = _pick_nearby(order, position + i)
    else:
        grid = _permutation(order.count, order.key)
        for i in range(count):  # apart from the branchy loop below, so that it is vectorised
            picked[i] = _scramble(grid, position + i)
        for i in range(count):
            picked[i] = _settle(grid, picked[i])
    rows = order.rows
    if rows:
        for i in range(count):
            picked[i] = rows[picked[i]]
