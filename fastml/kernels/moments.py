"""The mean and the spread of each column of a dense table, in one pass over memory."""

import math

import numpy as np

from fastml.kernels.compiler import inline, kernel
from fastml.kernels.memory import Doubles, Floats, Struct, allocate, release, struct, view_as
from fastml.kernels.product import Matrix
from fastml.kernels.table import Table, read_rows
from fastml.kernels.vectors import (
    Vector,
    at_least,
    fma,
    lanes,
    largest,
    load,
    splat,
    sqrt,
    store,
    total,
    where,
)

# The lines of the result. Sums are taken about ORIGIN, the value of the column's heaviest row so
# far, so that they do not cancel. EXTENT is the furthest that a value lay from it, and is infinite
# if any value is. Until the end, MEAN is counted from ORIGIN, and DEVIATION is a sum of squares.
LINES = 7
SEEN, MEAN, DEVIATION, MISSED, EXTENT, ORIGIN, ORIGIN_WEIGHT = range(LINES)
DONE, NEEDS_SCALING, NO_MEMORY = range(3)
LEAST, MOST = 1e-100, 1e100  # extents whose squares are safe
_CHUNK_CELLS, _LEAST_ROWS = 1 << 11, 16


@struct
class Rows(Struct):
    table: Table
    weights: Doubles  # null: all ones


@inline
def _weight(like: Floats, weights: Doubles, row: int) -> Vector:
    return splat(like, weights[row] if weights else 1.0)


@inline
def _get(out: Matrix, line: int) -> Vector:
    return load(out.data + line * out.step)


@inline
def _put(out: Matrix, line: int, vector: Vector) -> None:
    store(out.data + line * out.step, vector)


@inline
def _move_origin(out: Matrix, chunk: Matrix, count: int, weights: Doubles) -> None:
    origin, heaviest = _get(out, ORIGIN), _get(out, ORIGIN_WEIGHT)
    if not weights and total(heaviest) == lanes(origin):
        return
    for i in range(count):
        x = load(chunk.data + i * chunk.step)
        weight = where(x == x, _weight(out.data, weights, i), 0.0)
        origin, heaviest = where(weight > heaviest, x, origin), at_least(heaviest, weight)
    moved = where(_get(out, SEEN) > 0.0, origin - _get(out, ORIGIN), 0.0)
    _put(out, MEAN, _get(out, MEAN) - moved)
    _put(out, EXTENT, at_least(_get(out, EXTENT), abs(moved)))
    _put(out, ORIGIN, origin)
    _put(out, ORIGIN_WEIGHT, heaviest)


@inline
def _add_chunk(out: Matrix, chunk: Matrix, count: int, weights: Doubles) -> None:
    """One vector of columns: the chunk's own moments, merged into those so far."""
    _move_origin(out, chunk, count, weights)
    origin, extent = _get(out, ORIGIN), _get(out, EXTENT)
    seen = missed = linear = square = splat(origin, 0.0)
    for i in range(count):
        x, weight = load(chunk.data + i * chunk.step), _weight(out.data, weights, i)
        counted = where(x == x, weight, 0.0)
        offset = where(counted > 0.0, x - origin, 0.0)
        extent = at_least(extent, where(abs(x) == math.inf, math.inf, abs(offset)))
        seen, missed = seen + counted, missed + (weight - counted)
        linear = fma(offset, counted, linear)
    mean = where(seen > 0.0, linear / seen, 0.0)
    for i in range(count):
        x, weight = load(chunk.data + i * chunk.step), _weight(out.data, weights, i)
        offset = where(where(x == x, weight, 0.0) > 0.0, (x - origin) - mean, 0.0)
        square = fma(offset * weight, offset, square)
    before, earlier = _get(out, SEEN), _get(out, MEAN)
    both = where(before + seen > 0.0, before + seen, 1.0)
    between = (mean - earlier) * before * ((mean - earlier) * (seen / both))
    _put(out, SEEN, before + seen)
    _put(out, MEAN, fma(earlier, before / both, mean * (seen / both)))
    _put(out, DEVIATION, _get(out, DEVIATION) + (square + between))
    _put(out, MISSED, _get(out, MISSED) + missed)
    _put(out, EXTENT, extent)


@inline
def _finish(out: Matrix) -> bool:
    """Returns whether the squares were safe."""
    seen, extent = _get(out, SEEN), _get(out, EXTENT)
    _put(out, MEAN, _get(out, ORIGIN) + _get(out, MEAN))
    _put(out, DEVIATION, where(seen > 0.0, sqrt(_get(out, DEVIATION) / seen), 0.0))
    if_tiny = where(extent > 0.0, math.inf, extent)
    return bool(largest(where(extent < LEAST, if_tiny, extent)) < MOST)


@kernel
def find_moments(rows: Rows, first: int, last: int, out: Floats) -> int:
    """`out` is zeros at first: `LINES` lines of whole vectors."""
    table, weights, width, status = rows.table, rows.weights, lanes(out), DONE
    step = table.columns + -table.columns % width
    capacity = min(last - first, _CHUNK_CELLS // (step + 1) + _LEAST_ROWS)
    cells = allocate(out, capacity * (step + 1))
    if not cells:
        return NO_MEMORY
    picked = view_as(cells + capacity * step, np.int64)
    for cell in range(0, capacity * step, width):
        store(cells + cell, splat(out, 0.0))
    for start in range(first, last, capacity):
        count = min(capacity, last - start)
        for i in range(count):
            picked[i] = start + i
        read_rows(table, picked, count, Matrix(cells, step))
        for column in range(0, step, width):
            part = weights + start if weights else weights
            _add_chunk(Matrix(out + column, step), Matrix(cells + column, step), count, part)
    release(cells)
    for column in range(0, step, width):
        status = status if _finish(Matrix(out + column, step)) else NEEDS_SCALING
    return status
