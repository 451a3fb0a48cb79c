"""The products of all pairs of a table's columns, in one pass."""

import math

from fastml.kernels.compiler import inline, kernel, routine, task_address
from fastml.kernels.forward import load_inputs
from fastml.kernels.memory import Doubles, Floats, Struct, struct
from fastml.kernels.product import Ends, Matrix, Shape, Strided, multiply
from fastml.kernels.records import Worker
from fastml.kernels.team import Team, share
from fastml.kernels.tile import PANEL_VECTORS, PLAIN
from fastml.kernels.vectors import lanes, load, store


@struct
class Sums(Struct):
    """For the rows from `position` to `stop`."""

    worker: Worker  # only its inputs are used
    position: int
    stop: int
    out: Floats  # rows of `step` numbers
    step: int
    targets: Floats  # (rows, outputs)
    outputs: int
    scratch: Floats  # a chunk of rows, `step` apart


@struct
class Products(Struct):
    team: Team
    parts: list[Sums]
    count: int
    rows_a_call: int  # of each part
    weights: Doubles = None  # of the table's rows; null: all ones


@inline
def _load_chunk(worker: Worker, start: int, last: int) -> int:
    count = min(worker.plan.capacity, last - start)
    for i in range(count):
        worker.picked[i] = start + i
    load_inputs(worker, 0, count)
    return count


@inline
def _add_products(sums: Sums, weights: Doubles, first: int, last: int) -> None:
    worker, scratch, step = sums.worker, sums.scratch, sums.step
    layer = worker.plan.layers[0]
    size, panel = layer.inputs + 1 + sums.outputs, PANEL_VECTORS * lanes(scratch)
    for start in range(first, last, worker.plan.capacity):
        count = _load_chunk(worker, start, last)
        for i in range(count):
            root = math.sqrt(weights[start + i]) if weights else 1.0
            row, cells = scratch + i * step, worker.cells + (layer.source + i * layer.source_step)
            for column in range(0, layer.inputs, lanes(row)):
                store(row + column, load(cells + column) * root)
            row[layer.inputs] = root
            for unit in range(sums.outputs):
                row[layer.inputs + 1 + unit] = (
                    root * sums.targets[(start + i) * sums.outputs + unit]
                )
        for column in range(0, size, panel):
            out, stop = Matrix(sums.out + column, step), min(column + panel, size)
            left, right = Strided(scratch, 1, step), Matrix(scratch + column, step)
            multiply(out, left, right, Shape(stop, stop - column, count), Ends(out, PLAIN, scratch))
    for below in range(size):  # only the upper triangle is complete
        for column in range(below):
            sums.out[below * step + column] = sums.out[column * step + below]


@routine
def _add_parts(job: Products, thread: int) -> None:
    for index in range(thread, job.count, job.team.active):
        sums = job.parts[index]
        last = min(sums.position + job.rows_a_call, sums.stop)
        _add_products(sums, job.weights, sums.position, last)
        sums.position = last


@kernel
def add_gram(job: Products) -> None:
    """Add Σ w·aaᵀ for a = (inputs, 1, targets) over the next rows of each part."""
    share(job.team, task_address(_add_parts, job), job)
