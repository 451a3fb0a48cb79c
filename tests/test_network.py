"""`Network` as its users meet it. test_kernels.py checks its numbers."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from fastml import DivergenceError, Network, TooLargeError, checks

X = np.arange(12.0).reshape(4, 3) % 5
Y = np.arange(8.0).reshape(4, 2)


@pytest.fixture
def network():
    return Network([3, 5, 2], "tanh", random_state=0)


def calls(network):
    return [
        network.forward,
        lambda X: network.hidden_activations(X)[0],
        lambda X: network.loss_and_gradient(X, Y)[1],
        lambda X: network.backward(X, Y),
    ]


def spoiled(array, value):
    array = array.copy()
    array[2, 1] = value
    return array


def test_weights_and_biases_are_views_of_theta(network):
    network.theta = np.arange(32)
    np.testing.assert_array_equal(network.weights[1], np.arange(20, 30).reshape(5, 2))
    np.testing.assert_array_equal(network.biases[0], np.arange(15, 20))
    network.forward(X)
    network.weights[1][:] = 0
    np.testing.assert_array_equal(network.forward(X), [[30, 31]] * 4)


def test_the_seed_decides_theta():
    first, again, other = (Network([3, 2], random_state=seed).theta for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_other_spellings():
    network = Network(np.array([3, 4, 4, 1]), ("logistic", "relu"), dtype=float)
    assert repr(network) == "Network([3, 4, 4, 1], ['sigmoid', 'relu'], 'squared_error', 'float64')"


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_its_own_theta(network, clone):
    expected, twin = network.forward(X), clone(network)
    network.theta *= 0
    np.testing.assert_array_equal(twin.forward(X), expected)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        np.ma.masked_array,
        pd.DataFrame,
        lambda X: pd.DataFrame(X).convert_dtypes(),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape),  # and read-only
        *(lambda X, code=code: X.astype(code) for code in ["i1", "u8", "f2", "g", ">f8", "O"]),
    ],
)
def test_any_form_of_the_same_numbers(network, convert):
    given = convert(X)
    for call in calls(network) * 2:  # a second `forward` takes a shortcut
        np.testing.assert_array_equal(call(given), call(X))
    np.testing.assert_array_equal(np.asarray(given, float), X)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("dense", [X, X > 2, 0 * X], ids=["floats", "flags", "empty"])
def test_any_sparse_format(network, form, dense):
    given = scipy.sparse.coo_matrix(dense).asformat(form)
    for call in calls(network)[:3]:
        np.testing.assert_allclose(call(given), call(dense), atol=1e-5)


def test_repeated_sparse_entries_add_up_and_stay_as_given(network):
    given = scipy.sparse.csr_array(([1.0, 2, 4], [2, 0, 2], [0, 3]), shape=(1, 3))
    np.testing.assert_allclose(network.forward(given), network.forward([[2, 0, 5]]), rtol=1e-6)
    assert given.indices.tolist() == [2, 0, 2] and given.data.tolist() == [1, 2, 4]


@pytest.mark.parametrize("part", ["indices", "indptr"])
@pytest.mark.parametrize("value", [-1, 10**6])
def test_a_malformed_sparse_matrix(network, part, value):
    given = scipy.sparse.csr_array(X)
    getattr(given, part)[1] = value
    with pytest.raises(ValueError, match="X is a malformed sparse matrix"):
        network.forward(given)


@pytest.mark.parametrize(
    ("name", "values"),
    {
        "sizes": [[], [3], 3, "32", None, [3, 0], [3, -1], [3, 2.5], [3, True], [[3, 2]]],
        "activation": ["gelu", None, np.tanh, ["relu", "relu"], [], np.array(1)],
        "loss": ["mse", None, ["huber"]],
        "dtype": ["float16", int, None, np.zeros(2)],
        "random_state": [-1, 0.5, "0"],
        "huber_delta": [0, np.inf, np.nan, "1", 10**400],
        "quantile": [0, 1, None],
    }.items(),
)
def test_impossible_parameters(name, values):
    for value in values:
        with pytest.raises(ValueError, match=name):
            Network(**{"sizes": [3, 4, 2], name: value})


@pytest.mark.parametrize("sizes", [[10**6] * 3, [3, 10**30], range(1, 10**12)])
def test_a_network_too_large(sizes):
    with pytest.raises(TooLargeError, match="sizes"):
        Network(sizes)


def test_a_network_too_large_for_its_container(monkeypatch, tmp_path):
    limit = tmp_path / "memory.max"
    monkeypatch.setattr(checks, "_CONTAINER_LIMIT", limit)
    limit.write_text("max\n")
    assert Network([2500, 2000]).theta.size == 5_002_000
    limit.write_text(f"{2**26}\n")
    with pytest.raises(TooLargeError, match="sizes"):
        Network([2500, 2000])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (spoiled(X, np.nan), "X contains NaN .* row 2, column 1"),
        (spoiled(X, -np.inf), "X contains infinity at row 2, column 1"),
        (spoiled(X, 1e300), "X holds a value too large for float32"),
        (spoiled(X.astype(object), None), "X contains NaN"),
        (spoiled(X.astype(object), 10**400), "X must be a regular array of numbers"),
        (np.ma.masked_equal(X, 2), "X contains NaN"),
        (scipy.sparse.csr_array(spoiled(X, np.nan)), "X contains NaN at row 2, column 1"),
        (X[:0], "X has no rows"),
        (X[:, :0], "X has no columns"),
        (X[:, :2], "X has 2 columns; this network takes 3"),
        (X[0], "X must be 2-D"),
        (X[None], "X must be 2-D"),
        (None, "X must be 2-D"),
        (X + 1j, "X must hold real numbers"),
        (X.astype(str), "X must hold numbers"),
        ([[1, 2, 3], [1]], "X must be a regular array"),
    ],
)
def test_bad_inputs(network, given, message):
    network.forward(X)  # opens the shortcut
    for call in calls(network):
        with pytest.raises(ValueError, match=message):
            call(given)


@pytest.mark.parametrize(
    ("loss", "y", "message"),
    [
        ("huber", spoiled(Y, np.nan), "y contains NaN"),
        ("huber", spoiled(Y, 1e300), "y holds a value too large"),
        ("huber", Y[:3], r"y must have shape \(4, 2\)"),
        ("huber", Y[:, 0], r"y must have shape \(4, 2\)"),
        ("poisson", -Y, "y must not be negative"),
        ("log_loss", [0, 1, 2, 0], "class numbers from 0 to 1"),
        ("log_loss", [0, 1, -1, 0], "class numbers from 0 to 1"),
        ("log_loss", [0, 1, 0.5, 0], "class numbers from 0 to 1"),
        ("log_loss", list("abab"), "y must hold numbers"),
        ("log_loss", np.ones((4, 2)), "Each row of y must sum to 1"),
        ("multilabel_log_loss", Y, "y must lie between 0 and 1"),
    ],
)
def test_bad_targets(loss, y, message):
    with pytest.raises(ValueError, match=message):
        Network([3, 2], loss=loss).loss_and_gradient(X, y)


def test_a_cell_that_is_no_number(network):
    with pytest.raises(TypeError, match=r"X must be a regular array of numbers.*NAType"):
        network.forward(spoiled(X.astype(object), pd.NA))


@pytest.mark.parametrize("weights", [[1, 1], [1, 1, -1, 1], [0] * 4, [1, np.nan, 1, 1], "a", Y])
def test_bad_sample_weights(network, weights):
    with pytest.raises(ValueError, match="sample_weight"):
        network.loss_and_gradient(X, Y, weights)


@pytest.mark.parametrize("unit", [1e-320, 1e307])
def test_only_the_ratios_of_sample_weights_count(network, unit):
    weights = np.array([8, 0, 8, 4])
    expected = network.loss_and_gradient(X, Y, weights)
    np.testing.assert_equal(network.loss_and_gradient(X, Y, weights * unit), expected)


def test_bad_output_gradients(network):
    for given in (Y[:3], Y.T, spoiled(Y, np.inf), spoiled(Y, 1e300)):
        with pytest.raises(ValueError, match="output_gradient"):
            network.backward(X, given)
    with pytest.raises(TypeError, match="X must be dense"):
        network.backward(scipy.sparse.csr_array(X), Y)


def test_a_bad_theta_is_refused_and_the_old_one_stays(network):
    before = network.theta.copy()
    for theta in (np.zeros(31), 0, np.full(32, np.nan), np.full(32, 1e300)):
        with pytest.raises(ValueError, match="theta"):
            network.theta = theta
    np.testing.assert_array_equal(network.theta, before)


def test_nan_written_into_the_weights(network):
    network.weights[0][1, 1] = np.nan
    for call in calls(network):
        with pytest.raises(ValueError, match=r"theta contains NaN|weights are not finite"):
            call(X)


def test_a_loss_that_overflows(network):
    with pytest.raises(DivergenceError, match="overflows float32"):
        network.loss_and_gradient(X, Y * 1e30)
