"""examples/dask_cluster.py, on two worker processes, gives what one process gives."""

import importlib.util
import os
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pytest
from dask.distributed import Client
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import fastml

# Kept out of sys.modules, so that its functions reach the workers by value, as a script's do.
_PATH = Path(__file__).parents[1] / "examples" / "dask_cluster.py"
_SPEC = importlib.util.spec_from_file_location("dask_cluster", _PATH)
example = importlib.util.module_from_spec(_SPEC)
_SPEC.loader.exec_module(example)

MODEL = fastml.MLPRegressor((16,), max_iter=20, n_jobs=1, random_state=0)
TABLE = example.flats(0, rows=500)
X, Y = example.columns(TABLE)


@pytest.fixture(scope="module", autouse=True)
def client():
    with example.local_cluster() as cluster, Client(cluster) as client:
        yield client


def test_a_grid_search(client):
    scoring = {"r2": "r2", "process": lambda *_: os.getpid()}
    search = GridSearchCV(MODEL, {"alpha": [0, 0.1, 1, 10]}, scoring=scoring, cv=2, refit=False)
    expected = clone(search).fit(X, Y).cv_results_
    found = example.grid_search(search, TABLE).cv_results_
    assert_array_equal(found["mean_test_r2"], expected["mean_test_r2"])
    workers = set(client.run(os.getpid).values())
    assert len(workers - {os.getpid()}) == 2
    assert {*found["split0_test_process"], *found["split1_test_process"]} <= workers


def test_a_stream_of_partitions():
    expected = clone(MODEL)
    for seed in range(10):
        expected.partial_fit(*example.columns(example.flats(seed)))
    found = example.stream(MODEL, dd.from_map(example.flats, range(10)))
    assert_array_equal(found.predict(X), expected.predict(X))
    assert found.score(X, Y) > 0.9


def test_a_landscape_in_tiles():
    model, axes = clone(MODEL).fit(X, Y), [np.linspace(-1, 1, 11), np.linspace(-2, 2, 7)]
    found = example.landscape(model, TABLE, axes, tiles=3)
    assert_equal(vars(found), vars(fastml.loss_landscape(model, X, Y, axes=axes)))
