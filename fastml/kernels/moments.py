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

# The lines of the result. Sums are taken about ORIGIN, a value of the column, so that they do not
# cancel. EXTENT is the furthest that a value lies from it; any infinity makes that infinite.
LINES = 6
SEEN, MEAN, DEVIATION, MISSED, EXTENT, ORIGIN = range(LINES)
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
def _add_chunk(out: Matrix, chunk: Matrix, count: int, weights: Doubles) -> None:
    """One vector of columns: the chunk's own moments, merged into those so far."""
    origin, extent = load(out.data + ORIGIN * out.step), load(out.data + EXTENT * out.step)
    for i in range(count if math.isnan(total(origin * 0.0)) else 0):
        x = where(_weight(out.data, weights, i) > 0.0, load(chunk.data + i * chunk.step), origin)
        origin = where(origin == origin, origin, x)
    seen = missed = linear = square = splat(origin, 0.0)
    for i in range(count):
        x, weight = load(chunk.data + i * chunk.step), _weight(out.data, weights, i)
        counted = where(x == x, weight, 0.0)
        offset = where(counted > 0.0, x - origin, 0.0)
        extent = at_least(extent, where(abs(x) == math.inf, math.inf, abs(offset)))
        seen, missed, linear = (
            seen + counted,
            missed + (weight - counted),
            fma(offset, counted, linear),
        )
    mean = where(seen > 0.0, linear / seen, 0.0)
    for i in range(count):
        x, weight = load(chunk.data + i * chunk.step), _weight(out.data, weights, i)
        offset = where(where(x == x, weight, 0.0) > 0.0, (x - origin) - mean, 0.0)
        square = fma(offset * weight, offset, square)
    before, gap = load(out.data + SEEN * out.step), mean - load(out.data + MEAN * out.step)
    shift = gap * where(seen > 0.0, seen / (before + seen), 0.0)
    for line, change in enumerate((seen, shift, fma(gap * before, shift, square), missed)):
        store(out.data + line * out.step, load(out.data + line * out.step) + change)
    store(out.data + EXTENT * out.step, extent)
    store(out.data + ORIGIN * out.step, origin)


@inline
def _finish(out: Matrix) -> bool:
    """Returns whether the squares were safe."""
    seen, extent = load(out.data + SEEN * out.step), load(out.data + EXTENT * out.step)
    mean = load(out.data + ORIGIN * out.step) + load(out.data + MEAN * out.step)
    deviation = sqrt(load(out.data + DEVIATION * out.step) / seen)
    store(out.data + MEAN * out.step, where(seen > 0.0, mean, 0.0))
    store(out.data + DEVIATION * out.step, where(seen > 0.0, deviation, 0.0))
    return bool(
        largest(where(extent < LEAST, where(extent > 0.0, math.inf, extent), extent)) < MOST
    )


@kernel
def find_moments(rows: Rows, first: int, last: int, out: Floats) -> int:
    """`out` is zeros at first: `LINES` lines of whole vectors."""
    table, weights, width, status = rows.table, rows.weights, lanes(out), DONE
    step = table.columns + -table.columns % width
    capacity = min(last - first, _CHUNK_CELLS // step + _LEAST_ROWS)
    cells = allocate(out, capacity * (step + 1))
    if not cells:
        return NO_MEMORY
    picked = view_as(cells + capacity * step, np.int64)
    for cell in range(0, capacity * step, width):
        store(cells + cell, splat(out, 0.0))
    for column in range(0, step, width):
        store(out + (ORIGIN * step + column), splat(out, math.nan))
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
