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
from fastml.surfaces import panels
from fastml.surfaces.grid import Advance, in_pieces, mark_overflow
from fastml.surfaces.points import ZERO_ONE, Points

_FLOAT64 = np.dtype(np.float64)
_EVEN = 1e-13  # of an axis's span: steps this close to equal are found by division
_LEAST_HUBER_BINS = 64  # for fewer cells in a line, a pass for each is quicker


class _Method(NamedTuple):
    kernel: Kernel
    arguments: tuple[Any, ...]
    row_work: float  # for one w, in the units of `threads`
    cell_work: float
    is_smooth: bool = False  # `panels` may stand in for most cells


@np.errstate(over="ignore", invalid="ignore")
def fill(
    points: Points, loss: Loss, w: Array, b: Array, n_jobs: Any, advance: Advance = bool
) -> Array:
    """The (len(w), len(b)) losses."""
    order = np.argsort(b) if np.any(b[1:] < b[:-1]) else None
    b = b if order is None else b[order]
    shifts = _shifts(w, points.x_centre, points.y_centre)
    method = _choose(points, loss, w, b)
    values = np.empty((len(w), len(b)))
    y = aligned_zeros(len(points.y), _FLOAT64) if loss.name == ZERO_ONE else points.y
    shared: dict[str, Any] = {"x": points.x, "y": y, "shares": points.shares, "rows": len(y)}
    shared |= {"w": w, "highs": shifts[0], "lows": shifts[1]}
    for cells, is_panel in panels.split(b) if method.is_smooth else [(slice(None), False)]:
        if is_panel:
            nodes, matrix = panels.interpolation(b[cells])
            known, gain = np.empty((len(w), len(nodes))), matrix.shape[1] / len(nodes)
            _compute(method, shared, nodes, known, n_jobs, advance, gain)
            out = np.matmul(known, matrix, out=values[:, cells])
            np.abs(out, out=out)  # where the loss underflows, the polynomial may dip below zero
        else:
            _compute(method, shared, b[cells], values[:, cells], n_jobs, advance)
    if order is not None:
        for line in values:
            line[order] = line.copy()
    return mark_overflow(values) if np.isnan(values.min()) else values


def _compute(
    method: _Method,
    shared: dict[str, Any],
    b: Array,
    out: Array,
    n_jobs: Any,
    advance: Advance,
    gain: float = 1.0,
) -> None:
    """Run the kernel on every line of `out`. Each cell counts as `gain` cells of progress."""
    kernel, row_work = method.kernel[_FLOAT64], method.row_work * shared["rows"]
    # Where even one line takes long, it is done a part at a time.
    width = max(64, int(max(threads.WORK_PER_CALL, row_work) / method.cell_work))

    def run(first: int, last: int) -> None:
        part = b[start : start + width]
        step = round_up(len(part) + 1, 8)
        size = grids.SCRATCH_LINES * step + grids.SCRATCH_BLOCKS * grids.BLOCK
        values, apart = out[:, start:], out.strides[0] // out.itemsize
        grid = grids.Grid(
            **shared, b=part, columns=len(part), step=step, values=values, values_step=apart
        )
        kernel(grid, first, last, aligned_zeros(size, _FLOAT64), *method.arguments)
        advance((last - first) * len(part) * gain)

    for start in range(0, len(b), width):
        in_pieces(run, len(out), row_work + method.cell_work * min(width, len(b) - start), n_jobs)


def _choose(points: Points, loss: Loss, w: Array, b: Array) -> _Method:
    rows = len(points.x)
    if loss.name == "squared_error":
        return _Method(grids.squared_lines, _residual_moments(points, w), 0, 20)
    if loss.name == ZERO_ONE:
        return _Method(grids.mistake_lines, (points.y.astype(np.int64),), 400, 150)
    if loss.has_corner:
        under, over = (loss.quantile, 1 - loss.quantile) if loss.name == "quantile" else (1.0, 1.0)
        is_even = _is_even(b)
        return _Method(grids.corner_lines, (under, over, is_even), 120 if is_even else 400, 150)
    if loss.name == "huber" and len(b) >= _LEAST_HUBER_BINS:
        return _Method(grids.huber_lines, (loss.huber_delta,), 1600, 400)
    if loss.name == "log_loss" and not np.ptp(points.shares) and not np.any(points.y % 1):
        work = 6 + 200 * min(float(b[-1] - b[0]) / len(b) / 100, 1)  # distant cells share no exp
        return _Method(grids.logistic_lines, (rows - int(points.y.sum()),), 200, work * rows + 150)
    record, _ = loss.record(_FLOAT64, np.ones(1))
    if loss.name == "poisson" and (mean := points.mean(points.y)):
        tops = np.maximum(w * points.x.min(), w * points.x.max())
        return _Method(grids.poisson_lines, (record, tops, mean), 400, 800)
    work = 20 if loss.name == "huber" else 200
    return _Method(grids.plain_lines, (record,), 0, work * rows, loss.name == "log_loss")


def _residual_moments(points: Points, w: Array) -> tuple[Array, Array]:
    """The mean and variance of y - w·x. Expanding round the best w leaves nothing to cancel."""
    x_mean, best = points.mean(points.x), points.least_squares_slope
    residuals = points.y - best * points.x
    variances = points.spread(residuals) * np.float64(points.spread(residuals))
    return points.mean(points.y) - w * x_mean, variances + ((w - best) * points.x_spread) ** 2


def _is_even(axis: Array) -> bool:
    even = np.linspace(axis[0], axis[-1], len(axis))
    return bool(np.abs(axis - even).max() < _EVEN * (axis[-1] - axis[0]))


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
