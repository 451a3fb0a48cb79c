import _thread
import contextlib
import functools
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss, mean_poisson_deviance
from test_memory_safety import fenced_zeros

import fastml
from fastml import Network, loss_landscape
from fastml.kernels.activations import ACTIVATIONS
from fastml.reference import losses, surfaces
from fastml.reference.network import Model
from fastml.surfaces import slabs, survey

RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 3)) * [1, 50, 0.01] + [0, 1000, 5]
Y = 100 + 20 * X[:, 0] + 0.3 * (X[:, 1] - 1000) + RNG.normal(size=150)
CLASSES = np.digitize(Y + 5 * RNG.normal(size=150), [90, 110])
FRAME = pd.DataFrame(X, columns=["a", "b", "c"]).assign(town=RNG.choice(["p", "q", "r"], 150))


@functools.cache
def mlp(seed=0):
    settings = {"max_iter": 20, "record_path": True, "random_state": seed}
    return fastml.MLPRegressor((9, 5), **settings).fit(FRAME, Y)


def targets_for(loss, rows, outputs, rng):
    if loss == "log_loss" and outputs > 1:
        return np.eye(outputs)[rng.integers(outputs, size=rows)]
    return rng.random((rows, outputs)) * (1 if "log_loss" in loss else 3)


def expected(network, surface, X, y, loss=None, weights=None):
    thetas = surfaces.plane(surface.origin, *surface.directions, *surface.axes)
    model, loss = Model(network.sizes, network.activation), loss or losses.LOSSES[network.loss]
    return surfaces.landscape(model, thetas, X, y, loss, weights)


coordinates = st.lists(st.floats(-1, 1), min_size=1, max_size=4)


@given(
    sizes=st.lists(st.integers(1, 20), min_size=2, max_size=5),
    activation=st.sampled_from(ACTIVATIONS),
    loss=st.sampled_from(list(losses.LOSSES)),
    dtype=st.sampled_from(["float32", "float64"]),
    rows=st.integers(1, 300),
    axes=st.tuples(coordinates, coordinates),
)
def test_each_cell_is_the_references_loss(sizes, activation, loss, dtype, rows, axes):
    rng, network = np.random.default_rng(rows), Network(sizes, activation, loss, dtype, rows)
    X, y = rng.normal(size=(rows, sizes[0])) / 2, targets_for(loss, rows, sizes[-1], rng)
    weights = rng.random(rows) if rows % 2 else None
    surface = loss_landscape(network, X, y, axes=axes, sample_weight=weights)
    tolerance = 2e-5 if dtype == "float32" else 1e-12
    wanted = expected(network, surface, X, y, weights=weights)
    assert_allclose(surface.values, wanted, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("sizes", [(3, 64, 64, 1), (3, 37, 10), (3, 50, 21, 3, 2), (3, 200, 30)])
def test_wide_relu_layers_match_the_reference_near_and_far(sizes, dtype):
    rng, network = np.random.default_rng(1), Network(sizes, dtype=dtype, random_state=1)
    X, y = rng.normal(size=(37, 3)), rng.normal(size=(37, sizes[-1]))
    directions = rng.normal(size=(2, len(network.theta))) / 4
    for vector in (network.theta, *directions):  # twins that switch together, and idle units
        weights, biases = (part[0] for part in network.architecture.split(vector))
        weights[:, 1], biases[1], weights[:, 2], biases[2] = weights[:, 0], biases[0], 0, 0
    network.weights[0][:, 3], network.biases[0][3] = 0, 0  # this one switches at the centre
    axes = [0.7, 0, -2], rng.permutation([*np.linspace(-2, 2, 71), -300, 1000])
    surface = loss_landscape(network, X, y, directions=directions, axes=axes)
    wanted = expected(network, surface, X, y)
    assert_allclose(surface.values, wanted, rtol=2e-5 if dtype == "float32" else 1e-12)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_tiles_and_threads_give_the_same_bits(activation):
    network, X = Network([3, 64, 64, 1], activation, random_state=0), RNG.normal(size=(200, 3))
    whole = loss_landscape(network, X, X[:, 0], resolution=21, n_jobs=2)
    for i, j in [
        (slice(0, 5), slice(13, 21)),
        (slice(7, 8), slice(2, 3)),
        (slice(None, None, -4),) * 2,
    ]:
        tile = {"directions": whole.directions, "axes": (whole.axes[0][i], whole.axes[1][j])}
        values = loss_landscape(network, X, X[:, 0], **tile, n_jobs=None).values
        assert_array_equal(values, whole.values[i, j])


@pytest.mark.parametrize("sizes", [(3, 4, 3), (3, 40, 20)])
def test_many_slabs_of_sparse_rows(monkeypatch, sizes):
    monkeypatch.setattr(slabs, "_SLAB_BYTES", 1)
    monkeypatch.setattr(slabs, "_BLOCK_BYTES", 1)
    network = Network(sizes, loss="log_loss", dtype="float64", random_state=0)
    X, y = RNG.normal(size=(1100, 3)).clip(0), RNG.integers(3, size=1100)
    for name, loss in [("log_loss", losses.log_loss), ("zero_one", surfaces.zero_one)]:
        surface = loss_landscape(network, scipy.sparse.csr_array(X), y, resolution=3, loss=name)
        assert_allclose(surface.values, expected(network, surface, X, np.eye(sizes[-1])[y], loss))
    X[1000, 2] = np.nan
    with pytest.raises(ValueError, match=r"NaN.*row 1000, column 2"):
        loss_landscape(network, X, y)


@pytest.mark.parametrize("sizes", [(3, 1), (3, 5, 17), (3, 33, 9), (3, 64, 64, 1), (3, 129, 47, 2)])
def test_the_kernels_stay_in_their_memory(monkeypatch, sizes):
    network, y = Network(sizes, random_state=0), np.ones((37, sizes[-1]))
    job = functools.partial(loss_landscape, network, X[:37], y, axes=([1], np.linspace(-9, 9, 70)))
    wanted = job().values
    for module in (slabs, survey):
        monkeypatch.setattr(module, "aligned_zeros", fenced_zeros)
    assert_array_equal(job().values, wanted)


def squared(model, X, y):
    return np.mean((model.predict(X) - y) ** 2)


def cross_entropy(model, X, y):
    return log_loss(y, model.predict_proba(X))


def mistakes(model, X, y):
    return np.mean(model.predict(X) != y)


def half_deviance(model, X, y):
    return mean_poisson_deviance(y, model.predict(X)) / 2


@pytest.mark.parametrize(
    ("model", "y", "own_loss"),
    [
        (fastml.MLPRegressor(8, max_iter=5), Y, squared),
        (fastml.MLPRegressor(8, max_iter=5), np.column_stack([Y, X[:, 0]]), squared),
        (fastml.MLPClassifier(8, max_iter=5), CLASSES, cross_entropy),
        (fastml.LinearRegressor(), Y, squared),
        (fastml.LinearRegressor(loss="poisson"), Y, half_deviance),
        (fastml.LinearClassifier(), np.where(CLASSES, "yes", "no"), cross_entropy),
        (fastml.LinearClassifier(), CLASSES, mistakes),
        (fastml.Pocket(max_updates=30, record_path=True), CLASSES > 0, mistakes),
        (fastml.Pocket(max_updates=30, record_path=True), CLASSES, mistakes),
    ],
)
def test_the_centre_is_the_models_own_loss_and_the_model_is_unchanged(model, y, own_loss):
    wanted = own_loss(model.set_params(random_state=0).fit(FRAME, y), FRAME, y)
    before = pickle.dumps(model)
    loss = "zero_one" if own_loss is mistakes else None
    surface = loss_landscape(model, FRAME, y, resolution=9, loss=loss)
    assert pickle.dumps(model) == before
    centre = tuple(axis.tolist().index(0) for axis in surface.axes)
    assert surface.values[centre] == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "poisson"])
def test_a_lines_landscape_is_its_error_surface(loss):
    model = fastml.LinearRegressor(loss=loss, solver="adam", record_path=True).fit(X[:, 1:2], Y)
    surface = loss_landscape(model, X[:, 1:2], Y, resolution=7)
    assert_allclose(surface.values, fastml.error_surface(X[:, 1], Y, *surface.axes, loss).values)
    assert_allclose(surface.path[-1], [model.coef_[0], model.intercept_])
    for axis, along in zip(surface.axes, surface.path.T, strict=True):
        assert axis[0] < along.min() < along.max() < axis[-1]


def test_a_linear_models_directions_are_in_the_users_units():
    model = fastml.LinearClassifier().fit(X, CLASSES)
    network = Network([3, 3], loss="log_loss")
    for options in [{}, {"parameters": ["coef_[2, 1]", "intercept_[0]"]}]:
        surface = loss_landscape(model, X, CLASSES, resolution=3, **options)
        assert_allclose(surface.values, expected(network, surface, X, np.eye(3)[CLASSES]))
    middle = [axis[1] for axis in surface.axes]
    assert_allclose(middle, [model.coef_[2, 1], model.intercept_[0]])


def test_far_from_zero():
    x = 1e9 + X[:, :1]
    model = fastml.LinearRegressor().fit(x, Y)
    axes = model.coef_ + np.array([0, 1e-8]), model.intercept_ + np.array([0, -10.0])
    wanted = fastml.error_surface(x, Y, *axes).values
    assert_allclose(loss_landscape(model, x, Y, axes=axes).values, wanted, rtol=1e-6)


def test_parameters_by_name():
    model, names = pickle.loads(pickle.dumps(mlp())), ("coefs_[1][4, 2]", "intercepts_[2]")
    surface = loss_landscape(model, FRAME, Y, parameters=names, axes=([0.5], [-2]))
    assert_allclose(surface.path[-1], [model.coefs_[1][4, 2], model.intercepts_[2][0]])
    model.coefs_[1][4, 2], model.intercepts_[2][0] = 0.5, -2
    assert surface.values.item() == pytest.approx(squared(model, FRAME, Y), rel=1e-5)
    assert_allclose(surface.theta_at(0.5, -2), model.network_.theta)
    linear = fastml.LinearRegressor().fit(FRAME, Y)
    line = loss_landscape(linear, FRAME, Y, parameters="b")  # the column, not the intercept
    assert line.lowest.coordinates == pytest.approx((linear.coef_[1],))


def test_random_directions_are_as_long_as_each_neuron():
    network = mlp().network_
    surface = loss_landscape(mlp(), FRAME, Y, directions="random", resolution=1)

    def lengths(vector):
        layers = zip(*network.architecture.split(vector), strict=True)
        return np.concatenate([np.linalg.norm(np.vstack(layer), axis=0) for layer in layers])

    for direction in surface.directions:
        assert_allclose(lengths(direction), lengths(network.theta), rtol=1e-6)
    other = loss_landscape(mlp(), FRAME, Y, directions="random", resolution=1, random_state=1)
    assert not np.allclose(other.directions, surface.directions)


@pytest.mark.parametrize("is_linear", [False, True])
def test_the_principal_plane_is_that_of_pca(is_linear):
    linear = fastml.LinearRegressor(solver="sgd", preprocess=None, record_path=True, max_iter=50)
    rows = X[:, :1] ** [1, 2] / 2 if is_linear else FRAME
    model = linear.fit(rows, Y) if is_linear else mlp()
    surface = loss_landscape(model, rows, Y, resolution=5)
    pca = PCA(2, svd_solver="full").fit(model.path_.thetas.astype(float))
    assert_allclose(surface.explained_variance_ratio, pca.explained_variance_ratio_)
    assert_allclose(np.abs(surface.directions @ pca.components_.T), np.eye(2), atol=1e-8)
    assert_allclose(surface.project(model.path_.thetas), surface.path)
    assert surface.path[0, 0] < 0


def test_from_one_model_to_another():
    line = loss_landscape(mlp(), FRAME, Y, towards=mlp(1))
    ends = line.values[np.isin(line.axes[0], [0, 1])]
    assert_allclose(ends, [squared(mlp(seed), FRAME, Y) for seed in (0, 1)], rtol=1e-5)
    plane = loss_landscape(mlp(), FRAME, Y, towards=[mlp(1), mlp(2)], axes=([0], [1]))
    assert plane.values.item() == pytest.approx(squared(mlp(2), FRAME, Y), rel=1e-5)
    stranger = fastml.MLPRegressor((9, 5), max_iter=1).fit(FRAME, 2 * Y)
    with pytest.raises(ValueError, match="preprocessing"):
        loss_landscape(mlp(), FRAME, Y, towards=stranger)


@pytest.mark.parametrize("sizes", [(3, 4, 1), (3, 64, 64, 1)])
def test_overflow_is_infinite(sizes):
    line = loss_landscape(Network(sizes, random_state=0), X, Y, axes=[1e36, 0])
    assert line.values[0] == np.inf
    assert line.lowest.indices == (1,)


def test_memory_does_not_follow_rows_times_units():
    network, X = Network([2, 100, 1], random_state=0), np.ones((200_000, 2), np.float32)
    loss_landscape(network, X[:9], X[:9, 0], resolution=1)
    tracemalloc.start()
    loss_landscape(network, X, X[:, 0], resolution=2)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50e6  # all the first layer's products would take 240 MB


def test_progress(capsys):
    loss_landscape(mlp(), FRAME, Y, resolution=5, verbose=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_ctrl_c_ends_a_long_grid(monkeypatch, activation):
    done = []

    def press(cells):
        done.append(cells)
        _thread.interrupt_main()

    monkeypatch.setattr(survey, "progress", lambda *_: contextlib.nullcontext(press))
    with pytest.raises(KeyboardInterrupt):
        loss_landscape(Network([3, 64, 64, 1], activation), X, Y, resolution=1000, n_jobs=None)
    assert 0 < sum(done) < 20_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parameters": "coefs_[0]"}, "not one parameter"),
        ({"parameters": "coefs_[7][0, 0]"}, "not one parameter"),
        ({"parameters": "a b"}, "not one parameter"),
        ({"parameters": [0, "coefs_[0][0, 0]"]}, "twice"),
        ({"parameters": [0, 1, 2]}, "one item for a line or two"),
        ({"parameters": 10**6}, "at most"),
        ({"parameters": 0, "directions": "random"}, "only one of"),
        ({"parameters": 0, "axes": ([1], [2])}, "one array for each"),
        ({"directions": "pca"}, "'random', 'path'"),
        ({"directions": [1, 2]}, "vectors of the model's"),
        ({"axes": ([0, np.nan], [1])}, r"axes\[0\] contains NaN"),
        ({"axes": []}, "non-empty"),
        ({"loss": "zero_one"}, "loss must be one of"),
        ({"resolution": 10**6}, r"1,000,000 × 1,000,000 cells would need .* GiB"),
        ({"sample_weight": -np.ones(150)}, "negative"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        loss_landscape(mlp(), FRAME, Y, **options)


def test_bad_models():
    with pytest.raises(NotFittedError):
        loss_landscape(fastml.MLPRegressor(), X, Y)
    with pytest.raises(TypeError, match="got PCA"):
        loss_landscape(PCA(), X, Y)
    with pytest.raises(ValueError, match="record_path=True"):
        loss_landscape(Network([3, 1]), X, Y, directions="path")
