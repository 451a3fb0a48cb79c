"""First and second moments of a table's columns, in one pass each."""

import math

from fastml.kernels.compiler import inline, kernel
from fastml.kernels.forward import load_inputs
from fastml.kernels.memory import Doubles, Floats, Struct, struct
from fastml.kernels.product import Ends, Matrix, Shape, Strided, multiply
from fastml.kernels.records import Worker
from fastml.kernels.tile import PANEL_VECTORS, PLAIN
from fastml.kernels.vectors import at_least, fma, lanes, load, splat, store, where


@struct
class Sums(Struct):
    """Where a pass adds its results: rows of `step` numbers."""

    worker: Worker  # only its inputs are used
    weights: Doubles  # of the table's rows; null: all ones
    out: Floats
    step: int
    targets: Floats = None  # (rows, outputs)
    outputs: int = 0
    scratch: Floats = None  # a chunk of rows, `step` apart


@inline
def _load_chunk(worker: Worker, start: int, last: int) -> int:
    count = min(worker.plan.capacity, last - start)
    for i in range(count):
        worker.picked[i] = start + i
    load_inputs(worker, 0, count)
    return count


@kernel
def add_column_sums(sums: Sums, first: int, last: int) -> None:
    """Rows of `out`: Σw, Σwx and Σwx² where x is not NaN, then the largest |x| and NaN's Σw."""
    worker, out, step = sums.worker, sums.out, sums.step
    layer = worker.plan.layers[0]
    for start in range(first, last, worker.plan.capacity):
        count = _load_chunk(worker, start, last)
        for column in range(0, layer.inputs, lanes(out)):
            cells, totals = worker.cells + (layer.source + column), out + column
            seen = linear = square = missing = splat(out, 0.0)
            extent = load(totals + 3 * step)
            for i in range(count):
                x = load(cells + i * layer.source_step)
                weight = splat(out, sums.weights[start + i] if sums.weights else 1.0)
                extent = at_least(extent, abs(x))
                is_number = x == x
                x, counted = where(is_number, x, 0.0), where(is_number, weight, 0.0)
                seen, missing = seen + counted, missing + (weight - counted)
                linear, square = fma(x, weight, linear), fma(x * weight, x, square)
            store(totals, load(totals) + seen)
            store(totals + step, load(totals + step) + linear)
            store(totals + 2 * step, load(totals + 2 * step) + square)
            store(totals + 3 * step, extent)
            store(totals + 4 * step, load(totals + 4 * step) + missing)


@kernel
def add_gram(sums: Sums, first: int, last: int) -> None:
    """Add Σ w·aaᵀ for a = (inputs, 1, targets). Only the upper triangle is complete."""
    worker, scratch, step = sums.worker, sums.scratch, sums.step
    layer = worker.plan.layers[0]
    size, panel = layer.inputs + 1 + sums.outputs, PANEL_VECTORS * lanes(scratch)
    for start in range(first, last, worker.plan.capacity):
        count = _load_chunk(worker, start, last)
        for i in range(count):
            root = math.sqrt(sums.weights[start + i]) if sums.weights else 1.0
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
