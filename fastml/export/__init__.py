"""Fitted models as ONNX graphs, preprocessing included."""

import importlib.util
from typing import TYPE_CHECKING, Any

import numpy as np

from fastml.estimators.embedding import Embeddable, Flow
from fastml.estimators.targets import Scaling
from fastml.network import Network
from fastml.preprocessing import RAW, Preprocessor, Table

if TYPE_CHECKING:
    import onnx


def to_onnx(model: Any) -> "onnx.ModelProto":
    """The graph of a network, a linear model or a perceptron. Needs `fastml[onnx]`.

    A model fitted on an array of numbers has the one input "X". Any other has an input for each
    column: float64, text, or a date as int64 microseconds since 1970. A regressor's output is
    "prediction"; a classifier's are "label", "scores" and, if it has them, "probabilities".
    An autoencoder exports its encoder as a regressor, and a policy exports as a classifier.
    """
    if not isinstance(model, Embeddable | Network):
        raise TypeError(
            "to_onnx takes fastml's networks, linear models and perceptrons, "
            f"not a {type(model).__name__}."
        )
    if not importlib.util.find_spec("onnx"):
        raise ImportError("to_onnx needs the onnx package: pip install onnx")
    from fastml.export import graph, inputs, outputs

    flow = _bare_flow(model) if isinstance(model, Network) else model._flow()
    builder = graph.Graph()
    features = inputs.features(builder, flow.preprocessor, flow.network.dtype)
    scores = outputs.scores(builder, flow.network, features)
    outputs.predictions(builder, flow, scores, hasattr(model, "predict_proba"))
    return builder.model(type(model).__name__)


def _bare_flow(network: Network) -> Flow:
    """Its prediction is `network.forward(X)`, whatever the loss."""
    inputs, *_, outputs = network.sizes
    preprocessor, _ = Preprocessor.fit(Table(np.zeros((1, inputs))), RAW, network.dtype)
    plain = Network(network.sizes, network.activation, dtype=network.dtype, random_state=0)
    plain.theta = network.theta
    return Flow(preprocessor, plain, Scaling.identity(np.zeros((1, outputs))))
