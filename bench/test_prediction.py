"""Predicting.

The same float32 weights in each library. fastml checks its input and returns float64. ONNX
Runtime runs a graph of `Gemm` and `Relu` nodes; JAX is jitted, and PyTorch is in inference mode.
All take and return NumPy arrays, each at its better core count. With the default `preprocess`,
fastml also scales the 8 columns, widens them to 200 features and uses SiLU; the peers keep
the bare network.
"""

import numpy as np
import pytest
from network_cases import SIX_SHAPES, Case
from network_peers import Fastml
from pinned import Peer, at_their_best
from prediction_peers import Jax, OnnxRuntime, PyTorch, rows_for

import fastml

SMALL = SIX_SHAPES[1]


def race_predictions(race, processes, case, kinds, ours, rows, calls):
    """`ours` predicts with a fitted model; `kinds` get the weights of the bare one."""
    fit = Fastml(case._replace(rows=1000))
    fit.run()
    layers = list(zip(fit.model.coefs_, fit.model.intercepts_, strict=True))
    peers = {
        (name, cores): Peer(process, kind, layers, case.classifies, rows, calls=calls)
        for name, kind in kinds.items()
        for cores, process in processes.items()
    }
    X = rows_for(case.sizes[0], rows)
    bare = fit.model.predict_proba if case.classifies else fit.model.predict
    predict = ours or bare
    times = race(lambda: predict(X), peers, rounds=3, calls=calls, warm_up=False)
    for peer in peers.values():
        np.testing.assert_allclose(peer.outcome(), bare(X[:100]), atol=1e-4)
    return at_their_best(times)


@pytest.mark.parametrize(("preprocess", "target"), [(None, 2), ("auto", 1)])
def test_one_row(race, processes, table, preprocess, target):
    fit = Fastml(SMALL)
    default = fastml.MLPRegressor(max_iter=1).fit(fit.X, np.sin(9 * fit.X[:, 0]))
    assert default.network_.sizes == (200, 64, 64, 1)
    ours = preprocess and default.predict
    kinds = {"ONNX Runtime": OnnxRuntime}
    times = race_predictions(race, processes, SMALL, kinds, ours, rows=1, calls=5000)
    table.speed(f"`predict`, one row, 8-64-64-1, `preprocess={preprocess!r}`", times, target)


@pytest.mark.parametrize(
    ("sizes", "classifies"),
    [
        ((7, 16, 1), False),
        ((8, 64, 64, 1), False),
        ((8, 64, 64, 3), True),
        ((56, 100, 100, 100, 1), False),
        ((784, 128, 10), True),
        ((256, 512, 512, 10), True),
    ],
    ids=str,
)
def test_many_rows(race, processes, table, sizes, classifies):
    case = Case(sizes, 64, 100_000, classifies=classifies)
    kinds = {"ONNX Runtime": OnnxRuntime, "JAX": Jax, "PyTorch": PyTorch}
    calls = 20 if sum(sizes) < 200 else 1
    times = race_predictions(race, processes, case, kinds, None, case.rows, calls)
    method = "predict_proba" if classifies else "predict"
    table.speed(f"`{method}`, 100,000 rows, {'-'.join(map(str, sizes))}", times, 1.5)
