"""The error bounds of the vector functions, and what activations make of NaN and huge values."""

import numpy as np
import pytest
import scipy.special
from engine_cases import ACTIVATIONS, DTYPES

from fastml import Network, reference, stages
from fastml.kernels import elementary
from fastml.kernels.compiler import kernel
from fastml.kernels.memory import Floats
from fastml.kernels.vectors import lanes, load, store
from fastml.source import Source

pytestmark = pytest.mark.parametrize("dtype", [np.dtype(name) for name in DTYPES], ids=str)
FUNCTIONS = ["exp", "sigmoid", "tanh", "log1p", "log"]


@kernel
def apply_all(x: Floats, out: Floats, count: int) -> None:
    for i in range(0, count, lanes(x)):
        vector, left = load(x + i, count - i), count - i
        store(out + i, elementary.exp(vector), left)
        store(out + (count + i), elementary.sigmoid(vector), left)
        store(out + (2 * count + i), elementary.tanh(vector), left)
        store(out + (3 * count + i), elementary.log1p(vector), left)
        store(out + (4 * count + i), elementary.log(vector), left)


def evaluate(name, x, dtype):
    x = np.array(x, dtype)
    out = np.empty((len(FUNCTIONS), len(x)), dtype)
    apply_all[dtype](x, out, len(x))
    return out[FUNCTIONS.index(name)]


def worst_error(name, exact, x, dtype, floor=0.0):
    """Relative to the exact value or `floor`, in units of the dtype's epsilon."""
    x = x.astype(dtype)
    expected = exact(x.astype(np.longdouble))
    errors = np.abs(evaluate(name, x, dtype) - expected) / np.maximum(np.abs(expected), floor)
    return errors.max() / np.finfo(dtype).eps


def both_signs(largest):
    sizes = np.concatenate([np.geomspace(1e-30, 1, 5000), np.linspace(1e-3, largest, 50_001)])
    return np.concatenate([sizes, -sizes])


def test_exp_and_sigmoid(dtype):
    x = both_signs(87 if dtype == np.float32 else 708)
    assert worst_error("exp", np.exp, x, dtype) < 3
    assert worst_error("sigmoid", scipy.special.expit, x, dtype) < 3


def test_tanh(dtype):
    assert worst_error("tanh", np.tanh, both_signs(25), dtype) < 5


def test_logarithms(dtype):
    assert worst_error("log1p", np.log1p, np.abs(both_signs(1)), dtype) < 3
    limits = np.finfo(dtype)
    x = np.concatenate([np.geomspace(limits.tiny, limits.max / 4, 50_000), np.arange(1, 4, 1e-4)])
    assert worst_error("log", np.log, x, dtype, floor=1) < 2


def test_the_ends_of_the_range(dtype):
    x = [-np.inf, -1e30, -800, 0, 800, 1e30, np.inf, np.nan]
    for name, (low, middle, high) in {
        "exp": (0, 1, np.inf),
        "sigmoid": (0, 0.5, 1),
        "tanh": (-1, 0, 1),
    }.items():
        expected = [*[low] * 3, middle, *[high] * 3, np.nan]
        np.testing.assert_array_equal(evaluate(name, x, dtype), expected)
    assert np.isnan([evaluate(name, [np.nan], dtype) for name in FUNCTIONS]).all()


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_nan_passes_through_an_activation(dtype, activation):
    network = Network([2, 11, 1], activation, dtype=dtype, random_state=0)
    network.biases[0][9] = np.nan
    (hidden,) = stages.hidden_activations(
        network.architecture, network.theta, Source(np.ones((7, 2)))
    )
    np.testing.assert_array_equal(np.isnan(hidden), np.tile(np.arange(11) == 9, (7, 1)))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_huge_values_saturate(dtype, activation):
    network = Network([1, 1, 1], activation, dtype=dtype)
    network.theta = [1, 0, 1, 0]
    z = np.array([[-1e30], [-1e4], [-100], [100], [1e4], [1e30]])
    values, slopes = reference.activations.ACTIVATIONS[activation](z)
    np.testing.assert_allclose(network.forward(z), values, rtol=1e-6, atol=1e-30)
    np.testing.assert_allclose(network.backward(z, np.ones(6)), slopes, atol=1e-6)
