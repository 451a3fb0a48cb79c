"""The product that skips zeros gives the bits of the one that does not."""

import numpy as np
import pytest
from engine_cases import DTYPES, Case, assert_close
from hypothesis import given, settings
from hypothesis import strategies as st

from fastml import Network, reference

# Around the narrowest and the widest row tile, and around the 64 bits of a mask.
WIDTHS = st.sampled_from([16, 27, 49, 56, 63, 64, 65, 104, 105, 130, 217])


@pytest.mark.parametrize("dtype", DTYPES)
@settings(max_examples=15)
@given(
    st.lists(WIDTHS, min_size=3, max_size=4), st.integers(2, 150), st.sampled_from([0, 0.1, 0.5])
)
def test_rows_with_zeros_predict_the_same_among_rows_without(dtype, widths, rows, density):
    rng, network = np.random.default_rng(rows), Network([*widths, 2], dtype=dtype, random_state=0)
    X = rng.normal(size=(rows, widths[0])) * (rng.random((rows, widths[0])) < density)
    crowd = rng.normal(size=(rows, 8, widths[0]))
    crowd[:, 3] = X
    among_dense = network.forward(crowd.reshape(-1, widths[0]))[3::8]
    np.testing.assert_array_equal(network.forward(X), among_dense)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("sizes", "rows"), [((70, 130, 57, 3), 140), ((20, 217, 105, 1), 600)])
def test_the_gradient_of_a_network_with_mostly_silent_units(dtype, sizes, rows):
    case = Case(sizes=sizes, rows=rows, dtype=dtype, activation="relu", loss="squared_error")
    network, X = case.network, np.maximum(case.X, 0)
    for biases in network.biases:
        biases -= 0.2
    assert all(0.02 < np.mean(layer > 0) < 0.5 for layer in network.hidden_activations(X))
    _, expected = reference.network.loss_and_gradient(
        case.model, network.theta, X, case.y, case.reference_loss()
    )
    assert_close(network.loss_and_gradient(X, case.y)[1], expected, dtype, 0.1)


def test_nan_is_not_skipped():
    network = Network([64, 64, 64, 1], random_state=0)
    network.biases[0][5] = np.nan
    with pytest.raises(ValueError, match="not finite"):
        network.forward(np.random.default_rng(0).normal(size=(50, 64)))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("sizes", [(57, 49, 1), (110, 131, 3), (235, 128, 2)])
def test_training_with_the_first_layers_gradient_flipped(dtype, sizes):
    settings = {"batch_size": 50, "epochs": 1}
    case = Case(sizes, 103, "relu", dtype=dtype, settings=settings)
    assert_close(case.train().theta, case.train_reference()[0], dtype, 0.1)
