"""The passes over the rows in a step of `linear.interior`, which solves the equations between."""

from fastml.kernels.compiler import inline, kernel, routine
from fastml.kernels.dots import dots
from fastml.kernels.memory import Floats, Struct, struct
from fastml.kernels.product import Ends, Matrix, Shape, Strided, multiply
from fastml.kernels.tile import PLAIN
from fastml.kernels.vectors import Vector, at_least, fma, lanes, largest, load, splat, store, total

# The lines of `Point.lines`. A residual is ABOVE - BELOW. Its pull is UPPER - UPPER_SLACK, and
# equally LOWER_SLACK - LOWER. A step moves the pull by -CHANGE and the two parts by RISE and FALL.
LINES = 11
ABOVE, BELOW, UPPER_SLACK, LOWER_SLACK, UPPER, LOWER = range(6)
RISE, FALL, CHANGE, PUSH, ZEROS = range(6, LINES)
REACH = 0.9995  # of the way to the boundary


@struct
class Point(Struct):
    count: int  # rows, in whole vectors
    size: int  # weights
    step: int  # between the rows of `rows`, `weighed` and `normal`
    rows: Floats
    columns: Floats  # the same numbers, `count` apart
    weighed: Floats
    lines: Floats  # `count` apart
    normal: Floats
    wanted: Floats  # the right-hand side of the normal equations
    is_tied: int  # a penalty ties the lengths of the primal and the dual step together
    primal: float = 0.0
    dual: float = 0.0
    gap: float = 0.0


@inline
def _get(it: Point, line: int, i: int) -> Vector:
    return load(it.lines + (line * it.count + i))


@inline
def _put(it: Point, line: int, i: int, vector: Vector) -> None:
    store(it.lines + (line * it.count + i), vector)


@inline
def _ratios(it: Point, i: int) -> tuple[Vector, Vector]:
    upper, lower = _get(it, UPPER_SLACK, i), _get(it, LOWER_SLACK, i)
    return _get(it, ABOVE, i) / upper, _get(it, BELOW, i) / lower


@routine
def _aim(it: Point, centre: float, bend: float) -> None:
    """Set `wanted` for a step that brings every part times its slack to `centre`.

    RISE and FALL become the changes that the parts would need if the slacks stood still.
    """
    for i in range(0, it.count, lanes(it.lines)):
        change, (upper, lower) = _get(it, CHANGE, i) * bend, _ratios(it, i)
        slack = _get(it, UPPER_SLACK, i)
        rise = (centre - _get(it, RISE, i) * change) / slack - _get(it, ABOVE, i)
        fall = (centre + _get(it, FALL, i) * change) / _get(it, LOWER_SLACK, i) - _get(it, BELOW, i)
        _put(it, RISE, i, rise)
        _put(it, FALL, i, fall)
        _put(it, PUSH, i, (fall - rise) / (upper + lower) + (_get(it, UPPER, i) - slack))
    dots(it.wanted, Matrix(it.columns, it.count), it.size, it.lines + PUSH * it.count, it.count, 0)


@routine
def _follow(it: Point, d_weights: Floats) -> None:
    """The step that goes with this change of the weights, and how much of it keeps all positive."""
    moves, zeros = Matrix(it.lines + CHANGE * it.count, 0), Matrix(it.lines + ZEROS * it.count, 0)
    columns, shape = Matrix(it.columns, it.count), Shape(1, it.count, it.size)
    multiply(moves, Strided(d_weights, 0, 1), columns, shape, Ends(zeros, PLAIN, d_weights))
    primal = dual = splat(d_weights, REACH)
    for i in range(0, it.count, lanes(it.lines)):
        rise, fall, (upper, lower) = _get(it, RISE, i), _get(it, FALL, i), _ratios(it, i)
        change = (_get(it, CHANGE, i) - (fall - rise)) / (upper + lower)
        rise, fall = fma(-upper, change, rise), fma(lower, change, fall)
        _put(it, RISE, i, rise)
        _put(it, FALL, i, fall)
        _put(it, CHANGE, i, change)
        primal = at_least(at_least(primal, -rise / _get(it, ABOVE, i)), -fall / _get(it, BELOW, i))
        dual = at_least(dual, -change / _get(it, UPPER_SLACK, i))
        dual = at_least(dual, change / _get(it, LOWER_SLACK, i))
    it.primal, it.dual = REACH / largest(primal), REACH / largest(dual)
    if it.is_tied:
        it.primal = it.dual = min(it.primal, it.dual)


@routine
def _gap_after(it: Point, moves: int) -> float:
    """The sum of parts times slacks at the end of the step, which is taken if `moves`."""
    gap = splat(it.lines, 0.0)
    for i in range(0, it.count, lanes(it.lines)):
        change = _get(it, CHANGE, i) * it.dual
        for side in range(2):
            part = fma(_get(it, RISE + side, i), it.primal, _get(it, ABOVE + side, i))
            slack = fma(change, 1.0 - 2 * side, _get(it, UPPER_SLACK + side, i))
            gap = fma(part, slack, gap)
            if moves:
                _put(it, ABOVE + side, i, part)
                _put(it, UPPER_SLACK + side, i, slack)
    result: float = total(gap)
    return result


@kernel
def predict(it: Point) -> None:
    """Set `normal`, and `wanted` for a step straight to the optimum."""
    stiffness, zeros = it.lines + PUSH * it.count, Matrix(it.lines + ZEROS * it.count, 0)
    for i in range(0, it.count, lanes(stiffness)):
        upper, lower = _ratios(it, i)
        store(stiffness + i, 1.0 / (upper + lower))
    for i in range(it.count):
        for cell in range(i * it.step, i * it.step + it.size, lanes(stiffness)):
            store(it.weighed + cell, load(it.rows + cell) * stiffness[i])
    left, right = Strided(it.columns, it.count, 1), Matrix(it.weighed, it.step)
    shape, ends = Shape(it.size, it.size, it.count), Ends(zeros, PLAIN, stiffness)
    multiply(Matrix(it.normal, it.step), left, right, shape, ends)
    _aim(it, 0.0, 0.0)


@kernel
def correct(it: Point, d_weights: Floats) -> None:
    """Set `wanted` anew, by how far the predicted step would get."""
    _follow(it, d_weights)
    _aim(it, (_gap_after(it, 0) / it.gap) ** 3 * it.gap / (2 * it.count), 1.0)


@kernel
def move(it: Point, d_weights: Floats) -> None:
    _follow(it, d_weights)
    it.gap = _gap_after(it, 1)
