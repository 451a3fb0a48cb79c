"""Widen a batch of scaled columns into features: softened values, ramps and one-hot flags.

Doing this a batch at a time keeps memory at the size of the raw table.
"""

import numpy as np

from fastml.kernels.compiler import inline, routine
from fastml.kernels.memory import Floats, Struct, struct
from fastml.kernels.product import Matrix
from fastml.kernels.vectors import (
    Vector,
    clip,
    fma,
    keep_first,
    lanes,
    load,
    splat,
    sqrt,
    store,
    where,
)

MISSING = float(np.finfo(np.float32).min)  # what a table's `fill` puts for NaN
_FAR = 1e9  # softening has long saturated here, and the square is still finite


@struct
class Group(Struct):
    """Consecutive features that come from one column."""

    column: int
    start: int
    width: int
    is_ramp: int  # clip((value - knot) * slope, low, high); else high if code == knot, or low


@struct
class Expansion(Struct):
    """The first `numeric` columns become the first features; the groups make the others."""

    numeric: int
    radius: float  # values within it are left alone
    reach: float  # how much further the others may get; 0: no softening
    groups: list[Group]
    group_count: int
    knots: Floats  # these four have one number a feature
    slopes: Floats
    lows: Floats
    highs: Floats


@inline
def _put(out: Matrix, row: int, feature: int, vector: Vector, count: int) -> None:
    """Zeros follow the first `count` lanes, as far as the row goes; later groups replace them."""
    store(out.data + (row * out.step + feature), keep_first(vector, count), out.step - feature)


@inline
def _soften(expansion: Expansion, columns: Matrix, count: int, out: Matrix) -> None:
    numeric, radius, reach = expansion.numeric, expansion.radius, expansion.reach
    for column in range(0, numeric, lanes(out.data)):
        for i in range(count):
            x = load(columns.data + (i * columns.step + column), numeric - column)
            x = where(x == MISSING, 0.0, x)
            if reach > 0.0:
                inner = clip(x, -radius, radius)
                excess = clip(x - inner, -_FAR, _FAR)
                x = inner + excess / sqrt(fma(excess * excess, 1.0 / (reach * reach), 1.0))
            _put(out, i, column, x, numeric - column)


@routine
def expand(expansion: Expansion, columns: Matrix, count: int, out: Matrix) -> None:
    _soften(expansion, columns, count, out)
    for index in range(expansion.group_count):
        group = expansion.groups[index]
        stop = group.start + group.width
        for feature in range(group.start, stop, lanes(out.data)):
            width = stop - feature
            knots, slopes = load(expansion.knots + feature), load(expansion.slopes + feature)
            lows, highs = load(expansion.lows + feature), load(expansion.highs + feature)
            if group.is_ramp:
                values = out.data + group.column
                for i in range(count):
                    ramps = (splat(knots, values[i * out.step]) - knots) * slopes
                    _put(out, i, feature, clip(ramps, lows, highs), width)
            else:
                codes = columns.data + group.column
                for i in range(count):
                    matches = splat(knots, codes[i * columns.step]) == knots
                    _put(out, i, feature, where(matches, highs, lows), width)
