"""A model inside users' own compiled loops, and its gradient by the inputs."""

import gc
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from model_zoo import AMOUNT, FLOWS, FRAME, NUMBERS
from numpy.testing import assert_allclose, assert_array_equal

import fastml


@numba.njit(nogil=True)
def predict_all(predictor, rows):
    out = np.empty((len(rows), predictor.outputs))
    for i in range(len(rows)):
        predictor.predict_into(rows[i], out[i])
    return out


@pytest.fixture(scope="module")
def model():
    return FLOWS["mlp"].new().fit(NUMBERS, AMOUNT)


@pytest.mark.parametrize("name", FLOWS)
def test_the_predictor_gives_what_the_model_gives(name):
    model, X = FLOWS[name].fit(), FLOWS[name].data[0]
    # Sparse rows and perceptrons are otherwise summed by other kernels, in another order.
    is_same_kernel = hasattr(model, "network_") and not scipy.sparse.issparse(X)
    for method in model._links(model._flow()):
        predictor, expected = model.njit_predictor(method), getattr(model, method)(X)
        if method == "predict" and hasattr(model, "classes_"):
            expected = model.classes_.searchsorted(expected)
        rows = predictor.rows(X)
        found = predict_all(predictor, rows).reshape(expected.shape)
        assert_allclose(found, expected, 0, 0 if is_same_kernel else 1e-12)
        assert_array_equal(predictor.predict(rows[3]), found[3].astype(expected.dtype), strict=True)


@pytest.mark.parametrize("activation", ["relu", "silu"])
def test_layers_wide_enough_for_the_tile_of_a_lone_row(activation):
    model = fastml.MLPRegressor((64, 150, 57), activation, max_iter=2).fit(NUMBERS, AMOUNT)
    assert_array_equal(predict_all(model.njit_predictor(), NUMBERS)[:, 0], model.predict(NUMBERS))


def test_the_names_of_a_rows_numbers():
    names = FLOWS["mlp"].fit().njit_predictor().input_names
    parts = ["day weekday", "day day of year", "day hour"]
    assert names == ["size", "age", "day", "rooms", *parts, "city"]


def test_rows_of_other_types(model):
    @numba.njit
    def each_way(predictor, X):
        return [
            predictor.predict((1, 50.0, 2)),
            predictor.predict(X[:, 0]),
            predictor.predict([1.0, 50.0, 2.0]),
        ]

    found = each_way(model.njit_predictor(), np.array([[1, 0], [50, 0], [2, 0]]))
    assert found == [model.predict([[1, 50, 2]])[0]] * 3


def test_bad_rows_raise(model):
    predictor, raw = model.njit_predictor(), FLOWS["linear_raw"].fit().njit_predictor()
    assert predictor.predict([0, np.nan, 1]) == model.predict([[0, np.nan, 1]])[0]
    for call, message in [
        (lambda: predictor.predict([1, 2]), "predictor.inputs"),
        (lambda: predictor.predict_into([1, 2, 3], np.empty(0)), "predictor.outputs"),
        (lambda: predictor.predict([1, np.inf, 3]), "infinity"),
        (lambda: raw.predict(np.full(6, np.nan)), "NaN"),
        (lambda: raw.predict(np.full(6, 1e308)), "not finite"),
        (lambda: model.njit_predictor("predict_proba"), "method must be one of 'predict'"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(numba.TypingError, match="out must be"):
        predictor.predict_into([1, 2, 3], np.empty(1, np.float32))


def test_a_predictor_is_a_copy_that_lives_as_long_as_it_is_needed():
    model = FLOWS["mlp"].new().fit(NUMBERS, AMOUNT)
    expected = model.predict(NUMBERS)
    captured, passed = model.njit_predictor(), model.njit_predictor()
    closure = numba.njit(lambda row: captured.predict(row))
    closure(NUMBERS[0])
    model.network_.theta[:] = 0
    assert_array_equal(predict_all(pickle.loads(pickle.dumps(passed)), NUMBERS)[:, 0], expected)
    assert_array_equal(predict_all(passed, NUMBERS)[:, 0], expected)
    alive = [weakref.ref(captured), weakref.ref(passed)]
    model = captured = passed = None
    gc.collect()
    assert [each() is not None for each in alive] == [True, False]
    assert closure(NUMBERS[1]) == expected[1]


def test_threads_share_a_predictor(model):
    predictor, X = model.njit_predictor(), np.tile(NUMBERS, (100, 1))
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(predict_all, [predictor] * 8, [X] * 8):
            assert_array_equal(found[:, 0], model.predict(X))


def test_a_users_cached_function_serves_another_model_in_another_process(tmp_path):
    script = tmp_path / "user.py"
    script.write_text("""
import sys, fastml, numba
@numba.njit(cache=True)
def step(predictor):
    return predictor.predict((1.0,))
model = fastml.LinearRegressor().fit([[0], [1]], [0, int(sys.argv[1])])
print(round(step(model.njit_predictor())), len(step.stats.cache_hits))
""")
    for slope, printed in [("3", b"3 0\n"), ("5", b"5 1\n")]:
        assert subprocess.check_output([sys.executable, script, slope]) == printed


def differences(function, X):
    """Central, by each column; 0 for text."""
    X = pd.DataFrame(X.toarray() if scipy.sparse.issparse(X) else X)
    slopes = []
    for name, column in X.items():
        is_date = column.dtype.kind == "M"
        step, size = (pd.Timedelta(1, "ms"), 1 / 86_400_000) if is_date else (1e-7, 1e-7)
        ends = [X.copy(), X.copy()]
        if column.dtype.kind in "ifM":
            ends[0][name], ends[1][name] = column + step, column - step
        slopes.append((function(ends[0]) - function(ends[1])) / (2 * size))
    return np.stack(slopes, axis=-1)


@pytest.mark.parametrize("name", [name for name in FLOWS if name != "policy"])
@pytest.mark.parametrize("stretch", [1, 6], ids=["on the corners of ramps", "far out"])
def test_the_gradient_is_that_of_the_prediction(name, stretch):
    case = FLOWS[name]
    has_choice = "dtype" in case.new().get_params()
    model = case.fit(case.new(dtype="float64") if has_choice else None)
    X = case.data[0]
    # Not at midnight, when the weekday jumps.
    X = X.assign(size=X["size"] * stretch)[X["day"].dt.hour > 0] if X is FRAME else X * stretch
    for method, link in model._links(model._flow()).items():
        if method != "predict" or not hasattr(model, "classes_"):
            expected = differences(getattr(model, method), X)
            found = model.input_gradient(X, method)
            assert found.shape == expected.shape, link
            assert_allclose(found, expected, 1e-5, 1e-5 * abs(expected).max() + 1e-8)


def test_the_gradient_in_float32():
    model = FLOWS["mlp"].fit()
    exact = FLOWS["mlp"].fit(FLOWS["mlp"].new(dtype="float64"))
    exact.network_.theta = model.network_.theta
    assert_allclose(model.input_gradient(FRAME), exact.input_gradient(FRAME), 1e-4, 1e-4)


def test_a_policys_gradient():
    """It computes in float32 only, so the steps are long."""
    model, steps = FLOWS["policy"].fit(), np.diag(NUMBERS.std(axis=0) / 100)
    chances = model.predict_proba
    expected = np.stack([(chances(NUMBERS + s) - chances(NUMBERS - s)) / 2 for s in steps], -1)
    found = model.input_gradient(NUMBERS) * steps.diagonal()
    assert_allclose(found, expected, 0, 0.01 * abs(expected).max())


def test_a_linear_models_gradient_is_its_coefficients():
    model = fastml.LinearRegressor().fit(NUMBERS, AMOUNT)
    assert_allclose(model.input_gradient(NUMBERS[:1]), [model.coef_])
    with pytest.raises(ValueError, match="infinity"):
        model.input_gradient([[np.inf, 0, 0]])
    with pytest.raises(ValueError, match="method must be"):
        FLOWS["pocket"].fit().input_gradient(NUMBERS, "predict")
