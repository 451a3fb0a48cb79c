"""The loss of b + w·x on a grid, a line of cells (one w, every b) at a time. All in float64."""

import math

import numpy as np

from fastml.kernels.compiler import inline, kernel
from fastml.kernels.elementary import exp, log, log1p
from fastml.kernels.losses import Loss, loss_and_slope
from fastml.kernels.memory import Doubles, Ints, Struct, struct, view_as
from fastml.kernels.vectors import (
    at_least,
    fma,
    keep_first,
    lanes,
    load,
    splat,
    store,
    total,
    where,
)

BLOCK = 512  # rows at once
SCRATCH_LINES, SCRATCH_BLOCKS = 4, 4  # a call's scratch memory: lines of `Grid.step`, then blocks
_LOG_LARGEST = 700.0  # of a product that float64 holds
_FACTORS = 4  # multiplied while a product is in a register
_LARGEST_SCORE = _LOG_LARGEST / _FACTORS - 1  # that becomes a factor
_STRETCH = _LARGEST_SCORE - 40  # of offsets taken together; from 40 on, log(1 + exp(s)) is s


@struct
class Grid(Struct):
    """Row r scores w[i] * x[r] + offset in cell (i, j), where offset = highs[i] + b[j] + lows[i].

    x and y are centred. The centres' share of the score comes in two parts, so that no digit
    is lost when b cancels it.
    """

    x: Doubles
    y: Doubles
    shares: Doubles  # the rows' weights, with sum 1
    rows: int
    w: Doubles
    highs: Doubles
    lows: Doubles
    b: Doubles
    columns: int
    step: int  # `columns` + 1, rounded up to whole vectors
    values: Doubles  # (len(w), columns)
    values_step: int


@inline
def _offsets(grid: Grid, i: int, out: Doubles) -> None:
    high, low = grid.highs[i], grid.lows[i]
    for j in range(0, grid.columns, lanes(out)):
        store(out + j, (load(grid.b + j, grid.columns - j) + high) + low)


@inline
def _clear(numbers: Doubles, count: int) -> None:
    for j in range(0, count, lanes(numbers)):
        store(numbers + j, splat(numbers, 0.0))


@kernel
def squared_lines(
    grid: Grid, first: int, last: int, scratch: Doubles, means: Doubles, variances: Doubles
) -> None:
    """From the mean and the variance of y - w·x, for each w."""
    for i in range(first, last):
        _offsets(grid, i, scratch)
        line = grid.values + i * grid.values_step
        for j in range(0, grid.columns, lanes(line)):
            bias = load(scratch + j) - means[i]
            store(line + j, fma(bias, bias, variances[i]), grid.columns - j)


@kernel
def plain_lines(grid: Grid, first: int, last: int, scratch: Doubles, loss: Loss) -> None:
    """Any loss, by a pass over the rows for each cell."""
    x, y, shares = grid.x, grid.y, grid.shares
    for i in range(first, last):
        _offsets(grid, i, scratch)
        line, w = grid.values + i * grid.values_step, grid.w[i]
        for start in range(0, grid.rows, 2 * BLOCK):
            stop = min(start + 2 * BLOCK, grid.rows)
            for j in range(grid.columns):
                sums, offset = splat(x, 0.0), scratch[j]
                for r in range(start, stop, lanes(x)):
                    score = fma(load(x + r), w, offset)
                    value, _ = loss_and_slope(loss, 0, score, load(y + r))
                    sums += keep_first(value * load(shares + r), stop - r)
                line[j] = total(sums) + (line[j] if start else 0.0)


@kernel
def poisson_lines(
    grid: Grid, first: int, last: int, scratch: Doubles, loss: Loss, tops: Doubles, mean: float
) -> None:
    """At a distance d from a line's best offset, the loss is higher by mean·(exp(d) - 1 - d).

    `mean` is that of y, and positive. `tops` holds each line's highest w·x.
    """
    x, shares = grid.x, grid.shares
    for i in range(first, last):
        w, powers, least = grid.w[i], splat(x, 0.0), splat(x, 0.0)
        for r in range(0, grid.rows, lanes(x)):
            power = exp(load(x + r) * w - tops[i])
            powers += keep_first(power * load(shares + r), grid.rows - r)
        best = math.log(mean) - math.log(total(powers)) - tops[i]
        for r in range(0, grid.rows, lanes(x)):
            value, _ = loss_and_slope(loss, 0, fma(load(x + r), w, best), load(grid.y + r))
            least += keep_first(value * load(shares + r), grid.rows - r)
        _offsets(grid, i, scratch)
        for j in range(grid.columns):
            distance = scratch[j] - best
            rise = mean * (math.expm1(distance) - distance)
            grid.values[i * grid.values_step + j] = total(least) + rise


# ---- Losses in pieces: bin the rows between the offsets, which must ascend


@inline
def _place_evenly(edges: Doubles, count: int, keys: Doubles, rows: int, places: Ints) -> None:
    """As `_search`, for evenly spaced edges. A key within rounding of one may go either way."""
    origin, top = edges[0], float(count)
    density = (count - 1) / (edges[count - 1] - origin)
    for r in range(rows):
        place = (keys[r] - origin) * density + 1.0
        place = place if place > 0.0 else 0.0  # NaN too
        places[r] = np.int32(place if place < top else top)


@inline
def _search(edges: Doubles, count: int, keys: Doubles, rows: int, places: Ints) -> None:
    """Count the edges up to each key. All keys bisect in step, so that none waits for a load."""
    for r in range(rows):
        places[r] = 0
    while count > 0:
        half = (count + 1) // 2
        for r in range(rows):
            places[r] += half * (edges[places[r] + half - 1] <= keys[r])
        count -= half


@inline
def _find_keys(grid: Grid, w: float, start: int, keys: Doubles, sign: float) -> int:
    """For a block of rows: the offsets at which their residuals vanish. Returns how many."""
    rows = min(BLOCK, grid.rows - start)
    for r in range(0, rows, lanes(keys)):
        store(keys + r, fma(load(grid.x + (start + r)), -w, load(grid.y + (start + r))) * sign)
    return rows


@inline
def _find_places(
    grid: Grid, w: float, start: int, edges: Doubles, keys: Doubles, is_even: int
) -> Ints:
    """Fill `keys` for a block of rows, and return their bins."""
    rows, places = _find_keys(grid, w, start, keys, 1.0), view_as(keys + BLOCK, np.int64)
    if is_even:
        _place_evenly(edges, grid.columns, keys, rows, places)
    else:
        _search(edges, grid.columns, keys, rows, places)
    return places


@kernel
def corner_lines(
    grid: Grid, first: int, last: int, scratch: Doubles, under: float, over: float, is_even: int
) -> None:
    """A residual costs `under` a unit where the score is too low, and else `over`."""
    edges, bins, keys = scratch, scratch + grid.step, scratch + SCRATCH_LINES * grid.step
    for i in range(first, last):
        _offsets(grid, i, edges)
        _clear(bins, 2 * grid.step)  # pairs: weight, and weight times key
        for start in range(0, grid.rows, BLOCK):
            places = _find_places(grid, grid.w[i], start, edges, keys, is_even)
            shares = grid.shares + start
            for r in range(min(BLOCK, grid.rows - start)):
                pair, share = bins + 2 * places[r], shares[r]
                pair[0], pair[1] = pair[0] + share, pair[1] + share * keys[r]
        line, weight, moment = grid.values + i * grid.values_step, 0.0, 0.0
        for j in range(grid.columns):
            weight, moment = weight + bins[2 * j], moment + bins[2 * j + 1]
            line[j] = over * abs(edges[j] * weight - moment)
        weight, moment = 0.0, 0.0
        for j in range(grid.columns - 1, -1, -1):
            weight, moment = weight + bins[2 * j + 2], moment + bins[2 * j + 3]
            line[j] += under * abs(moment - edges[j] * weight)


@kernel
def mistake_lines(grid: Grid, first: int, last: int, scratch: Doubles, labels: Ints) -> None:
    """The weight of the rows whose label, 0 or 1, is not whether they score above y."""
    edges, bins, keys = scratch, scratch + grid.step, scratch + SCRATCH_LINES * grid.step
    for i in range(first, last):
        _offsets(grid, i, edges)
        _clear(bins, 2 * grid.step)  # pairs: the weight of each label
        for start in range(0, grid.rows, BLOCK):
            places = _find_places(grid, grid.w[i], start, edges, keys, 0)
            for r in range(min(BLOCK, grid.rows - start)):
                bins[2 * places[r] + labels[start + r]] += grid.shares[start + r]
        line, wrong = grid.values + i * grid.values_step, 0.0
        for j in range(grid.columns):
            wrong += bins[2 * j]
            line[j] = wrong
        wrong = 0.0
        for j in range(grid.columns - 1, -1, -1):
            wrong += bins[2 * j + 3]
            line[j] += wrong


@inline
def _bin_bends(
    grid: Grid, start: int, rows: int, edges: Doubles, bins: Doubles, keys: Doubles, delta: float
) -> None:
    """Right of its key, a row's Huber loss is a parabola as far as `delta`, and then straight.

    Each cell's bin gets what the rows add there to the value, the slope and the curvature.
    """
    bends, firsts = keys + BLOCK, view_as(keys + 2 * BLOCK, np.int64)
    lasts = firsts + BLOCK
    for r in range(rows):
        bends[r] = keys[r] + delta
    _search(edges, grid.columns, keys, rows, firsts)
    _search(edges, grid.columns, bends, rows, lasts)
    for r in range(rows):
        first, last, share, slope = firsts[r], lasts[r], grid.shares[start + r], 0.0
        if first < last:
            three, error = bins + 3 * first, edges[first] - keys[r]
            three[0] += share * error * error / 2
            three[1] += share * error
            three[2] += share
            bins[3 * last - 1] -= share
            slope = edges[last - 1] - keys[r]
        if last < grid.columns:
            three, rise = bins + 3 * last, share * (delta - slope)
            three[0] += rise * (edges[last] - keys[r] - (delta + slope) / 2)
            three[1] += rise


@kernel
def huber_lines(grid: Grid, first: int, last: int, scratch: Doubles, delta: float) -> None:
    """The scores that are too high, and then in a mirror those too low. Both sums only grow."""
    edges, bins, keys = scratch, scratch + grid.step, scratch + SCRATCH_LINES * grid.step
    for i in range(first, last):
        _offsets(grid, i, edges)
        line, w, end = grid.values + i * grid.values_step, grid.w[i], grid.columns - 1
        for is_mirrored in range(2):
            _clear(bins, 3 * grid.step)
            for start in range(0, grid.rows, BLOCK):
                rows = _find_keys(grid, w, start, keys, 1.0 - 2 * is_mirrored)
                _bin_bends(grid, start, rows, edges, bins, keys, delta)
            value = slope = curvature = 0.0
            for j in range(grid.columns):
                gap = edges[j] - edges[max(j - 1, 0)]
                bend = gap * curvature if gap <= 2 * delta else 0.0  # no parabola is so long
                value += gap * (slope + bend / 2) + bins[3 * j]
                slope, curvature = slope + bend + bins[3 * j + 1], curvature + bins[3 * j + 2]
                if is_mirrored:
                    line[end - j] += value
                else:
                    line[j] = value
            for j in range(end // 2 + 1):
                edges[j], edges[end - j] = -edges[end - j], -edges[j]


# ---- Cross-entropy: Σ log(1 + exp(w·x + b)) = log Π(1 + exp(w·x)·exp(b))


@inline
def _take_logarithms(excesses: Doubles, sums: Doubles, count: int) -> None:
    for j in range(0, count, lanes(sums)):
        excess = load(excesses + j)
        store(sums + j, load(sums + j) + where(excess < 1.0, log1p(excess), log(excess + 1.0)))
        store(excesses + j, splat(sums, 0.0))


@inline
def _find_odds(x: Doubles, size: int, w: float, top: float, odds: Doubles) -> tuple[float, float]:
    """exp(w·x + top) for a block of rows, and two blocks on a bound on each factor's logarithm.

    Rows whose loss is just their score get no odds. Returns their number and their scores' sum.
    """
    number, scores = splat(x, 0.0), splat(x, 0.0)
    for r in range(0, size, lanes(x)):
        score = keep_first(fma(load(x + r), w, top), size - r)
        is_straight = score > _LARGEST_SCORE
        number += where(is_straight, splat(x, 1.0), 0.0)
        scores += where(is_straight, score, 0.0)
        store(odds + r, where(is_straight, 0.0, exp(score)))
        store(odds + (2 * BLOCK + r), where(is_straight, 0.0, at_least(score, 0.0) + 0.7))
    for r in range(size, size + _FACTORS):
        odds[r] = odds[2 * BLOCK + r] = 0.0
    return total(number), total(scores)


@inline
def _add_softplus(
    x: Doubles, rows: int, w: float, count: int, step: int, offsets: Doubles, sums: Doubles
) -> None:
    """Add Σ log(1 + exp(w·x + offset)). Products are held less 1, so small ones keep digits."""
    powers, excesses, odds = sums + step, sums + 2 * step, sums + 3 * step
    top = max(offsets[0], offsets[count - 1])
    for j in range(0, count, lanes(x)):
        store(powers + j, exp(keep_first(load(offsets + j) - top, count - j)))
    _clear(excesses, count)
    room, straight_rows, straight_scores = _LOG_LARGEST, 0.0, 0.0
    for start in range(0, rows, BLOCK):
        size = min(BLOCK, rows - start)
        number, scores = _find_odds(x + start, size, w, top, odds)
        straight_rows, straight_scores = straight_rows + number, straight_scores + scores
        for r in range(0, size, _FACTORS):
            bounds = odds + (2 * BLOCK + r)
            growth = (bounds[0] + bounds[1]) + (bounds[2] + bounds[3])
            if growth > room:
                _take_logarithms(excesses, sums, count)
                room = _LOG_LARGEST
            room -= growth
            factors = (odds[r], odds[r + 1], odds[r + 2], odds[r + 3])
            for j in range(0, count, lanes(x)):
                excess, power = load(excesses + j), load(powers + j)
                for k in range(_FACTORS):
                    excess = fma(fma(excess, power, power), factors[k], excess)
                store(excesses + j, excess)
    _take_logarithms(excesses, sums, count)
    for j in range(count):
        sums[j] += straight_scores + straight_rows * (offsets[j] - top)


@kernel
def logistic_lines(grid: Grid, first: int, last: int, scratch: Doubles, negatives: int) -> None:
    """For rows of equal weight, with the `negatives` first, and ascending offsets."""
    sums = scratch + grid.step
    for i in range(first, last):
        _offsets(grid, i, scratch)
        column = 0
        while column < grid.columns:
            offsets, count = scratch + column, 1
            while column + count < grid.columns and offsets[count] - offsets[0] <= _STRETCH:
                count += 1
            _clear(sums, count)
            x, rows, w = grid.x, negatives, grid.w[i]
            for _ in range(2):
                _add_softplus(x, rows, w, count, grid.step, offsets, sums)
                x, rows, w = x + negatives, grid.rows - negatives, -w
                for j in range(count):
                    offsets[j] = -offsets[j]
            for j in range(count):
                grid.values[i * grid.values_step + column + j] = sums[j] / grid.rows
            column += count
