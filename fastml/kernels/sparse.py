"""The first layer on CSR rows, in time proportional to their stored entries."""

from fastml.kernels.compiler import routine
from fastml.kernels.memory import Floats
from fastml.kernels.records import Worker
from fastml.kernels.table import sparse_value
from fastml.kernels.vectors import fma, lanes, load, splat, store


@routine
def sparse_forward(worker: Worker, first: int, count: int) -> None:
    """The first layer's pre-activations."""
    table, layer = worker.table, worker.plan.layers[0]
    weights, biases = worker.theta + layer.weights, worker.theta + layer.biases
    out, step, indices = worker.cells + layer.output, layer.input_step, table.indices
    for i in range(first, first + count):
        start, stop = table.row_starts[worker.picked[i]], table.row_starts[worker.picked[i] + 1]
        if worker.plan.depth == 1:
            for unit in range(layer.units):
                score, own = 0.0, weights + unit * layer.unit_step
                for entry in range(start, stop):
                    score += sparse_value(table, entry) * own[indices[entry] * step]
                out[unit * layer.output_step + i] = score + biases[unit]
        else:
            for unit in range(0, layer.units, lanes(out)):
                sums = load(biases + unit)
                for entry in range(start, stop):
                    row = load(weights + (indices[entry] * step + unit))
                    sums = fma(row, sparse_value(table, entry), sums)
                store(out + (i * layer.output_step + unit), sums)


@routine
def sparse_gradient(worker: Worker, count: int, gradient: Floats, add: int) -> None:
    """The first layer's weight gradient, put in `gradient` (laid out as θ is) or added to it."""
    table, layer = worker.table, worker.plan.layers[0]
    out, deltas, indices = gradient + layer.weights, worker.cells + layer.deltas, table.indices
    for i in range(0, 0 if add else layer.biases - layer.weights, lanes(out)):
        store(out + i, splat(out, 0.0))
    for i in range(count):
        start, stop = table.row_starts[worker.picked[i]], table.row_starts[worker.picked[i] + 1]
        if worker.plan.depth == 1:
            for unit in range(layer.units):
                delta, own = deltas[unit * layer.output_step + i], out + unit * layer.unit_step
                for entry in range(start, stop):
                    own[indices[entry]] += sparse_value(table, entry) * delta
        else:
            for unit in range(0, layer.units, lanes(out)):
                row = load(deltas + (i * layer.output_step + unit))
                for entry in range(start, stop):
                    cell = out + (indices[entry] * layer.input_step + unit)
                    store(cell, fma(row, sparse_value(table, entry), load(cell)))
