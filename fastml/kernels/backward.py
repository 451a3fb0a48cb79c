"""The backward pass."""

from fastml.kernels.compiler import inline, routine
from fastml.kernels.dots import dots
from fastml.kernels.forward import rows_at
from fastml.kernels.product import Ends, Matrix, Shape, Strided
from fastml.kernels.records import Layer, Worker
from fastml.kernels.skipping import multiply_skipping
from fastml.kernels.tile import GATE, PLAIN, SCALE
from fastml.kernels.vectors import lanes, load, store, where


@inline
def _pull_back_by_dots(worker: Worker, layer: Layer, row: int, ends: Ends) -> None:
    """One row of δ·Wᵀ without Wᵀ, which a tiny batch could not pay for."""
    out = rows_at(worker, layer.source_deltas, layer.source_step, row).data
    deltas = rows_at(worker, layer.deltas, layer.output_step, row).data
    weights = Matrix(worker.theta + layer.weights, layer.input_step)
    dots(out, weights, layer.inputs, deltas, layer.units, 0.0)
    if ends.end != PLAIN:
        for i in range(0, layer.inputs, lanes(out)):
            delta, factor = load(out + i), load(ends.factor + i)
            store(out + i, where(factor > 0.0, delta, 0.0) if ends.end == GATE else delta * factor)


@routine
def backward(worker: Worker, first: int, count: int, last_layer: int) -> None:
    """From the head's deltas to those of the source of `last_layer`; 0 reaches the inputs."""
    plan = worker.plan
    for index in range(plan.depth - 1, last_layer - 1, -1):
        layer = plan.layers[index]
        end = PLAIN if index == 0 else SCALE if layer.source_slopes else GATE
        factor = rows_at(worker, layer.source_slopes or layer.source, layer.source_step, first)
        zeros = Matrix(plan.zeros, 0)
        if index == plan.depth - 1:
            deltas = Strided(worker.cells + (layer.deltas + first), 1, layer.output_step)
            weights = Matrix(worker.theta + layer.weights, layer.unit_step)
        elif worker.transposes:
            rows = rows_at(worker, layer.deltas, layer.output_step, first)
            deltas = Strided(rows.data, rows.step, 1)
            weights = Matrix(worker.transposes + layer.transposed, layer.source_step)
        else:
            for i in range(count):
                ends = Ends(zeros, end, factor.data + i * factor.step)
                _pull_back_by_dots(worker, layer, first + i, ends)
            continue
        out = rows_at(worker, layer.source_deltas, layer.source_step, first)
        shape = Shape(count, layer.inputs, layer.units)
        multiply_skipping(out, deltas, weights, shape, Ends(zeros, end, factor.data))
