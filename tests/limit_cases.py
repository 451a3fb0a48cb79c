"""A job just past each limit of docs/limits.md. As a script, it tries them under a memory cap."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

import fastml

CAP = 4 * 2**30
X, Y = np.sin(np.arange(40.0)).reshape(20, 2), np.arange(20) % 2
SERIES, DAYS = np.arange(300.0), pd.date_range("2024", periods=300)


def repeated(*shape, dtype=float):
    """An array of any size that takes no memory."""
    return np.broadcast_to(np.ones((), dtype), shape)


def wide(columns):
    return scipy.sparse.csr_array((np.ones(20), Y, np.arange(21)), (20, columns))


def one_class_a_row(model, rows):
    return model.fit(np.ones((rows, 1)), np.arange(rows))


def load_a_file_of(size):
    with tempfile.NamedTemporaryFile() as file:
        file.truncate(size)
        fastml.load(file.name)


def line():
    return fastml.LinearRegressor().fit(X, Y)


def network():
    return fastml.MLPRegressor(2, max_iter=1).fit(X, Y)


# Each with the words that its message must have.
JOBS = {
    "layers": (lambda: fastml.MLPRegressor([1] * 1001).fit(X, Y), "at most 1,000;"),
    "units": (lambda: fastml.Network([1, 2**31]), "at most 2,147,483,647"),
    "columns": (lambda: fastml.LinearRegressor().fit(wide(2**31), Y), "at most 2,147,483,647"),
    "perceptron rows": (
        lambda: fastml.Perceptron().fit(repeated(2**31, 1), repeated(2**31, dtype=bool)),
        "2,147,483,648 rows",
    ),
    "classes": (lambda: one_class_a_row(fastml.LinearClassifier(), 100_001), "at most 100,000"),
    "actions": (lambda: fastml.PolicyGradient(100_001).act(X), "at most 100,000"),
    "tags": (lambda: one_class_a_row(fastml.StructuredPerceptron(), 4097), "at most 4,096"),
    "clusters": (lambda: fastml.KMeans(2**24 + 1).fit(X), "at most 16,777,216"),
    "factors": (
        lambda: fastml.MatrixFactorization(10_001).fit(np.c_[Y, Y], Y),
        "at most 10,000",
    ),
    "lags": (lambda: fastml.Forecaster(lags=20_001).fit(SERIES), "at most 20,000"),
    "known categories": (
        lambda: fastml.Forecaster(known="kind").fit(
            pd.DataFrame({"y": SERIES, "kind": [f"kind {i}" for i in range(300)]}, DAYS)
        ),
        "may have 256",
    ),
    "stray times": (
        lambda: fastml.Forecaster().fit(
            pd.Series(SERIES, pd.to_datetime(np.append(SERIES[1:], 10**9), unit="s"))
        ),
        "stray times",
    ),
    "weights": (lambda: fastml.MLPRegressor((10**5, 10**5)).fit(X, Y), "GiB"),
    "a network's weights": (lambda: fastml.Network([10**5, 10**5]), "GiB"),
    "an autoencoder's weights": (lambda: fastml.Autoencoder(10**8).fit(X), "GiB"),
    "a policy's weights": (lambda: fastml.PolicyGradient(2, (10**5,) * 2).learn(X, Y, Y), "GiB"),
    "sparse linear weights": (lambda: fastml.LinearClassifier().fit(wide(2**30), Y), "GiB"),
    "sparse perceptron weights": (lambda: fastml.Perceptron().fit(wide(2**30), Y), "GiB"),
    "sparse centres": (lambda: fastml.KMeans(2).fit(wide(2**30)), "GiB"),
    "sparse tagger": (lambda: fastml.StructuredPerceptron().fit(wide(2**30), Y), "GiB"),
    "rows to fit": (
        lambda: fastml.MLPRegressor().fit(repeated(10**10, 2), repeated(10**10)),
        "GiB",
    ),
    "rows to cluster": (lambda: fastml.KMeans().fit(repeated(10**10, 2)), "GiB"),
    "predictions": (lambda: network().predict(repeated(10**10, 2)), "GiB"),
    "gradients": (lambda: network().input_gradient(repeated(10**10, 2)), "GiB"),
    "horizon": (lambda: fastml.Forecaster(lags=2).fit(SERIES).predict(100_001), "at most 100,000"),
    "surface": (lambda: fastml.error_surface(Y, Y, np.arange(1e5), np.arange(1e5)), "GiB"),
    "landscape": (lambda: fastml.loss_landscape(line(), X, Y, resolution=10**6), "GiB"),
    "file": (lambda: load_a_file_of(CAP), "GiB"),
}


def outcomes():
    """For each job: its error, its CPU seconds, and the most bytes that it held."""
    folders = os.pathsep.join([str(Path(__file__).parent), str(Path(fastml.__file__).parents[1])])
    # Each thread of a BLAS pool reserves address space, which counts against the cap.
    environment = os.environ | {"PYTHONPATH": folders, "OPENBLAS_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output([sys.executable, __file__], env=environment))


def _attempt(job):
    tracemalloc.reset_peak()
    start, error = time.process_time(), "no error"
    try:
        job()
    except (MemoryError, ValueError) as caught:
        error = f"{type(caught).__name__}: {caught}"
    return error, time.process_time() - start, tracemalloc.get_traced_memory()[1]


if __name__ == "__main__":
    for name in fastml.__all__:
        getattr(fastml, name)
    line(), network(), fastml.Forecaster(lags=2).fit(SERIES)  # compile
    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
    tracemalloc.start()
    print(json.dumps({name: _attempt(job) for name, (job, _) in JOBS.items()}))
