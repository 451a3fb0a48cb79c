"""A ReLU network's predictions in each library, for `pinned.Peer`."""

import os

import numpy as np
from network_peers import jax_forward, torch_network


def rows_for(inputs, count):
    return np.random.default_rng(1).standard_normal((count, inputs), np.float32)


class Prediction:
    def __init__(self, layers, classifies, rows):
        self.X, self.predict = rows_for(len(layers[0][0]), rows), self.build(layers, classifies)
        self.run()

    def run(self):
        return self.predict(self.X)

    def outcome(self):
        return self.run()[:100]


class OnnxRuntime(Prediction):
    def build(self, layers, classifies):
        import onnxruntime
        from onnx import TensorProto, helper, numpy_helper

        nodes, weights, name = [], [], "X"
        ends = ["Relu"] * (len(layers) - 1) + ["Softmax" if classifies else "Identity"]
        for i, ((W, b), end) in enumerate(zip(layers, ends, strict=True)):
            weights += [numpy_helper.from_array(W, f"W{i}"), numpy_helper.from_array(b, f"b{i}")]
            nodes.append(helper.make_node("Gemm", [name, f"W{i}", f"b{i}"], [f"z{i}"]))
            nodes.append(helper.make_node(end, [f"z{i}"], [name := f"a{i}"]))
        X, y = (
            helper.make_tensor_value_info(label, TensorProto.FLOAT, [None, width])
            for label, width in [("X", len(layers[0][0])), (name, len(layers[-1][1]))]
        )
        graph = helper.make_graph(nodes, "network", [X], [y], weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return lambda X: session.run([name], {"X": X})[0]


class Jax(Prediction):
    def build(self, layers, classifies):
        import jax

        @jax.jit
        def forward(layers, X):
            scores = jax_forward("relu", layers, X)
            return jax.nn.softmax(scores) if classifies else scores

        layers = jax.device_put(layers)
        return lambda X: np.asarray(forward(layers, X))


class PyTorch(Prediction):
    def build(self, layers, classifies):
        import torch

        network = torch_network(layers)

        @torch.inference_mode()
        def predict(X):
            scores = network(torch.from_numpy(X))
            return (scores.softmax(1) if classifies else scores).numpy()

        return predict
