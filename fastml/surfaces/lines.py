"""Fill the grid of an error surface by the quickest method that its loss allows."""

from typing import Any, NamedTuple

import numpy as np

from fastml import threads
from fastml.checks import Array
from fastml.kernels import grids
from fastml.kernels.compiler import Kernel
from fastml.kernels.memory import aligned_zeros
from fastml.layout import round_up
from fastml.losses import Loss
from fastml.surfaces.grid import Advance, in_pieces, mark_overflow
from fastml.surfaces.points import ZERO_ONE, Points

_FLOAT64 = np.dtype(np.float64)
_EVEN = 1e-13  # of an axis's span: steps this close to equal are found by division


class _Method(NamedTuple):
    kernel: Kernel
    arguments: tuple[Any, ...]
    row_work: float  # for one w, in the units of `threads`
    cell_work: float


@np.errstate(over="ignore", invalid="ignore")
def fill(
    points: Points, loss: Loss, w: Array, b: Array, n_jobs: Any, advance: Advance = bool
) -> Array:
    """The (len(w), len(b)) losses."""
    is_binned = loss.has_corner or loss.name == ZERO_ONE
    order = np.argsort(b) if is_binned and np.any(b[1:] < b[:-1]) else None
    b = b if order is None else b[order]
    shifts = _shifts(w, points.x_centre, points.y_centre)
    method = _choose(points, loss, w, b, shifts[0])
    values = np.empty((len(w), len(b)))
    y = aligned_zeros(len(points.y), _FLOAT64) if loss.name == ZERO_ONE else points.y
    shared: dict[str, Any] = {"x": points.x, "y": y, "shares": points.shares, "rows": len(y)}
    shared |= {"w": w, "highs": shifts[0], "lows": shifts[1]}
    kernel, row_work = method.kernel[_FLOAT64], method.row_work * len(y)
    # Where even one line takes long, it is done a part at a time.
    width = max(64, int(max(threads.WORK_PER_CALL, row_work) / method.cell_work))

    def run(first: int, last: int) -> None:
        part = b[start : start + width]
        step = round_up(len(part) + 1, 8)
        scratch = aligned_zeros(grids.SCRATCH_LINES * step + 2 * grids.BLOCK, _FLOAT64)
        out = values[:, start:]
        grid = grids.Grid(
            **shared, b=part, columns=len(part), step=step, values=out, values_step=len(b)
        )
        kernel(grid, first, last, scratch, *method.arguments)
        advance((last - first) * len(part))

    for start in range(0, len(b), width):
        in_pieces(run, len(w), row_work + method.cell_work * min(width, len(b) - start), n_jobs)
    if order is not None:
        for line in values:
            line[order] = line.copy()
    return mark_overflow(values) if np.isnan(values.min()) else values


def _choose(points: Points, loss: Loss, w: Array, b: Array, shifts: Array) -> _Method:
    rows = len(points.x)
    if loss.name == "squared_error":
        return _Method(grids.squared_lines, _residual_moments(points, w), 0, 20)
    if loss.name == ZERO_ONE:
        return _Method(grids.mistake_lines, (points.y.astype(np.int64),), 400, 150)
    if loss.has_corner:
        under, over = (loss.quantile, 1 - loss.quantile) if loss.name == "quantile" else (1.0, 1.0)
        is_even = _is_even(b)
        return _Method(grids.corner_lines, (under, over, is_even), 120 if is_even else 400, 150)
    if loss.name == "log_loss" and _can_factor(points, w, b, shifts):
        return _Method(grids.logistic_lines, (rows - int(points.y.sum()),), 200, 6 * rows + 150)
    record, _ = loss.record(_FLOAT64, np.ones(1))
    if loss.name == "poisson" and (mean := points.mean(points.y)):
        tops = np.maximum(w * points.x.min(), w * points.x.max())
        return _Method(grids.poisson_lines, (record, tops, mean), 400, 800)
    return _Method(grids.plain_lines, (record,), 0, (20 if loss.name == "huber" else 80) * rows)


def _residual_moments(points: Points, w: Array) -> tuple[Array, Array]:
    """The mean and variance of y - w·x. Expanding round the best w leaves nothing to cancel."""
    x_mean, best = points.mean(points.x), points.least_squares_slope
    residuals = points.y - best * points.x
    variances = points.spread(residuals) * np.float64(points.spread(residuals))
    return points.mean(points.y) - w * x_mean, variances + ((w - best) * points.x_spread) ** 2


def _is_even(axis: Array) -> bool:
    even = np.linspace(axis[0], axis[-1], len(axis))
    return bool(np.abs(axis - even).max() < _EVEN * (axis[-1] - axis[0]))


def _can_factor(points: Points, w: Array, b: Array, shifts: Array) -> bool:
    offset = np.maximum(np.abs(shifts + b.min()), np.abs(shifts + b.max()))
    in_range = np.max(np.abs(w) * np.abs(points.x).max() + offset) < grids.FACTORED_RANGE
    return bool(in_range and not np.ptp(points.shares) and not np.any(points.y % 1))


def _shifts(w: Array, x_centre: float, y_centre: float) -> tuple[Array, Array]:
    """w·x_centre - y_centre, and what rounding took from it (Dekker's product, Knuth's sum)."""
    (w_high, w_low), (x_high, x_low) = _halves(w), _halves(x_centre)
    product = w * x_centre
    lost = ((w_high * x_high - product) + w_high * x_low + w_low * x_high) + w_low * x_low
    shift = product - y_centre
    taken = shift - product
    return shift, lost + ((product - (shift - taken)) - (y_centre + taken))


def _halves(number: Any) -> tuple[Any, Any]:
    """Two parts of 26 bits, whose products are exact."""
    fraction, exponent = np.frexp(number)
    high = np.ldexp(np.rint(fraction * 2.0**26), exponent - 26)
    return high, number - high
