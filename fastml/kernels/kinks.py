"""A landscape's second layer from the kinks of a first layer of ReLUs.

Along a line of cells, unit i puts out max(p + t·q, 0) and its outgoing weights are A + t·V.
So between the points where units switch, the second layer's pre-activations are quadratics in t.
Each unit switches once at most, and updating the coefficients there costs far less than a
matrix product for each cell. Switches are applied in order, outwards from t = 0, so that a
cell's bits do not depend on the other cells.
"""

import math

import numpy as np

from fastml.kernels.activations import RELU
from fastml.kernels.compiler import inline, kernel, routine
from fastml.kernels.landscapes import Survey, finish_chunk, mix
from fastml.kernels.memory import Floats, Ints, Struct, struct
from fastml.kernels.product import Ends, Matrix, Shape, Strided, multiply
from fastml.kernels.tile import PLAIN
from fastml.kernels.transpose import transpose
from fastml.kernels.vectors import Vector, at_least, fma, lanes, load, splat, store, where

CELLS = 64  # of a line, at once
Quadratic = tuple[Vector, Vector, Vector]


@struct
class Kinks(Struct):
    """One thread's memory. To `survey`, the second layer is the first.

    A chunk holds the first layer's products row by row, as (width, 3, input_step).
    """

    survey: Survey
    inputs: int  # the first layer's units, and one that is always 1
    input_step: int
    step: int  # the second layer's units, in whole pairs of vectors
    second: Floats  # (3, inputs, step): that layer's part of θ, u and v
    weights: Floats  # (inputs, step): A
    gated: Floats  # (2, width, input_step): p and q of the units that are on at t = 0
    crossings: Floats  # (width, 2, input_step): p, and the t at which the unit switches
    sums: Floats  # (2, 2, width, step): `gated` times A, and times V
    keys: Floats  # 0, the cells' t, then the t of each switch among them
    ranks: Floats  # for each key, the switches up to it
    units: Ints  # that switch
    order: Ints  # the same by ascending t, as offsets into A and V
    changes: Floats  # pairs in that order: p and q, negated if the unit goes off
    places: Ints  # of each cell's quadratics in `states`
    states: Floats  # (switches + 1, 2, 3) vectors
    scores: Floats  # (width, score_step): for each row, (cells, step) pre-activations
    score_step: int


@inline
def _start_rows(kinks: Kinks, chunk: Floats, a: float) -> None:
    """Find the crossings of a chunk's rows, and their quadratics at t = 0."""
    width, size, step = kinks.survey.width, kinks.input_step, kinks.step
    for row in range(width):
        three, gated = chunk + 3 * row * size, kinks.gated + row * size
        crossings = kinks.crossings + 2 * row * size
        for i in range(0, size, lanes(chunk)):
            p, q = fma(load(three + (size + i)), a, load(three + i)), load(three + (2 * size + i))
            crossing = -p / q
            is_on = where(q == 0.0, p, where(crossing > 0.0, -q, q)) > 0.0
            store(gated + i, fma(p, 0.0, where(is_on, p, 0.0)))  # overflow must show
            store(gated + (width * size + i), fma(q, 0.0, where(is_on, q, 0.0)))
            store(crossings + i, p)
            store(crossings + (size + i), crossing)
    for half in range(2):
        multiply(
            Matrix(kinks.sums + 2 * half * width * step, step),
            Strided(kinks.gated, size, 1),
            Matrix(kinks.second + 2 * kinks.inputs * step if half else kinks.weights, step),
            Shape(2 * width, step, kinks.inputs),
            Ends(Matrix(kinks.survey.zeros, 0), PLAIN, chunk),
        )


@inline
def _rank(keys: Floats, first: int, last: int, ranks: Floats) -> None:
    """For keys 0 to `last`, count those from `first` on that are not greater."""
    size, one = lanes(keys), splat(keys, 1.0)
    for i in range(0, last, 4 * size):
        k0, k1 = load(keys + i), load(keys + (i + size))
        k2, k3 = load(keys + (i + 2 * size)), load(keys + (i + 3 * size))
        r0 = r1 = r2 = r3 = splat(keys, 0.0)
        for j in range(first, last):
            r0, r1 = r0 + where(k0 < keys[j], 0.0, one), r1 + where(k1 < keys[j], 0.0, one)
            r2, r3 = r2 + where(k2 < keys[j], 0.0, one), r3 + where(k3 < keys[j], 0.0, one)
        store(ranks + i, r0)
        store(ranks + (i + size), r1)
        store(ranks + (i + 2 * size), r2)
        store(ranks + (i + 3 * size), r3)


@routine
def _sort_switches(kinks: Kinks, ps: Floats, qs: Floats, cells: int, span: Floats) -> int:
    """Fill `order`, `changes` and `places` for one row. Returns the number of switches."""
    keys, ranks, units, order = kinks.keys, kinks.ranks, kinks.units, kinks.order
    crossings, changes, places, step = (
        ps + kinks.input_step,
        kinks.changes,
        kinks.places,
        kinks.step,
    )
    first, count, low, high = cells + 1, 0, span[0], span[1]
    for i in range(kinks.inputs):  # without a branch, which could not be predicted
        crossing = crossings[i]
        keys[first + count], units[count] = crossing, i
        count += (crossing > low) & (crossing <= high)
    _rank(keys, first, first + count, ranks)
    for k in range(count):
        order[k] = -1
    for k in range(count):
        slot, i = np.int64(ranks[first + k]) - 1, units[k]
        while order[slot] >= 0:  # a tie
            slot -= 1
        sign = np.float32(2 * ((qs[i] > 0) == (crossings[i] > 0)) - 1)
        order[slot], changes[2 * slot], changes[2 * slot + 1] = i * step, sign * ps[i], sign * qs[i]
    for j in range(cells):
        places[j] = np.int64(ranks[1 + j]) * 6 * lanes(keys)
    return count


@inline
def _at_zero(sums: Floats, apart: int) -> Quadratic:
    linear = load(sums + apart) + load(sums + 2 * apart)
    return load(sums), linear, load(sums + 3 * apart)


@inline
def _switched(state: Quadratic, change: Floats, weights: Vector, slopes: Vector) -> Quadratic:
    p, q = change[0], change[1]
    linear = state[1] + fma(slopes, p, weights * q)
    return fma(weights, p, state[0]), linear, fma(slopes, q, state[2])


@inline
def _keep(states: Floats, left: Quadratic, right: Quadratic) -> None:
    for k in range(3):
        store(states + k * lanes(states), left[k])
        store(states + (3 + k) * lanes(states), right[k])


@inline
def _value(state: Floats, t: Vector) -> Vector:
    return fma(fma(load(state + 2 * lanes(t)), t, load(state + lanes(t))), t, load(state))


@routine
def _score_row(kinks: Kinks, row: int, switches: int, cells: int) -> None:
    """The second layer for one row in every cell, two vectors of units at a time."""
    order, changes, states, places = kinks.order, kinks.changes, kinks.states, kinks.places
    size, step, zero, ts = lanes(states), kinks.step, np.int64(kinks.ranks[0]), kinks.keys + 1
    floor = splat(states, 0.0 if kinks.survey.layers[0].activation == RELU else -math.inf)
    for unit in range(0, step, 2 * size):
        sums, apart = kinks.sums + (row * step + unit), kinks.survey.width * step
        weights, slopes = kinks.weights + unit, kinks.second + (2 * kinks.inputs * step + unit)
        for up in range(2):
            left, right = _at_zero(sums, apart), _at_zero(sums + size, apart)
            _keep(states + zero * 6 * size, left, right)
            k = zero - 1 + up
            for _ in range(switches - zero if up else zero):
                w, v, change = weights + order[k], slopes + order[k], changes + 2 * k
                left = _switched(left, change, load(w), load(v))
                right = _switched(right, change, load(w + size), load(v + size))
                _keep(states + (k + up) * 6 * size, left, right)
                k += 2 * up - 1
        out = kinks.scores + (row * kinks.score_step + unit)
        for j in range(cells):
            state, t = states + places[j], splat(states, ts[j])
            store(out + j * step, at_least(_value(state, t), floor))
            store(out + (j * step + size), at_least(_value(state + 3 * size, t), floor))


@inline
def _add_line(kinks: Kinks, line: int, column: int, cells: int, scratch: Floats) -> None:
    survey, size, step = kinks.survey, kinks.input_step, kinks.step
    width, a, layer, span = survey.width, survey.a[line], survey.layers[0], kinks.changes + 2 * size
    kinks.keys[0] = span[0] = span[1] = 0.0
    for j in range(cells):
        kinks.keys[1 + j] = survey.b[column + j]
        span[0], span[1] = min(span[0], kinks.keys[1 + j]), max(span[1], kinks.keys[1 + j])
    mix(kinks.weights, kinks.second, kinks.inputs * step, a, 0.0, False)
    sums, values = survey.sums + (line * survey.columns + column), scratch + layer.output
    for start in range(0, survey.rows, width):
        chunk = survey.chunks + start // width * survey.chunk_step
        count = min(width, survey.rows - start)
        _start_rows(kinks, chunk, a)
        for row in range(count):
            ps, qs = kinks.crossings + 2 * row * size, chunk + (3 * row + 2) * size
            _score_row(kinks, row, _sort_switches(kinks, ps, qs, cells, span), cells)
        for j in range(cells):
            scores = Matrix(kinks.scores + j * step, kinks.score_step)
            transpose(Matrix(values, width), scores, width, layer.units, 0)
            mix(scratch, survey.parameters, survey.parameter_step, a, survey.b[column + j], False)
            sums[j] += finish_chunk(survey, chunk + 3 * size * width, count, scratch)


@kernel
def add_losses_by_kinks(kinks: Kinks, first: int, last: int, scratch: Floats) -> None:
    """For stretches `first` to `last`; each line of cells is cut into stretches of `CELLS`."""
    columns = kinks.survey.columns
    stretches = (columns + CELLS - 1) // CELLS
    for stretch in range(first, last):
        column = stretch % stretches * CELLS
        _add_line(kinks, stretch // stretches, column, min(CELLS, columns - column), scratch)
