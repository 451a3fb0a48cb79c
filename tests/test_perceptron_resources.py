"""Perceptron and Pocket on the machine: instruction sets, threads, memory and Ctrl-C."""

import importlib
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from perceptron_cases import noisy, peak_bytes, same_weights, textbook

from fastml import Perceptron, Pocket, _ext
from fastml.perceptrons import candidates, inputs, screening, walking

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.parametrize("kind", [Perceptron, Pocket]),
]


@pytest.mark.parametrize("build", _ext.builds("walk")[1:])
@pytest.mark.parametrize("form", [np.asarray, np.float32, scipy.sparse.csr_array])
def test_every_instruction_set_gives_the_same_bits(kind, build, form, monkeypatch):
    X, y = noisy(5000, 23)
    X = form(X.round() / 10)
    expected = textbook(kind, max_iter=2).fit(X, y)
    scores = expected.decision_function(X)
    for module in candidates, inputs, screening, walking:
        monkeypatch.setattr(module, "walk", importlib.import_module(build))
    model = textbook(kind, max_iter=2).fit(X, y)
    assert same_weights(model, expected)
    np.testing.assert_array_equal(model.decision_function(X), scores)


def test_threads_may_fit_and_predict_at_once(kind):
    X, y = noisy(20_000, 9)
    shared = kind(max_iter=5, random_state=0).fit(X, y)

    def work(_):
        return kind(max_iter=5, random_state=0).fit(X, y), shared.decision_function(X)

    with ThreadPoolExecutor(4) as pool:
        for model, scores in pool.map(work, range(4)):
            assert same_weights(model, shared)
            np.testing.assert_array_equal(scores, shared.decision_function(X))


FORMS = {
    "float64": np.asarray,
    "float32": np.float32,
    "bytes": lambda X: (X > 0).astype(np.uint8),
    "integers": lambda X: (10 * X).astype(np.int64),
    "short integers": lambda X: (10 * X).astype(np.int16),
    "fortran integers": lambda X: np.asfortranarray(10 * X, np.int64),
    "fortran": np.asfortranarray,
    "frame": pd.DataFrame,
    "sparse": lambda X: scipy.sparse.csr_array(X * (X > 0)),
    "sparse float32": lambda X: scipy.sparse.csr_array(X * (X > 0), dtype="f4"),
}


IN_PLACE = ["float64", "float32", "bytes", "sparse", "sparse float32"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("preprocess", ["auto", None])
def test_memory_is_at_most_one_copy_of_the_rows(kind, form, preprocess):
    X, y = noisy(20_000, 200)
    X = FORMS[form](X)
    size = X.data.nbytes + X.indices.nbytes if scipy.sparse.issparse(X) else np.asarray(X).nbytes
    model = kind(max_updates=100, preprocess=preprocess, random_state=0)
    if form not in IN_PLACE:  # one copy as floats, and blocks of a fixed size beside it
        size = X.size * (4 if form == "short integers" else 8) + 2**23
    assert peak_bytes(model.fit, X, y) <= size


def many_classes(rows, columns, classes):
    return noisy(rows, columns)[0], np.arange(rows) % classes


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda: noisy(50, 2, flipped=0.3), {"order": "cyclic"}),
        (lambda: noisy(50, 2, flipped=0.3), {"order": "random", "record_path": True}),
        (lambda: noisy(200_000, 10), {}),
        (lambda: many_classes(3000, 1000, 300), {}),
        (lambda: (scipy.sparse.eye_array(10**6, format="csr")[[0, 0, 1]], [0, 1, 1]), {}),
    ],
    ids=["tiny", "recorded", "tall", "many classes", "wide and sparse"],
)
def test_ctrl_c_ends_an_endless_fit_within_a_second(kind, make, options):
    """Python raises KeyboardInterrupt from a signal handler. The clock here is CPU time."""
    X, y = make()
    model = textbook(kind, max_iter=None, max_updates=40, **options).fit(X, y)
    before = model.coef_
    handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    start = time.thread_time()
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.15)
        with pytest.raises(KeyboardInterrupt):
            model.set_params(max_updates=10**15).fit(X, y)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
    assert time.thread_time() - start < 0.15 + 1
    np.testing.assert_array_equal(model.coef_, before)
