import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastml
from fastml import path

X = np.random.default_rng(0).normal(size=(40, 2))
PLAIN = {"solver": "sgd", "batch_size": 4, "max_iter": 300, "random_state": 0}
PLAIN |= {"learning_rate": "constant", "learning_rate_init": 1e-3, "preprocess": None}


def fit(**options):
    return fastml.MLPRegressor(3, **PLAIN | options).fit(X, X[:, 0] ** 2)


@pytest.mark.parametrize(("most_bytes", "most_points"), [(path.MAX_BYTES, 1024), (13 * 4 * 20, 20)])
def test_a_long_path_is_thinned_evenly_and_keeps_its_ends(monkeypatch, most_bytes, most_points):
    monkeypatch.setattr(path, "MAX_BYTES", most_bytes)
    model = fit(record_path=True)
    updates, thetas = model.path_.updates, model.path_.thetas
    assert most_points // 2 <= len(updates) <= most_points
    assert (updates[0], updates[-1]) == (0, 3000)
    assert len(set(np.diff(updates[:-1]))) == 1
    assert_array_equal(thetas[-1], model.network_.theta)
    assert_array_equal(thetas[3], fit(max_updates=updates[3]).network_.theta)


def test_recording_changes_nothing():
    assert fit().path_ is None
    assert_array_equal(fit().network_.theta, fit(record_path=True).network_.theta)
