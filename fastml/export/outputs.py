"""A network as operators, and what is made of its scores."""

import numpy as np

from fastml.checks import Array
from fastml.estimators.embedding import Flow
from fastml.estimators.targets import Scaling
from fastml.export.graph import Graph, Tensor
from fastml.kernels.prediction import EXPONENTIAL
from fastml.network import Network


def scores(graph: Graph, network: Network, values: Tensor) -> Tensor:
    """(rows, outputs) in float64."""
    layers = zip(network.weights, network.biases, [*network.activation, "identity"], strict=True)
    for weights, biases, activation in layers:
        values = _activated(graph, activation, graph("Gemm", values, weights, biases))
    return graph.cast(values, np.float64)


def _activated(graph: Graph, name: str, z: Tensor) -> Tensor:
    """ONNX Runtime fuses the usual forms into operators that it has only for float32."""
    if name == "identity":
        return z
    if name == "hard_sigmoid":
        return graph.clip(graph("Add", graph("Div", z, 6), 0.5), 0, 1)
    if name == "silu":
        if z.dtype == np.float32:
            return graph("Mul", z, graph("Sigmoid", z))
        return graph("Div", z, graph("Add", graph("Exp", graph("Neg", z)), 1))
    return graph({"relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh"}[name], z)


def predictions(graph: Graph, flow: Flow, scores: Tensor, has_probabilities: bool) -> None:
    coding = flow.coding
    if isinstance(coding, Scaling):
        values = graph("Exp", scores) if flow.links["predict"].code == EXPONENTIAL else scores
        values = graph("Add", graph("Mul", values, coding.scales), coding.offsets)
        _output(graph, "prediction", values, coding.outputs, coding.is_flat)
    elif coding.indicator is not None:
        is_set = graph("Greater", scores, 0, gives=bool)
        graph.output("label", graph.cast(is_set, np.int64), coding.outputs)
        graph.output("scores", scores, coding.outputs)
        graph.output("probabilities", graph("Sigmoid", scores), coding.outputs)
    else:
        _classes(graph, coding.classes, scores, flow.network.sizes[-1], has_probabilities)


def _classes(
    graph: Graph, classes: Array, scores: Tensor, width: int, has_probabilities: bool
) -> None:
    each = scores
    if width == 1:  # the first class scores 0, and wins a tie
        each = graph("Pad", scores, graph.integers([0, 1, 0, 0]))
    best = graph("ArgMax", each, gives=np.int64, axis=1, keepdims=0)
    classes = _as_tensor(classes)
    graph.output("label", graph("Gather", graph.constant(classes, classes.dtype), best))
    _output(graph, "scores", scores, width, is_flat=width == 1)
    if has_probabilities:
        graph.output("probabilities", graph("Softmax", each, axis=1), len(classes))


def _as_tensor(classes: Array) -> Array:
    if classes.dtype.kind in "biuf" and classes.itemsize <= 8:
        return classes.astype(classes.dtype.newbyteorder("="))
    return np.array([str(label) for label in classes], object)


def _output(graph: Graph, name: str, matrix: Tensor, width: int, is_flat: bool) -> None:
    if is_flat:
        graph.output(name, graph("Squeeze", matrix, graph.integers([1])))
    else:
        graph.output(name, matrix, width)
