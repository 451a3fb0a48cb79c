"""Shuffling and dropout without a generator's state: each number is a hash of what it is for."""

from typing import Any

import numpy as np

from fastml.reference.arrays import Array


def draw(key: Any, counter: Any) -> Array:
    """63 bits of SplitMix64 (Steele, Lea and Flood, 2014), `counter` steps after seed `key`."""
    key, steps = np.atleast_1d(key).astype(np.uint64), np.atleast_1d(counter + 1).astype(np.uint64)
    z = key + steps * 0x9E3779B97F4A7C15  # all of this wraps round at 2⁶⁴
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9
    z = (z ^ z >> 27) * 0x94D049BB133111EB
    return ((z ^ z >> 31) >> 1).astype(np.int64)


def draw_short(key: Any, counter: Any) -> Array:
    """32 bits: Wellons's lowbias32 hash of the sum."""
    z = np.atleast_1d(key).astype(np.uint32) + np.atleast_1d(counter).astype(np.uint32)
    z = (z ^ z >> 16) * 0x7FEB352D  # all of this wraps round at 2³²
    z = (z ^ z >> 15) * 0x846CA68B
    return (z ^ z >> 16).astype(np.int64)


def epoch_key(seed: int, epoch: int) -> int:
    """The key of an epoch's order, counted from 0. Epoch −1 gives the key of all dropout."""
    return (seed + (epoch + 2) * 0xD1342543DE82EF95) % 2**63


def permutation(count: int, key: Any) -> Array:
    """0 to count − 1, shuffled by a Feistel network.

    The numbers lie on a grid. Moving each along its row by a hash of the row can be undone, and
    so can moving it along its column by a hash of the column: no two numbers ever collide.
    """
    width = 2
    while width**2 < count:
        width *= 2
    height = -(-count // width)

    def scramble(cells: Array) -> Array:
        row, column = np.divmod(cells, width)
        for turn in (0, 2):
            column = column ^ draw_short(draw(key, turn), row) % width
            fraction = draw_short(draw(key, turn + 1), column)  # of 2³²
            row = (row + fraction * height // 2**32) % height
        return row * width + column

    order = scramble(np.arange(count))
    while (outside := order >= count).any():  # the grid's last row may have cells to spare
        order[outside] = scramble(order[outside])
    return order


def windowed_permutation(count: int, key: int, run: int, window: int) -> Array:
    """Shuffle whole runs of rows, then the rows within each window: a disk reads long pieces."""
    runs = count // run
    rows = np.arange(count)
    rows[: runs * run] = rows[: runs * run].reshape(runs, run)[permutation(runs, key)].ravel()
    windows = np.split(rows, range(window, count, window))
    return np.concatenate(
        [part[permutation(len(part), draw(key, -2 - i))] for i, part in enumerate(windows)]
    )


def dropout_masks(seed: int, update: int, rows: int, widths: list[int], rate: float) -> list[Array]:
    """(rows, units) factors for each hidden layer: 0 with chance `rate`, and 1 on average."""
    key, depth, masks = draw(epoch_key(seed, -1), update), len(widths) + 1, []
    for layer, units in enumerate(widths):
        row_keys = draw(key, np.arange(rows) * depth + layer)  # (rows,)
        is_kept = draw_short(row_keys[:, None], np.arange(units)) >= int(rate * 2**32)
        masks.append(is_kept / (1 - rate))
    return masks
