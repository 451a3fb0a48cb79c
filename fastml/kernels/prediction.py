"""From rows of a table to predictions in float64."""

import math

import numpy as np

from fastml.kernels.backward import backward
from fastml.kernels.compiler import inline, kernel, routine
from fastml.kernels.elementary import exp, sigmoid
from fastml.kernels.forward import forward, load_inputs
from fastml.kernels.losses import highest_score
from fastml.kernels.memory import (
    Bytes,
    Doubles,
    Floats,
    Struct,
    allocate,
    local_copy,
    release,
    struct,
    view_as,
)
from fastml.kernels.records import Layer, Worker
from fastml.kernels.vectors import keep_first, lanes, load, splat, store, total, where

# What is made of the head's scores. BINARY gives two columns from one score, and CLASS
# one 64-bit integer: the place of the highest score, or whether the only one is positive.
SCORE, EXPONENTIAL, CHANCE, BINARY, SOFTMAX, CLASS = range(6)
DONE, BAD_INPUT, OVERFLOW, NO_MEMORY = range(4)


@struct
class Predictor(Struct):
    """Never written to, so that any number of threads may predict with it at once."""

    worker: Worker  # without cells
    link: int
    width: int  # of a prediction
    offsets: Doubles  # a prediction is link(score) * scale + offset
    scales: Doubles


@routine
def _apply_link(link: int, scores: Floats, head: Layer, count: int) -> None:
    for i in range(0, count, lanes(scores)):
        top = highest_score(scores + i, head.output_step, head.units)
        for unit in range(head.units):
            cell = scores + (unit * head.output_step + i)
            score = load(cell)
            if link == BINARY:  # the rarer class's chance keeps its digits; the sign says which
                chance = sigmoid(-abs(score))
                store(cell, where(score > 0.0, -chance, chance))
            elif link == CHANCE:
                store(cell, sigmoid(score))
            else:
                store(cell, exp(score - top if link == SOFTMAX else score))


@inline
def _write_quantities(
    predictor: Predictor, scores: Floats, head: Layer, count: int, out: Doubles
) -> None:
    for unit in range(head.units):
        line, width = scores + unit * head.output_step, predictor.width
        scale, offset = predictor.scales[unit], predictor.offsets[unit]
        for i in range(count):
            out[i * width + unit] = line[i] * scale + offset


@inline
def _write_classes(link: int, scores: Floats, head: Layer, out: Doubles) -> None:
    """One row's class, or the chances of its classes."""
    step = head.output_step
    if link == CLASS:
        best, top = 0, scores[0]
        for unit in range(1, head.units):
            best = unit if scores[unit * step] > top else best
            top = max(top, scores[unit * step])
        view_as(out, np.int64)[0] = best if head.units > 1 else int(top > 0.0)
    elif link == BINARY:
        rarer, is_first = abs(scores[0]), int(math.copysign(1.0, scores[0]) < 0.0)
        out[1 - is_first], out[is_first] = rarer, 1.0 - rarer
    else:
        partition = 0.0
        for unit in range(head.units):
            partition += scores[unit * step]
        share = 1.0 / partition
        for unit in range(head.units):
            out[unit] = scores[unit * step] * share


@inline
def _all_finite(scores: Floats, head: Layer, count: int) -> bool:
    check = splat(scores, 0.0)
    for unit in range(head.units):
        for i in range(0, count, lanes(scores)):
            check += keep_first(load(scores + (unit * head.output_step + i)) * 0.0, count - i)
    return bool(total(check) == 0.0)


@routine
def predict_rows(predictor: Predictor, data: Bytes, first: int, last: int, out: Doubles) -> int:
    """Predict rows `first` to `last` of the worker's table, whose cells lie at `data`."""
    worker, table = local_copy(predictor.worker), local_copy(predictor.worker.table)
    plan, link, width = worker.plan, predictor.link, predictor.width
    table.data, worker.table = data, table
    worker.cells = allocate(worker.theta, plan.size)
    if not worker.cells:
        return NO_MEMORY
    worker.picked = picked = view_as(worker.cells + plan.picked, np.int64)
    head = plan.layers[plan.depth - 1]
    scores, status = worker.cells + head.output, DONE
    for start in range(first, last, plan.capacity):
        count = min(plan.capacity, last - start)
        for i in range(count):
            picked[i] = start + i
        if not load_inputs(worker, 0, count):
            status = BAD_INPUT
            break
        forward(worker, 0, count, 0, (0, 0))
        if link == EXPONENTIAL:  # first, as it may overflow too
            _apply_link(link, scores, head, count)
        if not _all_finite(scores, head, count):
            status = OVERFLOW
            break
        if CHANCE <= link <= SOFTMAX:
            _apply_link(link, scores, head, count)
        if link <= CHANCE:
            _write_quantities(predictor, scores, head, count, out + start * width)
        else:
            for i in range(count):
                _write_classes(link, scores + i, head, out + (start + i) * width)
    release(worker.cells)
    return status


@kernel
def predict(predictor: Predictor, data: Bytes, first: int, last: int, out: Doubles) -> int:
    return predict_rows(predictor, data, first, last, out)


# One stage each for the picked rows, for callers that read the cells themselves. They are apart
# so that a caller compiles only the stages that it uses.


@kernel
def load_stage(worker: Worker, count: int) -> int:
    return load_inputs(worker, 0, count)


@kernel
def forward_stage(worker: Worker, count: int) -> None:
    forward(worker, 0, count, 0, (0, 0))


@kernel
def backward_stage(worker: Worker, count: int) -> None:
    backward(worker, 0, count, 0)
