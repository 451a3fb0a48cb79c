"""ONNX Runtime gives what `predict` gives."""

import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse
from model_zoo import AMOUNT, FLOWS, FRAME, NUMBERS, YES_NO
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import fastml
from fastml.kernels.activations import ACTIVATIONS

METHODS = {"scores": "decision_function", "probabilities": "predict_proba"}
pytestmark = pytest.mark.filterwarnings("ignore::fastml.preprocessing.UnseenCategoryWarning")


def feed(column):
    if column.dtype.kind == "M":
        return column.to_numpy("datetime64[us]").view(np.int64)
    if column.dtype.kind in "biuf":
        return column.to_numpy(float)
    return column.fillna("").to_numpy(object)


def run(model, X):
    proto = fastml.to_onnx(model)
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    if isinstance(X, pd.DataFrame):
        inputs = {name: feed(X[name]) for name in X}
    else:
        inputs = {"X": X.toarray() if scipy.sparse.issparse(X) else X}
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def assert_agrees(model, X):
    results = run(model, X)
    is_single = hasattr(model, "network_") and model.network_.dtype == np.float32
    if isinstance(model, fastml.PolicyGradient):  # it has no method for its logits
        del results["scores"]
    usual = "predict" if hasattr(model, "predict") else "transform"
    for name, result in results.items():
        expected = getattr(model, METHODS.get(name, usual))(X)
        assert result.shape == expected.shape
        if name == "label":
            assert_array_equal(result, expected)
        else:
            assert_allclose(
                result, expected, 0, (1e-5 if is_single else 1e-11) * abs(expected).max()
            )
    assert ("probabilities" in results) == hasattr(model, "predict_proba")


@pytest.mark.parametrize("name", FLOWS)
def test_every_model(name):
    assert_agrees(FLOWS[name].fit(), FLOWS[name].data[0])


@pytest.mark.parametrize("name", ["mlp", "mlp_stream", "mlp_classes", "linear", "perceptron"])
def test_rows_unlike_the_training_ones(name):
    odd = FRAME[:6].assign(
        size=[np.nan, 1e6, -1e6, 0, 0, 0],
        city=["Hualien", "TAIPEI", " tainan ", " ", None, "Taipei"],
        day=pd.to_datetime([None, "1901-03-04", "2100-01-01", "1970-01-01", "1969-12-31", None]),
    )
    model = FLOWS[name].fit()
    for row in range(len(odd)):
        assert_agrees(model, odd[row : row + 1])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_network(activation, dtype):
    network = fastml.Network([3, 7, 2], activation, "poisson", dtype, random_state=0)
    result = run(network, NUMBERS / 9)["prediction"]
    assert_allclose(result, network.forward(NUMBERS / 9), 0, 100 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    "X",
    [
        FRAME[["city"]],
        FRAME[["day"]].apply(lambda day: day.dt.tz_localize("Asia/Tokyo")),
        FRAME[["size", "rooms"]] + 1e9,
        FRAME.assign(size=1.0, age=np.nan),
    ],
    ids=["text", "zoned", "far", "constant"],
)
def test_odd_tables(X):
    assert_agrees(FLOWS["mlp"].new().fit(X, AMOUNT), X)


def test_columns_named_as_the_graphs_own_values():
    X = pd.DataFrame(NUMBERS, columns=["label", "constant0", "價 格"])
    model = fastml.LinearClassifier().fit(X, YES_NO)
    assert_array_equal(run(model, X)["label_"], model.predict(X))


def test_a_score_of_zero_is_the_first_class():
    model = fastml.Perceptron(preprocess=None, fit_intercept=False).fit([[-1], [1]], [4, 5])
    assert run(model, np.array([[0.0], [1e-300]]))["label"].tolist() == [4, 5]


def test_refusals(monkeypatch):
    with pytest.raises(NotFittedError):
        fastml.to_onnx(fastml.Pocket())
    with pytest.raises(TypeError, match="not a str"):
        fastml.to_onnx("model.fastml")
    monkeypatch.setattr("fastml.export.graph.MAX_BYTES", 100)
    with pytest.raises(fastml.TooLargeError, match="ONNX model in bytes"):
        fastml.to_onnx(fastml.Network([10, 10]))
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match="pip install onnx"):
        fastml.to_onnx(fastml.Network([1, 1]))
