"""Losses and their derivatives. Outputs lie unit by unit, so a vector holds many rows."""

from typing import NamedTuple

from fastml.kernels.compiler import inline, routine
from fastml.kernels.elementary import exp, flush, log, log1p
from fastml.kernels.memory import Doubles, Floats, Int32s, Ints, Struct, struct
from fastml.kernels.vectors import (
    Vector,
    at_least,
    clip,
    fma,
    keep_first,
    lanes,
    load,
    splat,
    store,
    total,
    where,
)

# RESIDUAL is every loss whose slope is clip(stiffness * residual, low, high):
# squared, absolute, Huber and quantile.
RESIDUAL, POISSON, LOGISTIC, SOFTMAX = range(4)


@struct
class Loss(Struct):
    kind: int
    outputs: int
    gain: float  # of each output's slope
    units: Doubles  # of each output's reported loss
    stiffness: float = 0.0
    lows: Doubles = None
    highs: Doubles = None
    smoothing: float = 0.0  # of labels; it changes slopes, not the reported loss


@struct
class Targets(Struct):
    values: Floats = None  # (rows, outputs), or else:
    labels: Int32s = None  # (rows,), for a softmax, or else:
    are_inputs: int = 0  # the caller copies them, once it has loaded the rows
    weights: Floats = None  # (rows,), with mean 1; null: all ones


class Outputs(NamedTuple):
    """Some rows of a batch. `scores` and `targets` are (outputs, rows), `step` apart."""

    scores: Floats
    targets: Floats
    step: int
    weights: Floats
    losses: Floats


@routine
def gather_targets(targets: Targets, outputs: int, picked: Ints, count: int, to: Outputs) -> None:
    values, labels, weights = targets.values, targets.labels, targets.weights
    for unit in range(outputs):
        line = to.targets + unit * to.step
        if labels:
            for i in range(0, count, lanes(line)):
                store(line + i, splat(line, 0.0))
        elif values:
            for i in range(count):
                line[i] = values[picked[i] * outputs + unit]
    if labels:
        for i in range(count):
            to.targets[labels[picked[i]] * to.step + i] = 1.0
    if weights:
        for i in range(count):
            to.weights[i] = weights[picked[i]]


@inline
def loss_and_slope(loss: Loss, unit: int, score: Vector, target: Vector) -> tuple[Vector, Vector]:
    """For every loss that treats its outputs one by one."""
    if loss.kind == RESIDUAL:
        residual = score - target
        slope = clip(residual * loss.stiffness, loss.lows[unit], loss.highs[unit])
        return slope * fma(slope, -0.5 / loss.stiffness, residual), slope
    if loss.kind == POISSON:  # half the deviance; the score is the logarithm of the mean
        slope = exp(score) - target
        return fma(target, log(target) - score, slope), slope
    odds = exp(-abs(score))
    chance = where(score < 0.0, odds, 1.0) / (odds + 1.0)
    value = fma(-target, score, at_least(score, 0.0)) + log1p(odds)
    return value, chance - fma(target, 1.0 - loss.smoothing, 0.5 * loss.smoothing)


@inline
def highest_score(scores: Floats, step: int, outputs: int) -> Vector:
    top = load(scores)
    for unit in range(1, outputs):
        top = at_least(load(scores + unit * step), top)
    return top


@inline
def _weighed(value: Vector, weight: Vector) -> Vector:
    """A row without weight counts for nothing, even if its value has overflowed."""
    return where(weight == 0.0, 0.0, value * weight)


@inline
def _softmax(loss: Loss, scores: Floats, targets: Floats, step: int, gain: Vector) -> Vector:
    top = highest_score(scores, step, loss.outputs)
    partition, matched = splat(top, 0.0), splat(top, 0.0)
    for unit in range(loss.outputs):
        shifted = load(scores + unit * step) - top
        matched = fma(load(targets + unit * step), shifted, matched)
        power = exp(shifted)
        partition += power
        store(scores + unit * step, power)
    share = 1.0 / partition
    kept, spread = 1.0 - loss.smoothing, loss.smoothing / loss.outputs
    for unit in range(loss.outputs):
        wanted = fma(load(targets + unit * step), kept, spread)
        slope = fma(load(scores + unit * step), share, -wanted)
        store(scores + unit * step, flush(_weighed(slope, gain)))
    return log(partition) - matched


@routine
def apply_loss(loss: Loss, at: Outputs, count: int, batch_rows: int) -> None:
    """Write each row's weighted loss, and replace the scores by the batch loss's slopes."""
    for i in range(0, count, lanes(at.scores)):
        weights = load(at.weights + i)
        gain = weights * (loss.gain / batch_rows)
        if loss.kind == SOFTMAX:
            value = _softmax(loss, at.scores + i, at.targets + i, at.step, gain)
        else:
            value = splat(gain, 0.0)
            for unit in range(loss.outputs):
                cell = unit * at.step + i
                scores, targets = load(at.scores + cell), load(at.targets + cell)
                part, slope = loss_and_slope(loss, unit, scores, targets)
                value = fma(part, loss.units[unit], value)
                store(at.scores + cell, flush(_weighed(slope, gain)))
        store(at.losses + i, _weighed(value, weights))


@inline
def add_up(numbers: Floats, count: int) -> float:
    """The sum of `count` numbers, in an order that depends on nothing else."""
    sums = splat(numbers, 0.0)
    for i in range(0, count, lanes(numbers)):
        sums += keep_first(load(numbers + i), count - i)
    result: float = total(sums)
    return result
