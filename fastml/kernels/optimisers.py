"""Learning-rate schedules and the update rules."""

import math
from typing import NamedTuple

from fastml.kernels.compiler import inline, routine
from fastml.kernels.elementary import flush
from fastml.kernels.memory import Floats, Struct, prefetch, prefetch_to_write, struct
from fastml.kernels.product import Matrix
from fastml.kernels.vectors import (
    at_least,
    by_dtype,
    fma,
    lanes,
    largest,
    load,
    splat,
    sqrt,
    store,
)

# RECORD changes no weight: it leaves the gradient in `first_moments`.
RECORD, DESCENT, MOMENTUM, NESTEROV, ADAM = range(5)

SCHEDULES = ("constant", "invscaling", "linear", "cosine")
CONSTANT, INVERSE, LINEAR, COSINE = range(len(SCHEDULES))
_WARM_UP = 0.1  # the share of a linear or cosine schedule in which the rate rises
_AHEAD = 768  # numbers: about as long as another core takes to hand a cache line over
_FLUSH_EVERY = 16  # updates: too few for the usual decay to carry what is left into denormals


@struct
class Optimiser(Struct):
    kind: int
    first_moments: Floats = None
    second_moments: Floats = None
    beta_1: float = 0.0  # also the momentum
    beta_2: float = 0.0
    epsilon: float = 0.0
    alpha: float = 0.0
    weight_decay: float = 0.0
    schedule: int = 0
    power: float = 0.0
    schedule_start: int = 0  # in updates
    schedule_length: int = 0
    updates: int = 0
    moments_start: int = 0  # the update at which the moments were zero
    # For the update under way:
    rate_factor: float = 0.0
    adam_factor: float = 0.0
    adam_epsilon: float = 0.0


@inline
def _rate_factor(optimiser: Optimiser) -> float:
    if optimiser.schedule == CONSTANT:
        return 1.0
    if optimiser.schedule == INVERSE:
        return math.pow(optimiser.updates + 1.0, -optimiser.power)
    progress = (optimiser.updates - optimiser.schedule_start + 0.5) / optimiser.schedule_length
    if progress < _WARM_UP:
        return progress / _WARM_UP
    left = (1.0 - progress) / (1.0 - _WARM_UP)
    return left if optimiser.schedule == LINEAR else 0.5 - 0.5 * math.cos(math.pi * left)


@inline
def _bias_correction(beta: float, updates: int) -> float:
    return 1.0 if (1.0 - beta) * updates > 40.0 else 1.0 - math.pow(beta, float(updates))


@inline
def begin_update(optimiser: Optimiser) -> None:
    optimiser.rate_factor = _rate_factor(optimiser)
    optimiser.updates += 1
    if optimiser.kind == ADAM:
        age = optimiser.updates - optimiser.moments_start
        root = math.sqrt(_bias_correction(optimiser.beta_2, age))
        optimiser.adam_factor = root / _bias_correction(optimiser.beta_1, age)
        optimiser.adam_epsilon = optimiser.epsilon * root


class Span(NamedTuple):
    """Rows of weights from `start` on, then a row of `biases`, which take no penalty or decay."""

    start: int
    rows: int
    columns: int
    step: int
    biases: int


class Gradient(NamedTuple):
    """Row i is `factors[i] * first[i] + second[i]`; a step of 0 repeats a row.

    Adam waits for its divisions, so this last step of the gradient costs no time.
    """

    factors: Matrix
    first: Matrix
    second: Matrix
    biases: Floats  # stands for the scaled `first` in the last row


@inline
def _ask_for(theta: Floats, first: Floats, second: Floats, i: int) -> None:
    """Other cores may have read these weights, and written these slopes."""
    prefetch_to_write(theta + i)
    prefetch(first + i)
    prefetch(second + i)


@routine
def descend(
    optimiser: Optimiser, theta: Floats, span: Span, slopes: Gradient, rate: float
) -> float:
    """Update a span of `theta`, and return the largest magnitude in its gradient."""
    kind, first, second = optimiser.kind, optimiser.first_moments, optimiser.second_moments
    rate *= optimiser.rate_factor
    step = splat(theta, -rate * optimiser.adam_factor if kind == ADAM else -rate)
    alpha, shrink = splat(theta, optimiser.alpha), splat(theta, 1 - rate * optimiser.weight_decay)
    beta_1, beta_2 = splat(theta, optimiser.beta_1), splat(theta, optimiser.beta_2)
    rest_1, rest_2 = splat(theta, 1 - optimiser.beta_1), splat(theta, 1 - optimiser.beta_2)
    epsilon, steepest = splat(theta, optimiser.adam_epsilon), splat(theta, 0.0)
    end = span.start + span.rows * span.step + span.biases
    for row in range(span.rows + 1):
        start = span.start + row * span.step
        added = slopes.second.data + (row * slopes.second.step - start)
        if row < span.rows:
            factor = splat(theta, slopes.factors.data[row * slopes.factors.step])
            scaled = slopes.first.data + (row * slopes.first.step - start)
            stop = start + span.columns
        else:
            factor, alpha, shrink = splat(theta, 1.0), splat(theta, 0.0), splat(theta, 1.0)
            scaled, stop = slopes.biases + -start, end
        for i in range(start, stop, lanes(theta)):
            _ask_for(theta, scaled, added, min(i + _AHEAD, end - 1))
            weights = load(theta + i)
            direction = slope = fma(weights, alpha, fma(factor, load(scaled + i), load(added + i)))
            steepest = at_least(steepest, abs(slope))
            if kind == ADAM:
                mean = fma(load(first + i), beta_1, slope * rest_1)
                # The floor keeps the square of a dead unit from decaying into denormals.
                fresh = fma(slope * rest_2, slope, by_dtype(theta, 1e-36, 1e-300))
                square = fma(load(second + i), beta_2, fresh)
                store(first + i, mean)
                store(second + i, square)
                direction = mean / (sqrt(square) + epsilon)
            elif kind == RECORD:
                store(first + i, slope)
                continue
            elif kind != DESCENT:
                velocity = fma(load(first + i), beta_1, slope)
                store(first + i, velocity)
                direction = fma(velocity, beta_1, slope) if kind == NESTEROV else velocity
            store(theta + i, fma(direction, step, weights * shrink))
    if kind != RECORD and optimiser.updates % _FLUSH_EVERY == 0:
        for i in range(span.start, end, lanes(theta)):
            store(theta + i, flush(load(theta + i)))
            if first:
                store(first + i, flush(load(first + i)))
    result: float = largest(steepest)
    return result
