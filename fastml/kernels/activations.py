"""Activations with their slopes, and dropout, on rows that are still in the cache."""

import numpy as np

from fastml.kernels.compiler import inline, routine
from fastml.kernels.elementary import sigmoid, tanh
from fastml.kernels.memory import Floats
from fastml.kernels.product import Matrix
from fastml.kernels.randomness import draw_short
from fastml.kernels.stacks import STACK, load_stack, store_stack
from fastml.kernels.vectors import (
    Vector,
    as_element,
    at_least,
    clip,
    fma,
    keep_first,
    lanes,
    load,
    splat,
    store,
    where,
)

ACTIVATIONS = ("identity", "relu", "sigmoid", "hard_sigmoid", "tanh", "silu")
IDENTITY, RELU, SIGMOID, HARD_SIGMOID, TANH, SILU = range(len(ACTIVATIONS))


@inline
def _value_and_slope(kind: int, z: Vector) -> tuple[Vector, Vector]:
    if kind == SILU:
        gate = sigmoid(z)
        value = z * gate
        return value, fma(value, 1.0 - gate, gate)
    if kind == SIGMOID:
        value = sigmoid(z)
        return value, value * (1.0 - value)
    if kind == TANH:
        value = tanh(z)
        return value, fma(-value, value, 1.0)
    if kind == HARD_SIGMOID:
        return clip(fma(z, 1 / 6, 0.5), 0.0, 1.0), where(abs(z) < 3.0, splat(z, 1 / 6), 0.0)
    if kind == RELU:
        return at_least(z, 0.0), where(z > 0.0, splat(z, 1.0), 0.0)
    return z, splat(z, 1.0)


@routine
def activate(kind: int, values: Matrix, rows: int, units: int, slopes: Floats) -> None:
    """In place. `slopes` gets the derivatives, unless it is null. Padding becomes zero."""
    width = lanes(slopes)
    last, count = (units - 1) // width * width, (units - 1) % width + 1
    is_lone = rows == 1
    if is_lone:  # its own vectors make up the stacks
        values, rows, units = Matrix(values.data, width), last // width + 1, width
    for unit in range(0, units, width):
        for row in range(0, rows, STACK):
            cell = row * values.step + unit
            z = load_stack(values.data + cell, values.step, rows - row)
            value, slope = _value_and_slope(kind, z)
            store_stack(values.data + cell, values.step, rows - row, value, units - unit)
            if slopes:
                store_stack(slopes + cell, values.step, rows - row, slope, units - unit)
    if is_lone:
        store(values.data + last, keep_first(load(values.data + last), count))
        if slopes:
            store(slopes + last, keep_first(load(slopes + last), count))


@routine
def drop(values: Floats, slopes: Floats, units: int, rate: float, key: int) -> None:
    """Silence each unit of one row with probability `rate`, and scale the others up."""
    threshold = np.uint32(rate * 2.0**32)
    gain, zero = as_element(values, 1.0 / (1.0 - rate)), as_element(values, 0.0)
    for unit in range(units):
        factor = gain if draw_short(key, unit) >= threshold else zero
        values[unit] *= factor
        slopes[unit] *= factor
