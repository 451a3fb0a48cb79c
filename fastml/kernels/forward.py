"""The forward pass over rows `first` to `first + count` of a worker's cells."""

from fastml.kernels.activations import RELU, activate, drop
from fastml.kernels.compiler import inline, routine
from fastml.kernels.dots import dots
from fastml.kernels.expansion import expand
from fastml.kernels.memory import null
from fastml.kernels.product import Ends, Matrix, Shape, Strided
from fastml.kernels.randomness import draw
from fastml.kernels.records import Layer, Worker
from fastml.kernels.skipping import multiply_skipping
from fastml.kernels.sparse import sparse_forward
from fastml.kernels.table import read_rows
from fastml.kernels.tile import PLAIN, RECTIFY
from fastml.kernels.vectors import lanes

_SCORED_INPUTS = 400  # over one lane's rows: 13 kB with 8 lanes


@inline
def rows_at(worker: Worker, offset: int, step: int, first: int) -> Matrix:
    return Matrix(worker.cells + (offset + first * step), step)


@routine
def load_inputs(worker: Worker, first: int, count: int) -> int:
    """Bring the picked rows into the first layer's source. Returns whether they are finite."""
    plan, layer = worker.plan, worker.plan.layers[0]
    if worker.table.row_starts:
        return 1
    features = rows_at(worker, layer.source, layer.source_step, first)
    if not worker.expansion:
        return read_rows(worker.table, worker.picked + first, count, features)
    columns = rows_at(worker, plan.columns, plan.columns_step, first)
    finite = read_rows(worker.table, worker.picked + first, count, columns)
    expand(worker.expansion, columns, count, features)
    return finite


@inline
def multiply_hidden(worker: Worker, layer: Layer, first: int, count: int, end: int) -> None:
    source = rows_at(worker, layer.source, layer.source_step, first)
    multiply_skipping(
        rows_at(worker, layer.output, layer.output_step, first),
        Strided(source.data, source.step, 1),
        Matrix(worker.theta + layer.weights, layer.input_step),
        Shape(count, layer.units, layer.inputs),
        Ends(Matrix(worker.theta + layer.biases, 0), end, source.data),
    )


@inline
def _score(worker: Worker, head: Layer, first: int, count: int) -> None:
    source = rows_at(worker, head.source, head.source_step, first)
    for unit in range(head.units):
        weights = worker.theta + (head.weights + unit * head.unit_step)
        if head.input_step != 1:
            packed = worker.cells + worker.plan.spare
            for i in range(head.inputs):
                packed[i] = weights[i * head.input_step]
            weights = packed
        scores = worker.cells + (head.output + unit * head.output_step + first)
        dots(scores, source, count, weights, head.inputs, worker.theta[head.biases + unit])


@routine
def forward(worker: Worker, first: int, count: int, given: int, noise: tuple[int, int]) -> None:
    """Leave every layer's output in the cells.

    If `given`, the first layer's pre-activations are there already. `noise` is the update's
    dropout key and the place of the cells' row 0 in its batch.
    """
    plan = worker.plan
    if worker.table.row_starts and not given:
        sparse_forward(worker, first, count)
        given = 1
    for index in range(plan.depth - 1):
        layer = plan.layers[index]
        fused = layer.activation == RELU and not layer.slopes and not given
        if not given:
            multiply_hidden(worker, layer, first, count, RECTIFY if fused else PLAIN)
        given = 0
        if fused:
            continue
        values = rows_at(worker, layer.output, layer.output_step, first)
        slopes = rows_at(worker, layer.slopes, layer.output_step, first).data
        activate(
            layer.activation, values, count, layer.units, slopes if layer.slopes else null(slopes)
        )
        if worker.dropout > 0.0:
            for i in range(count):
                key = draw(noise[0], (noise[1] + first + i) * plan.depth + index)
                at = i * values.step
                drop(values.data + at, slopes + at, layer.units, worker.dropout, key)
    if not given:
        head = plan.layers[plan.depth - 1]
        # So few rows at once that they stay in the first-level cache for all units.
        rows = (_SCORED_INPUTS // (head.inputs + 1) + 1) * lanes(worker.theta)
        for start in range(first, first + count, rows):
            _score(worker, head, start, min(rows, first + count - start))
