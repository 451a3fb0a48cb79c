"""A network's loss at many points θ + a·u + b·v of a plane.

The first layer's pre-activations are linear in a and b, so they are mixed from three products
that are taken once. Values lie unit by unit, so every layer fills its vectors however narrow
it is, and the biases are the weights of one more unit that is always 1.
"""

from fastml.kernels.activations import IDENTITY, RELU, activate
from fastml.kernels.compiler import inline, kernel, routine
from fastml.kernels.losses import Loss, Outputs, add_up, apply_loss
from fastml.kernels.memory import Doubles, Floats, Struct, null, struct
from fastml.kernels.product import Ends, Matrix, Shape, Strided, multiply
from fastml.kernels.records import Layer
from fastml.kernels.tile import PLAIN, RECTIFY
from fastml.kernels.vectors import at_least, fma, lanes, load, splat, store, where


@struct
class Survey(Struct):
    """A slab of rows, cut into chunks of `width`, and the cells to which it adds its losses.

    A chunk holds lines of `width` numbers: the first layer's pre-activations under θ, u and v,
    then the targets, then the rows' weights.
    """

    layers: list[Layer]  # a later layer's `weights` are (units, inputs + 1)
    depth: int
    parameters: Floats  # (3, parameter_step): the later layers of θ, u and v
    parameter_step: int
    loss: Loss | None = None  # null: count mistakes
    chunks: Floats = None
    chunk_step: int = 0
    width: int
    block: int = 0  # rows that stay in the cache while the cells go by
    zeros: Floats  # one line
    a: Doubles = None
    b: Doubles = None
    columns: int = 0
    sums: Doubles = None  # (len(a), columns)
    rows: int = 0


@inline
def mix(out: Floats, three: Floats, size: int, a: float, b: float, rectify: bool) -> None:
    u, v = three + size, three + 2 * size
    for i in range(0, size, lanes(out)):
        mixed = fma(load(v + i), b, fma(load(u + i), a, load(three + i)))
        store(out + i, at_least(mixed, 0.0) if rectify else mixed)


@inline
def _finish_layer(layer: Layer, values: Floats, width: int) -> None:
    size = layer.units * width
    if layer.activation != RELU and layer.activation != IDENTITY:
        vector = lanes(values)  # as a row each, which makes the inner loop the long one
        activate(layer.activation, Matrix(values, vector), size // vector, vector, null(values))
    for i in range(size, size + width, lanes(values)):
        store(values + i, splat(values, 1.0))


@inline
def _mark_mistakes(at: Outputs, outputs: int, count: int) -> None:
    """One output says yes if it is positive; of several, the first of the highest wins."""
    for i in range(0, count, lanes(at.scores)):
        top, target = load(at.scores + i), load(at.targets + i)
        right = where(top > 0.0, target, 1.0 - target) if outputs == 1 else target
        for unit in range(1, outputs):
            score = load(at.scores + (unit * at.step + i))
            right = where(score > top, load(at.targets + (unit * at.step + i)), right)
            top = at_least(score, top)
        store(at.losses + i, fma(top, 0.0, 1.0 - right) * load(at.weights + i))


@routine
def finish_chunk(survey: Survey, targets: Floats, count: int, scratch: Floats) -> float:
    """The sum of the rows' losses, given the first layer's pre-activations, rectified if ReLU."""
    width, layer = survey.width, survey.layers[0]
    values = scratch + layer.output
    for index in range(1, survey.depth):
        _finish_layer(layer, values, width)
        layer = survey.layers[index]
        multiply(
            Matrix(scratch + layer.output, width),
            Strided(scratch + layer.weights, layer.inputs + 1, 1),
            Matrix(values, width),
            Shape(layer.units, count, layer.inputs + 1),
            Ends(Matrix(survey.zeros, 0), RECTIFY if layer.activation == RELU else PLAIN, values),
        )
        values = scratch + layer.output
    losses = values + layer.units * width
    outputs = Outputs(values, targets, width, targets + layer.units * width, losses)
    if survey.loss:
        apply_loss(survey.loss, outputs, count, 1)
    else:
        _mark_mistakes(outputs, layer.units, count)
    return add_up(losses, count)


@kernel
def add_losses(survey: Survey, first: int, last: int, scratch: Floats) -> None:
    """For cells `first` to `last`. Each adds its chunks in order, whatever the other cells are."""
    layer = survey.layers[0]
    size = layer.units * survey.width
    for block in range(0, survey.rows, survey.block):
        for cell in range(first, last):
            a, b = survey.a[cell // survey.columns], survey.b[cell % survey.columns]
            mix(scratch, survey.parameters, survey.parameter_step, a, b, False)
            running = survey.sums[cell]
            for row in range(block, min(block + survey.block, survey.rows), survey.width):
                chunk = survey.chunks + row // survey.width * survey.chunk_step
                count = min(survey.width, survey.rows - row)
                mix(scratch + layer.output, chunk, size, a, b, layer.activation == RELU)
                running += finish_chunk(survey, chunk + 3 * size, count, scratch)
            survey.sums[cell] = running
