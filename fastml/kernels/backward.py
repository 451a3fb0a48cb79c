"""The backward pass, and the gradient of a block of parameters."""

from fastml.kernels.compiler import inline, routine
from fastml.kernels.dots import dots
from fastml.kernels.forward import rows_at
from fastml.kernels.losses import add_up
from fastml.kernels.memory import Floats, Struct, struct
from fastml.kernels.product import Ends, Matrix, Shape, Strided
from fastml.kernels.records import Layer, Worker
from fastml.kernels.skipping import is_sparse, multiply_flipped, multiply_skipping
from fastml.kernels.tile import GATE, PLAIN, SCALE
from fastml.kernels.vectors import lanes, load, splat, store, where


@struct
class Block(Struct):
    """Stored rows of one layer's weights; the layer's last block takes the biases too."""

    layer: Layer
    is_head: int
    first_row: int
    rows: int
    start: int  # in θ
    first_bias: int
    stop: int
    rate: float
    is_sparse: int  # `add_sparse_gradient` does the weights
    may_flip: int  # its deltas are half zeros, and its source may have none
    is_transposed: int  # the backward pass reads a copy, which must follow each update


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


@inline
def _bias_gradient(worker: Worker, block: Block, count: int, out: Floats, start: Floats) -> None:
    layer = block.layer
    deltas = Matrix(worker.cells + layer.deltas, layer.output_step)
    if block.is_head:
        for unit in range(0, layer.units, lanes(out)):
            store(out + unit, load(start + unit))
        for unit in range(layer.units):
            out[unit] += add_up(deltas.data + unit * deltas.step, count)
    else:
        ones, ends = Strided(worker.plan.ones, 0, 1), Ends(Matrix(start, 0), PLAIN, out)
        multiply_skipping(Matrix(out, 0), ones, deltas, Shape(1, layer.units, count), ends)


@inline
def _clear_gaps(out: Matrix, rows: int, columns: int) -> None:
    """Zero the whole vectors between rows, where another block may have left its gradient."""
    for column in range(columns + -columns % lanes(out.data), out.step, lanes(out.data)):
        for row in range(rows):
            store(out.data + (row * out.step + column), splat(out.data, 0.0))


@routine
def block_gradient(worker: Worker, block: Block, count: int, out: Floats, add: int) -> None:
    """The block's gradient over the first `count` rows, put in `out` or added to it."""
    layer, cells, zeros = block.layer, worker.cells, worker.plan.zeros
    if not block.is_sparse:
        if block.is_head:  # Wᵀ's gradient, δᵀ·source
            first = cells + (layer.deltas + block.first_row * layer.output_step)
            left = Strided(first, layer.output_step, 1)
            right = Matrix(cells + layer.source, layer.source_step)
            step, columns = layer.unit_step, layer.inputs
        else:  # sourceᵀ·δ
            left = Strided(cells + (layer.source + block.first_row), 1, layer.source_step)
            right = Matrix(cells + layer.deltas, layer.output_step)
            step, columns = layer.input_step, layer.units
        shape = Shape(block.rows, columns, count)
        if block.may_flip and not is_sparse(left, shape):
            source = Matrix(left.data, left.column_step)
            multiply_flipped(Matrix(out, step), source, right, shape, zeros)
        else:
            ends = Ends(Matrix(out, step) if add else Matrix(zeros, 0), PLAIN, out)
            multiply_skipping(Matrix(out, step), left, right, shape, ends)
        if not add:
            _clear_gaps(Matrix(out, step), block.rows, columns)
    if block.first_bias < block.stop:
        biases = out + (block.first_bias - block.start)
        _bias_gradient(worker, block, count, biases, biases if add else zeros)
