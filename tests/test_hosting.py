"""fastml as a guest in a process: threads, forks, interrupts, global state and leaks."""

import contextlib
import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
from model_zoo import AMOUNT, CASES, NUMBERS, YES_NO, unconverged
from numpy.testing import assert_array_equal

import fastml

each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@pytest.fixture(autouse=True)
def limits_may_be_reached():
    with unconverged():
        yield


@pytest.fixture
def busy_threads():
    """Switch between threads far more often than usual."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(8) as pool:
        yield pool
    sys.setswitchinterval(interval)


@each_case
def test_eight_threads_predict_on_one_model(case, busy_threads):
    expected, model = case.answer(case.fit()), case.fit()  # its caches are yet to be filled
    for found in busy_threads.map(case.answer, [model] * 16):
        assert_array_equal(found, expected)


@each_case
def test_eight_threads_fit_their_own(case, busy_threads):
    def answer(seed):
        return case.answer(case.fit(case.new(random_state=seed)))

    assert_array_equal(list(busy_threads.map(answer, range(8))), list(map(answer, range(8))))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fit_then_fork_then_fit():
    X = np.random.default_rng(0).normal(size=(2000, 200))
    wide = fastml.MLPRegressor((256, 256), max_iter=2, batch_size=256, random_state=0)

    def answers():
        return [wide.fit(X, X[:, 0]).predict(X), *(c.answer(c.fit()) for c in CASES.values())]

    expected = answers()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_equal(answers(), expected), daemon=True
    )
    child.start()
    child.join(300)
    assert child.exitcode == 0


def endless_jobs():
    X = np.random.default_rng(0).normal(size=(20_000, 50))
    y, never = np.random.default_rng(1).integers(2, size=len(X)), {"max_iter": 10**9}
    pairs = np.column_stack([np.arange(len(X)) % 999, np.arange(len(X)) % 997])
    return {
        "mlp": (fastml.MLPClassifier((256, 256), batch_size=512, **never), X, y),
        "lbfgs": (fastml.MLPRegressor((256, 256), solver="lbfgs", tol=0, **never), X, y),
        "linear": (fastml.LinearRegressor(solver="adam", **never), X, y),
        "perceptron": (fastml.Perceptron(**never), X, y),
        "pocket": (fastml.Pocket(max_updates=10**12), X, y),
        "tagger": (fastml.StructuredPerceptron(**never), X, y),
        "factors": (fastml.MatrixFactorization(**never), pairs, y),
        "autoencoder": (fastml.Autoencoder(**never), X, y),
        "kmeans": (fastml.KMeans(50, init="random", n_init=10**9), X, y),
    }


def assert_hears_ctrl_c(job):
    """Counted in this thread's CPU seconds, which other programs do not stretch."""
    threads, start = threading.enumerate(), time.thread_time()
    alarm = signal.signal(signal.SIGVTALRM, signal.default_int_handler)  # what Ctrl-C runs
    gc.disable()  # Hypothesis hooks the collector, and an interrupt inside that hook is lost
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
            job()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        gc.enable()
        signal.signal(signal.SIGVTALRM, alarm)
    assert time.thread_time() - start < 1.2
    assert threading.enumerate() == threads


@pytest.mark.parametrize("name", endless_jobs())
def test_ctrl_c_in_a_fit(name):
    model, X, y = endless_jobs()[name]
    limits = {"max_iter": 1, "max_updates": 1, "n_init": 1}
    given = {key: value for key, value in model.get_params().items() if key in limits}
    model.set_params(**{key: limits[key] for key in given}).fit(X, y).set_params(**given)
    before = pickle.dumps(model)
    assert_hears_ctrl_c(lambda: model.fit(X, y))
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("name", ["predict", "landscape", "forecaster", "policy"])
def test_ctrl_c_in_other_long_jobs(name):
    X, y = np.tile(NUMBERS, (20_000, 1)), np.tile(AMOUNT, 20_000)
    wide = fastml.MLPRegressor((1024, 1024), max_iter=1)
    job = {
        "predict": lambda rows: wide.fit(NUMBERS, AMOUNT).predict(X[:rows]),
        "landscape": lambda rows: fastml.loss_landscape(
            fastml.Network([3, 64, 64, 1]), X[:rows], y[:rows]
        ),
        "forecaster": lambda rows: fastml.Forecaster(wide, lags=3).fit(y[:rows]),
        "policy": lambda rows: fastml.PolicyGradient(2, (1024, 1024)).learn(
            X[:rows], y[:rows] > 150, y[:rows]
        ),
    }[name]
    job(200)  # compile
    assert_hears_ctrl_c(lambda: job(len(X)))


@contextlib.contextmanager
def interrupted_at(call):
    """Ctrl-C as fastml's code enters its `call`-th function. Yields the count of those so far."""
    calls, folder = [0], os.path.dirname(fastml.__file__)

    def trace(frame, _event, _argument):
        code = frame.f_code
        if code.co_filename.startswith(folder) and not code.co_flags & 0x20:  # no generator
            calls[0] += 1
            if calls[0] == call:
                raise KeyboardInterrupt

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        yield calls
    finally:
        sys.settrace(earlier)


@each_case
@pytest.mark.parametrize("is_fitted", [False, True])
def test_a_fit_cut_short_anywhere_leaves_the_model_as_it_was(case, is_fitted):
    model = case.fit()
    if "warm_start" in model.get_params():
        model.warm_start = True
    model = model if is_fitted else case.new()
    before = pickle.dumps(model)
    with interrupted_at(0) as calls:
        expected = case.fit(pickle.loads(before))
    for call in np.linspace(1, 0.9 * calls[0], 8, dtype=int):
        with pytest.raises(KeyboardInterrupt), interrupted_at(call):
            case.fit(model)
        assert model.__sklearn_is_fitted__() == is_fitted
    assert_array_equal(case.answer(case.fit(model)), case.answer(expected))


@pytest.mark.parametrize("name", ["mlp_stream", "logistic_sparse", "perceptron_stream"])
def test_a_bad_chunk_leaves_no_trace(name):
    case, (X, y) = CASES[name], CASES[name].data
    model, untouched = case.fit(), case.fit()
    spoilt = X.assign(size=np.inf, city="new") if hasattr(X, "assign") else X * np.inf
    for chunk in [(spoilt, y), (X, y[1:]), (X, np.full(len(y), np.nan))]:
        with pytest.raises(ValueError, match=r"infinity|inconsistent|NaN"):
            model.partial_fit(*chunk)
    assert_array_equal(case.answer(case.fit(model)), case.answer(case.fit(untouched)))


GLOBAL_STATE = """
import logging, os, pickle, random, signal, sys, threading, warnings
# What these do on import is their own affair.
import numba, numpy as np, pandas, scipy.optimize, scipy.signal, sklearn.cluster, threadpoolctl

def state():
    tiny, one = np.float64(5e-324), np.float64(1)
    return {
        "random": (random.getstate(), pickle.dumps(np.random.get_state())),
        "denormals": (tiny * 2).tobytes(),
        "rounding": (one + 1e-20, one - 1e-20, -one + 1e-20),
        "errors": (np.geterr(), np.get_printoptions(), sklearn.get_config()),
        "pools": sorted((x["filepath"], x["num_threads"]) for x in threadpoolctl.threadpool_info()),
        "threads": (threading.enumerate(), sys.getswitchinterval()),
        "filters": (list(warnings.filters), warnings.showwarning),
        "process": (dict(os.environ), os.getcwd(), signal.getsignal(signal.SIGINT)),
        "logging": (logging.root.level, list(logging.root.handlers)),
    }

before = state()
import fastml, model_zoo
for case in model_zoo.CASES.values():
    case.answer(case.fit(case.new(random_state=None)))
fastml.error_surface([1, 2], [3, 4])
print([name for name, value in state().items() if value != before[name]])
"""


def test_importing_and_fitting_change_nothing_global():
    folders = os.pathsep.join([str(Path(__file__).parent), str(Path(fastml.__file__).parents[1])])
    environment = os.environ | {"PYTHONPATH": folders, "OPENBLAS_NUM_THREADS": "2"}
    command = [sys.executable, "-c", GLOBAL_STATE]
    assert subprocess.check_output(command, env=environment, text=True) == "[]\n"


def test_ten_thousand_small_fits_leak_nothing():
    models = [
        (fastml.MLPRegressor(4, max_iter=1, early_stopping=False), AMOUNT),
        (fastml.LinearRegressor(), AMOUNT),
        (fastml.Pocket(max_updates=2), YES_NO == "yes"),
        (fastml.StructuredPerceptron(max_iter=1), YES_NO == "yes"),
        (fastml.KMeans(2, init=NUMBERS[:2], max_iter=1), None),
    ]

    def usage_after(fits):
        for _ in range(fits // len(models)):
            for model, y in models:
                model.fit(NUMBERS, y).predict(NUMBERS)
        gc.collect()
        process = psutil.Process()
        return np.array([process.memory_info().rss, sys.getallocatedblocks(), process.num_fds()])

    before = usage_after(400)
    size, blocks, files = usage_after(10_000) - before
    assert (size < 2**21, blocks < 2000, files) == (True, True, 0), (size, blocks)
