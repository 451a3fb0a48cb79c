"""A block of parameters: its gradient, and its transposed copy."""

from fastml.kernels.compiler import inline, routine
from fastml.kernels.losses import add_up
from fastml.kernels.memory import Floats, Struct, struct
from fastml.kernels.product import Ends, Matrix, Shape, Strided
from fastml.kernels.records import Layer, Worker
from fastml.kernels.skipping import is_sparse, multiply_flipped, multiply_skipping
from fastml.kernels.tile import PLAIN
from fastml.kernels.transpose import transpose
from fastml.kernels.vectors import lanes, load, store


@struct
class Block(Struct):
    """Stored rows of one layer's weights; the layer's last block takes the biases too."""

    layer: Layer
    is_head: int
    first_row: int
    rows: int
    columns: int
    step: int
    start: int  # in θ
    biases: int  # how many follow the rows
    rate: float
    is_sparse: int  # `sparse_gradient` does the weights
    may_flip: int  # its deltas are half zeros, and its source may have none
    is_transposed: int  # the backward pass reads a copy, which must follow each update


@inline
def operands(worker: Worker, block: Block, first: int) -> tuple[Strided, Matrix]:
    """The gradient of the block's weights is their product, over the rows from `first` on."""
    layer, cells = block.layer, worker.cells
    source = Matrix(cells + (layer.source + first * layer.source_step), layer.source_step)
    if block.is_head:  # Wᵀ's gradient, δᵀ·source
        deltas = cells + (layer.deltas + block.first_row * layer.output_step + first)
        return Strided(deltas, layer.output_step, 1), source
    deltas = cells + (layer.deltas + first * layer.output_step)
    return Strided(source.data + block.first_row, 1, source.step), Matrix(deltas, layer.output_step)


@routine
def bias_gradient(
    worker: Worker, block: Block, rows: tuple[int, int], out: Floats, add: int
) -> None:
    """As `block_gradient`, but only for the biases."""
    (first, count), layer = rows, block.layer
    out += block.rows * block.step
    start = out if add else worker.plan.zeros
    if block.is_head:
        deltas = worker.cells + (layer.deltas + first)
        for unit in range(0, block.biases, lanes(out)):
            store(out + unit, load(start + unit))
        for unit in range(block.biases):
            out[unit] += add_up(deltas + unit * layer.output_step, count)
    elif block.biases:
        ones, ends = Strided(worker.plan.ones, 0, 1), Ends(Matrix(start, 0), PLAIN, out)
        shape = Shape(1, block.biases, count)
        multiply_skipping(Matrix(out, 0), ones, operands(worker, block, first)[1], shape, ends)


@routine
def block_gradient(
    worker: Worker, block: Block, rows: tuple[int, int], out: Floats, add: int
) -> None:
    """The block's gradient over the cells' `rows` (first, count), put in `out` or added to it."""
    left, right = operands(worker, block, rows[0])
    shape, zeros = Shape(block.rows, block.columns, rows[1]), worker.plan.zeros
    result = Matrix(out, block.step)
    if block.may_flip and not is_sparse(left, shape):
        multiply_flipped(result, Matrix(left.data, left.column_step), right, shape, zeros, add)
    elif not block.is_sparse:
        ends = Ends(result if add else Matrix(zeros, 0), PLAIN, out)
        multiply_skipping(result, left, right, shape, ends)
    bias_gradient(worker, block, rows, out, add)


@routine
def refresh_transposed(worker: Worker, block: Block) -> None:
    layer = block.layer
    if block.is_transposed:
        out = Matrix(worker.transposes + (layer.transposed + block.first_row), layer.source_step)
        transpose(out, Matrix(worker.theta + block.start, block.step), block.rows, block.columns, 0)
