"""Training goes on exactly: after a save, over a stream, and on a file larger than its memory."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from model_zoo import AMOUNT, FRAME, GRADE, NUMBERS, SPARSE, YES_NO, unconverged
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

import fastml

CONSTANT = {"learning_rate": "constant", "batch_size": 16, "early_stopping": False}
MLP = CONSTANT | {"hidden_layer_sizes": (8, 4)}
RESUMING = [
    ("MLPRegressor", MLP | {"dropout": 0.2}),
    ("MLPRegressor", MLP | {"early_stopping": True, "n_iter_no_change": 100}),
    ("MLPClassifier", MLP | {"solver": "sgd", "momentum": 0.9, "learning_rate_init": 0.01}),
    ("LinearRegressor", CONSTANT | {"solver": "adam", "loss": "huber"}),
    ("LinearClassifier", CONSTANT | {"solver": "sgd"}),
    ("Perceptron", {"average": True}),
    ("Pocket", {"max_updates": None}),
]
STREAMING = ["MLPRegressor", "MLPClassifier", "LinearRegressor", "LinearClassifier", "Perceptron"]


@pytest.fixture(autouse=True)
def limits_may_be_reached():
    with unconverged():
        yield


@pytest.fixture
def reloaded(tmp_path):
    def through_a_file(model):
        fastml.save(model, tmp_path / "model.fastml")
        return fastml.load(tmp_path / "model.fastml")

    return through_a_file


def make(name, **parameters):
    return getattr(fastml, name)(random_state=0, **parameters)


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def feed(model, X, y, rows):
    return model.partial_fit(X[rows], y[rows], **({"classes": y} if is_classifier(model) else {}))


@pytest.mark.parametrize("X", [FRAME, NUMBERS, SPARSE], ids=["frame", "array", "sparse"])
@pytest.mark.parametrize(("name", "parameters"), RESUMING)
@pytest.mark.parametrize("limit", ["max_iter", "max_updates"])
def test_stopping_saving_and_going_on_changes_no_bit(name, parameters, X, limit, reloaded):
    y = AMOUNT if "Regressor" in name else np.roll(GRADE, 1)
    whole = make(name, **parameters | {limit: 9}).fit(X, y)
    model = make(name, **parameters | {limit: 3}, warm_start=True)
    for _ in range(3):
        model = reloaded(model.fit(X, y))
    assert_array_equal(scores(model, X), scores(whole, X))
    for attribute in ("n_updates_", "loss_curve_", "validation_curve_", "best_iter_"):
        assert getattr(model, attribute, None) == getattr(whole, attribute, None)


def test_an_epoch_cut_short_competes_for_the_best_weights():
    model = make("LinearRegressor", **CONSTANT | {"solver": "adam", "early_stopping": True})
    model.set_params(max_updates=6).fit(NUMBERS, AMOUNT, X_val=NUMBERS, y_val=AMOUNT)
    assert model.best_iter_ == model.n_iter_ == 2
    assert_allclose(np.mean((model.predict(NUMBERS) - AMOUNT) ** 2), min(model.validation_curve_))


@pytest.mark.parametrize("X", [FRAME, NUMBERS, SPARSE], ids=["frame", "array", "sparse"])
@pytest.mark.parametrize("name", STREAMING)
def test_a_stream_saved_after_each_chunk(name, X, reloaded):
    y = AMOUNT if "Regressor" in name else GRADE
    kept, saved = make(name), make(name)
    for rows in (slice(1), slice(1, 3), slice(3, 40), slice(40, None)):
        feed(kept, X, y, rows)
        saved = reloaded(feed(saved, X, y, rows))
        assert_array_equal(scores(saved, X[:1]), scores(kept, X[:1]))


@pytest.mark.parametrize("name", STREAMING)
def test_a_stream_that_begins_with_one_row(name):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "far": 1e6 + 1e3 * rng.normal(size=20_000),
            "tiny": 1e-4 * rng.normal(size=20_000),
            "kind": rng.choice(["a", "b", None], 20_000),
        }
    )
    X.iloc[0] = [1e6, np.nan, None]
    y = (X["far"] / 1e3 + X["tiny"].fillna(0) * 1e4 + 2 * (X["kind"] == "a")).to_numpy()
    y = 500 * y if "Regressor" in name else y > 1001
    model = make(name)
    for rows in [slice(1), slice(1, 2), *(slice(i, i + 500) for i in range(2, 20_000, 500))]:
        feed(model, X, y, rows)
    assert model.score(X, y) > 0.95
    centres = model.preprocessor_.encoding.centres
    assert_allclose(centres[:2], X[["far", "tiny"]].mean())


@pytest.mark.parametrize("name", STREAMING)
def test_a_stream_after_a_fit_keeps_the_fits_scaling(name):
    y = AMOUNT if "Regressor" in name else YES_NO
    model = make(name, max_iter=3).fit(NUMBERS, y)
    features, updates = model.preprocessor_.transform(NUMBERS), model.n_updates_
    model.partial_fit(NUMBERS + 1, y[::-1])
    assert_array_equal(model.preprocessor_.transform(NUMBERS), features)
    assert model.n_updates_ > updates


@pytest.fixture(scope="module", params=["float32", "uint8", "float64 by columns"])
def mapped(request, tmp_path_factory):
    """32 MB on disk."""
    dtype, path = np.dtype(request.param.split()[0]), tmp_path_factory.mktemp("map") / "X.npy"
    shape = (40_000, 800 // dtype.itemsize)
    values = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    np.save(path, values.astype(dtype, "F" if "columns" in request.param else "C"))
    yield np.load(path, mmap_mode="r")
    path.unlink()


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("MLPClassifier", {"hidden_layer_sizes": 4, "early_stopping": True}),
        ("LinearRegressor", {"solver": "adam"}),
        ("LinearClassifier", {"solver": "sgd", "preprocess": None, "learning_rate_init": 1e-9}),
        ("Perceptron", {}),
    ],
)
def test_a_memory_map_is_not_copied(mapped, name, parameters):
    y = (mapped[:, 0] > 127) * 1
    expected = scores(make(name, max_iter=1, **parameters).fit(np.array(mapped), y), mapped[:500])
    tracemalloc.start()
    try:
        found = scores(make(name, max_iter=1, **parameters).fit(mapped, y), mapped)[:500]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < mapped.nbytes
    assert_allclose(found, expected, 1e-4, 1e-4)


@pytest.mark.parametrize(
    ("name", "parameters", "result"),
    [
        ("Autoencoder", {"hidden_layer_sizes": 4}, lambda model: model.network_.theta),
        ("StructuredPerceptron", {}, lambda model: model.coef_),
        ("KMeans", {"n_clusters": 3, "init": "random", "n_init": 1}, lambda model: model.labels_),
    ],
)
def test_the_other_models_do_not_copy_a_memory_map(mapped, name, parameters, result):
    model = getattr(fastml, name)(max_iter=1, random_state=0, **parameters)
    more = (mapped[:, 0] > 127, [30, 50] * 500) if name == "StructuredPerceptron" else ()
    expected = result(model.fit(np.array(mapped), *more))
    tracemalloc.start()
    try:
        found = result(model.fit(mapped, *more))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < mapped.nbytes / 2
    assert_array_equal(found, expected)
