"""Screen rows for their nearest centre in float32, and say which answers are beyond doubt.

A vector holds one column of many rows, so a tile of distances is reduced to the nearest and the
second nearest centre lane by lane, and is never stored. Each row keeps its *gap*: a lower bound
on how much further off the second centre is. A row is skipped until the centres have moved
enough to close its gap (after Hamerly, 2010). `membership` settles the rows left in doubt.
"""

import math

import numpy as np

from fastml.kernels.compiler import inline, kernel, routine
from fastml.kernels.memory import Floats, Int32s, Ints, Struct, prefetch, struct
from fastml.kernels.product import Matrix
from fastml.kernels.table import Table, read_rows
from fastml.kernels.transpose import transpose
from fastml.kernels.vectors import Vector, at_least, fma, lanes, load, splat, sqrt, store, where

TILE_CENTRES, TILE_VECTORS = 4, 2
IN_DOUBT = -1  # as a label

_ROUNDING = 2.0**-24
_UNDERFLOW = 1e-30
_CELLS_AHEAD = 512

Pair = tuple[Vector, Vector]
Ranking = tuple[Vector, Vector, Vector]  # the lowest score, the second lowest, the lowest's centre


@struct
class Screen(Struct):
    """One thread's job. Rows and centres are taken from an origin among them, and scaled."""

    table: Table
    clusters: int
    directions: Floats  # (clusters, columns): -2 × centre; padded with zeros to whole tiles
    norms: Floats  # (clusters,): |centre|²; padded with infinity
    drifts: Floats  # (1 + clusters,): what a gap has lost since the last pass, by 1 + label
    labels: Int32s  # (rows,)
    gaps: Floats  # (rows,)
    lists_moves: int
    listed: Ints  # the rows in doubt, and if `lists_moves` those whose label changed
    earlier: Int32s  # their labels before
    examined: int = 0  # counts the rows that were not skipped
    capacity: int  # rows read at once, in whole tiles
    step: int
    rows: Floats  # (capacity, step)
    copy: Floats = None  # (rows, step): all rows as they were read, for later passes; or null
    is_copied: int = 0
    panel: Floats  # (step, a tile's rows)
    found: Floats  # (2, a tile's rows): labels and gaps


@inline
def _add_product(sums: Pair, x: Pair, factor: float) -> Pair:
    return fma(x[0], factor, sums[0]), fma(x[1], factor, sums[1])


@inline
def _rank(ranking: Ranking, score: Vector, centre: int) -> Ranking:
    best, second, label = ranking
    loser = where(score > best, score, best)
    label = where(score < best, splat(label, centre), label)
    return where(score < best, score, best), where(loser < second, loser, second), label


@inline
def _twice(like: Floats, number: float) -> Pair:
    return splat(like, number), splat(like, number)


@inline
def _conclude(ranking: Ranking, norm: Vector, columns: int, out: Floats) -> None:
    """Rounding moves a squared distance d² by at most γ(|x| + |c|)² ≤ γ(8|x|² + 2d²)."""
    gamma = (columns + 8) * _ROUNDING
    slack = fma(norm, 8 * gamma, _UNDERFLOW)
    nearest = (ranking[0] + norm + slack) * (1 / max(1 - 2 * gamma, 0.0))
    second = (ranking[1] + norm - slack) * (1 / (1 + 2 * gamma))
    gap = sqrt(at_least(second, 0.0)) - sqrt(nearest)
    store(out, where(gap > 0.0, ranking[2], IN_DOUBT))  # NaN and overflow end in doubt too
    store(out + TILE_VECTORS * lanes(out), gap)


@inline
def _squared_norms(panel: Floats, columns: int) -> Vector:
    """Four sums at once hide their latency. The panel's further columns are zero."""
    step = TILE_VECTORS * lanes(panel)
    a = b = c = d = splat(panel, 0.0)
    for j in range(0, columns * step, 4 * step):
        w, x = load(panel + j), load(panel + (j + step))
        y, z = load(panel + (j + 2 * step)), load(panel + (j + 3 * step))
        a, b, c, d = fma(w, w, a), fma(x, x, b), fma(y, y, c), fma(z, z, d)
    return (a + b) + (c + d)


@routine
def _search_panel(job: Screen) -> None:
    """Rank the centres by |c|² - 2x·c for the rows of `panel`, and fill in `found`."""
    panel, columns, norms = job.panel, job.table.columns, job.norms
    width, far = lanes(panel), splat(panel, math.inf)
    left = right = (far, far, splat(panel, 0.0))
    for first in range(0, job.clusters, TILE_CENTRES):
        centre = job.directions + first * columns
        a, b = _twice(panel, norms[first]), _twice(panel, norms[first + 1])
        c, d = _twice(panel, norms[first + 2]), _twice(panel, norms[first + 3])
        for j in range(columns):
            x = load(panel + 2 * j * width), load(panel + (2 * j + 1) * width)
            a = _add_product(a, x, centre[j])
            b = _add_product(b, x, centre[columns + j])
            c = _add_product(c, x, centre[2 * columns + j])
            d = _add_product(d, x, centre[3 * columns + j])
        left, right = _rank(left, a[0], first), _rank(right, a[1], first)
        left, right = _rank(left, b[0], first + 1), _rank(right, b[1], first + 1)
        left, right = _rank(left, c[0], first + 2), _rank(right, c[1], first + 2)
        left, right = _rank(left, d[0], first + 3), _rank(right, d[1], first + 3)
    _conclude(left, _squared_norms(panel, columns), columns, job.found)
    _conclude(right, _squared_norms(panel + width, columns), columns, job.found + width)


@inline
def _list_closed_gaps(job: Screen, first: int, stop: int) -> int:
    gaps, labels, drifts, listed, count = job.gaps, job.labels, job.drifts + 1, job.listed, 0
    shrink = np.float32(1 - 4 * _ROUNDING)  # so that rounding never widens a gap
    for row in range(first, stop):
        gap = gaps[row] * shrink - drifts[labels[row]]
        gaps[row], listed[count] = gap, row
        count += not gap > 0
    return count


@inline
def _record(job: Screen, rows: Ints, count: int, kept: int) -> int:
    """Take over what was found for these rows, and list those that need more work."""
    gaps, labels, listed, earlier = job.gaps, job.labels, job.listed, job.earlier
    found, lists_moves = job.found, job.lists_moves != 0
    for i in range(count):
        row, label = rows[i], int(found[i])
        before = labels[row]
        labels[row], gaps[row] = label, found[TILE_VECTORS * lanes(found) + i]
        listed[kept], earlier[kept] = row, before
        kept += (label == IN_DOUBT) | (lists_moves & (label != before))
    return kept


@inline
def _fetch(job: Screen, picked: Ints, count: int, more: int) -> Floats:
    """Some rows side by side, `step` apart; `more` rows follow them in `picked`."""
    copy, rows, step = job.copy, job.rows, job.step
    if not job.is_copied:  # a first pass takes all rows in order
        rows = copy + picked[0] * step if copy else rows
        read_rows(job.table, picked, count, Matrix(rows, step))
        return rows
    ahead = min(_CELLS_AHEAD // step + 1, more)
    for i in range(count):
        row, coming = copy + picked[i] * step, copy + picked[i + ahead] * step
        for j in range(0, step, lanes(rows)):
            prefetch(coming + j)
            store(rows + (i * step + j), load(row + j))
    return rows


@kernel
def screen(job: Screen, first: int, stop: int) -> int:
    """Bring the labels of these rows up to date. Returns the length of `listed`."""
    count, kept = _list_closed_gaps(job, first, stop), 0
    height = TILE_VECTORS * lanes(job.panel)
    for start in range(0, count, job.capacity):
        size = min(job.capacity, count - start)
        fetched = _fetch(job, job.listed + start, size, count - start - size)
        for i in range(0, size, height):
            rows = Matrix(fetched + i * job.step, job.step)
            transpose(Matrix(job.panel, height), rows, height, job.table.columns, 0)
            _search_panel(job)
            kept = _record(job, job.listed + (start + i), min(height, size - i), kept)
    job.examined += count
    return kept
