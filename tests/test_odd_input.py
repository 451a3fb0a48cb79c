"""Every public entry, given odd arrays: the answer for the same clean numbers, or a clear error."""

import warnings

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastml

DTYPES = ["?", "i1", "u1", ">i2", "u4", "i8", "u8", "f2", "f4", ">f4", "f8", ">f8", "g", "O"]
WILD = [np.nan, np.inf, -np.inf, 1e308, -1e308, 1e155, 1e39, 1e19, 5e-324, 1e-160, -0.0]
QUICK = {"random_state": 0, "max_iter": 2}
NET = QUICK | {"hidden_layer_sizes": 3, "dtype": "float64"}


def unaligned(array):
    if array.dtype == object:
        return array
    shifted = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    shifted[...] = array
    return shifted


def read_only(array):
    array.flags.writeable = False
    return array


LAYOUTS = [
    np.asfortranarray,
    lambda array: array[::-1].copy()[::-1],
    lambda array: array[..., ::-1].copy()[..., ::-1],
    lambda array: np.repeat(array, 3, axis=-1)[..., ::3],
    lambda array: np.broadcast_to(array, (2, *array.shape))[1],
    unaligned,
    read_only,
    np.ma.masked_array,
    np.ndarray.tolist,
]


def estimator(name, method="predict", **parameters):
    def call(X, y):
        return getattr(getattr(fastml, name)(**parameters).fit(X, y), method)(X)

    return call


def fitted_on_clean(name, use, **parameters):
    def call(X, _y):
        clean = np.sin(np.arange(6.0 * np.shape(X)[-1])).reshape(6, -1)
        return use(getattr(fastml, name)(**parameters).fit(clean, np.arange(6) % 2), X)

    return call


def network(X):
    return fastml.Network([np.shape(X)[-1], 3, 1], "tanh", random_state=0)


def row_by_row(model, X):
    predictor = model.njit_predictor()
    return [predictor.predict(row) for row in predictor.rows(X)]


def first_columns(X, count):
    return np.asanyarray(X)[..., :count]


ENTRIES = {
    "MLPRegressor": estimator("MLPRegressor", **NET),
    "MLPRegressor raw": estimator("MLPRegressor", **QUICK, preprocess=None),
    "MLPClassifier": estimator("MLPClassifier", "predict_proba", **NET),
    "LinearRegressor": estimator("LinearRegressor", alpha=0.1),
    "LinearClassifier": estimator("LinearClassifier", "predict_proba", alpha=0.1),
    "Perceptron": estimator("Perceptron", "decision_function", **QUICK),
    "Pocket": estimator("Pocket", "decision_function", **QUICK, preprocess=None),
    "StructuredPerceptron": estimator("StructuredPerceptron", **QUICK),
    "KMeans": lambda X, y: fastml.KMeans(1).fit(X).transform(X),
    "MatrixFactorization": lambda X, y: estimator("MatrixFactorization", **QUICK)(
        first_columns(X, 2), y
    ),
    "Forecaster": lambda X, y: (
        fastml.Forecaster(fastml.LinearRegressor(alpha=1), 1).fit(X).predict(2)
    ),
    "Autoencoder": estimator("Autoencoder", "reconstruction_error", **NET),
    "PolicyGradient": lambda X, y: (
        fastml.PolicyGradient(3, 3, random_state=0).learn(X, y, y).predict_proba(X)
    ),
    "select_queries": lambda X, y: fastml.select_queries(None, X, 1, random_state=0),
    "loss_landscape": lambda X, y: np.minimum(
        fastml.loss_landscape(network(X), X, y, resolution=2).values, 1e308
    ),
    "njit_predictor": fitted_on_clean("LinearRegressor", row_by_row),
    "partial_fit": lambda X, y: fastml.MLPRegressor(**NET).partial_fit(X, y).predict(X),
    "predict": fitted_on_clean("MLPRegressor", lambda model, X: model.predict(X), **QUICK),
    "decision_function": fitted_on_clean("Pocket", fastml.Pocket.decision_function, **QUICK),
    "input_gradient": fitted_on_clean("MLPRegressor", fastml.MLPRegressor.input_gradient, **NET),
    "explain": fitted_on_clean("LinearClassifier", lambda model, X: model.explain(X).values),
    "Network": lambda X, y: network(X).forward(X),
    "loss_and_gradient": lambda X, y: network(X).loss_and_gradient(X, y)[1],
    "backward": lambda X, y: network(X).backward(X, y),
    "error_surface": lambda X, y: np.minimum(  # a loss that overflows is infinite
        fastml.error_surface(first_columns(X, 1), y, [0, 1], [-1, 2]).values, 1e308
    ),
}
each_entry = pytest.mark.parametrize("call", ENTRIES.values(), ids=ENTRIES)


@st.composite
def problems(draw):
    """Small whole numbers, which every dtype but bool holds exactly."""
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    rows, columns = draw(st.sampled_from([1, 2, 9, 17, 50])), draw(st.sampled_from([1, 2, 9, 17]))
    return rng.integers(0, 9, (rows, columns)).astype(float), np.arange(rows) % 3.0


def outcome(call, X, y):
    """The finite answer, or None for an error that fastml has worded itself."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            answer = np.asarray(call(X, y), float)
        except (ValueError, TypeError) as error:
            assert str(error).endswith((".", "?")), error
            return None
    assert np.isfinite(answer).all()
    return answer


@each_entry
@settings(max_examples=25)
@given(problems(), st.data())
def test_dtypes_and_strides_change_nothing(call, problem, data):
    arrays = [part.astype(data.draw(st.sampled_from(DTYPES))) for part in problem]
    expected = outcome(call, *(array.astype(float) for array in arrays))
    found = outcome(call, *(data.draw(st.sampled_from(LAYOUTS))(array) for array in arrays))
    assert (found is None) == (expected is None)
    if found is not None:
        assert_allclose(found, expected, 1e-5, 1e-5)


@each_entry
@settings(max_examples=30)
@given(problems(), st.lists(st.sampled_from(WILD), min_size=1, max_size=3), st.integers(0, 3))
@example((np.eye(2, 17), np.arange(2.0)), [1e308, 1e19, 1e19], 3)
@example((np.eye(2, 9), np.arange(2.0)), [1e308], 0)
@example((np.eye(2), np.arange(2.0)), [1e308], 2)
def test_wild_values(call, problem, values, where):
    X, y = map(np.copy, problem)
    cells = [X[:, 0], X[0], y, X.ravel()][where]
    cells[: None if where == 3 else len(values)] = np.resize(values, cells.size)[
        : None if where == 3 else len(values)
    ]
    outcome(call, X, y)


@each_entry
@pytest.mark.parametrize(
    "X",
    [np.ones((0, 2)), np.ones((4, 2, 2)), np.ones((4, 2), complex), np.zeros((4, 2), "f4,f4")],
    ids=["no rows", "3-D", "complex", "records"],
)
def test_what_is_no_table_of_real_numbers(call, X):
    are_ids = call is ENTRIES["MatrixFactorization"] and X.shape == (4, 2)  # any values may be
    assert (outcome(call, X, np.arange(len(X)) % 2) is None) != are_ids
