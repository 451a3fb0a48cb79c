"""Copy parameters between θ's own order and a plan's padded layout."""

from fastml.kernels.compiler import inline, kernel, routine
from fastml.kernels.memory import Floats
from fastml.kernels.product import Matrix
from fastml.kernels.records import Layer, Plan
from fastml.kernels.vectors import lanes, load, store


@routine
def _copy(out: Floats, out_step: int, source: Floats, step: int, count: int) -> None:
    if out_step == 1 and step == 1:
        for i in range(0, count, lanes(out)):
            store(out + i, load(source + i, count - i), count - i)
    else:
        for i in range(count):
            out[i * out_step] = source[i * step]


@inline
def _copy_layer(layer: Layer, padded: Floats, plain: Matrix, to_padded: int) -> None:
    for row in range(layer.inputs + 1):
        is_bias, own = row == layer.inputs, plain.data + (row * plain.step + layer.first_unit)
        line = padded + (layer.biases if is_bias else layer.weights + row * layer.input_step)
        step = 1 if is_bias else layer.unit_step
        if to_padded:
            _copy(line, step, own, 1, layer.units)
        else:
            _copy(own, 1, line, step, layer.units)


@inline
def copy_parameters(plan: Plan, padded: Floats, plain: Floats, to_padded: int) -> None:
    for index in range(plan.depth):
        layer, strips = plan.layers[index], 0 if index else plan.strip_count
        for strip in range(max(strips, 1)):
            stored = plan.strips[strip] if strips else layer
            _copy_layer(stored, padded, Matrix(plain, layer.units), to_padded)
        plain += (layer.inputs + 1) * layer.units


@kernel
def repack(plan: Plan, padded: Floats, plain: Floats, to_padded: int) -> None:
    copy_parameters(plan, padded, plain, to_padded)
