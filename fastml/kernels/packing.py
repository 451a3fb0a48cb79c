"""Copy parameters between θ's own order and a plan's padded layout."""

from fastml.kernels.compiler import inline, kernel
from fastml.kernels.memory import Floats
from fastml.kernels.records import Plan
from fastml.kernels.vectors import lanes, load, store


@inline
def _copy(out: Floats, out_step: int, source: Floats, step: int, count: int) -> None:
    if out_step == 1 and step == 1:
        for i in range(0, count, lanes(out)):
            store(out + i, load(source + i, count - i), count - i)
    else:
        for i in range(count):
            out[i * out_step] = source[i * step]


@inline
def copy_parameters(plan: Plan, padded: Floats, plain: Floats, to_padded: int) -> None:
    for index in range(plan.depth):
        layer = plan.layers[index]
        for row in range(layer.inputs + 1):
            is_bias = row == layer.inputs
            line = padded + (layer.biases if is_bias else layer.weights + row * layer.input_step)
            step = 1 if is_bias else layer.unit_step
            if to_padded:
                _copy(line, step, plain, 1, layer.units)
            else:
                _copy(plain, 1, line, step, layer.units)
            plain += layer.units


@kernel
def repack(plan: Plan, padded: Floats, plain: Floats, to_padded: int) -> None:
    copy_parameters(plan, padded, plain, to_padded)
