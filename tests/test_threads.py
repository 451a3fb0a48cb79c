"""Threads change no bit, keep to their budget, and are gone when a call ends."""

import multiprocessing
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from engine_cases import DTYPES, Case

from fastml import lbfgs, linear, moments, routes, threads, training
from fastml.inference import Inference, Link
from fastml.kernels.prediction import SOFTMAX
from fastml.trials import Trials

COUNTS = [1, 2, 3, 7]
dtypes = pytest.mark.parametrize("dtype", DTYPES)


@pytest.fixture
def teams(monkeypatch):
    """Seven cores, and any work pays for them all. Lists the thread count of each job."""
    counts, claim = [], threads._claim
    monkeypatch.setattr(threads, "core_limit", lambda: 7)
    monkeypatch.setattr(threads, "WORK_PER_THREAD", 1)
    monkeypatch.setattr(routes, "WORK_PER_PART", 1)
    monkeypatch.setattr(threads, "_claim", lambda count: counts.append(count) or claim(count))
    return counts


def assert_same_bits(states):
    first, *others = states
    for state in others:
        np.testing.assert_array_equal(state.theta, first.theta)
        assert (state.losses, state.validation_losses) == (first.losses, first.validation_losses)


def on_each_count(solver, problem, case):
    return [solver(problem, replace(case.recipe, n_jobs=n), case.start(), None) for n in COUNTS]


@dtypes
@pytest.mark.parametrize(
    ("sizes", "batch", "source_kind"),
    [
        ((5, 3), 7, "dense"),
        ((9, 21, 11, 3), 3, "dense"),
        ((9, 21, 11, 3), 77, "expanded"),
        ((201, 130, 129, 50), 333, "scaled"),
        ((601, 430, 129, 5), 70, "dense"),
        ((70, 65, 64, 3), 1, "dense"),
        ((210, 109, 9, 3), 1, "scaled"),
        ((210, 229, 9, 3), 45, "expanded"),
        ((9, 21, 11, 3), 2500, "dense"),
        ((30, 21, 3), 2500, "sparse"),
        ((30, 3), 2500, "sparse"),
    ],
)
def test_training_gives_the_same_bits(teams, dtype, sizes, batch, source_kind):
    recipe = {"solver": "adam", "batch_size": batch, "dropout": 0.1, "alpha": 0.01}
    case = Case(sizes, 3 * batch + 9, "silu", "log_loss", dtype, source_kind, True, 0, recipe)
    rows = np.arange(case.rows)
    assert_same_bits(on_each_count(training.train, case.problem(rows[batch:], rows[:batch]), case))
    assert teams == COUNTS


@dtypes
@pytest.mark.parametrize(("batch", "rows"), [(100, 210), (100, 290), (1200, 1300)])
@pytest.mark.parametrize("sizes", [(131, 70, 60, 2), (131, 101, 2)])
def test_skipping_zeros_gives_the_same_bits(teams, dtype, sizes, batch, rows):
    """The last batch ends in its first half, in its second, or before the last shard."""
    case = Case(sizes, rows, "relu", dtype=dtype, settings={"batch_size": batch})
    assert_same_bits(on_each_count(training.train, case.problem(), case))
    assert teams[:2] == [1, 2]


@dtypes
def test_returning_to_python_more_often_changes_no_bit(monkeypatch, dtype):
    case = Case((9, 21, 3), 9000, dtype=dtype, settings={"batch_size": 7000})
    whole = case.train()
    monkeypatch.setattr(threads, "WORK_PER_CALL", 1)
    assert_same_bits([whole, case.train()])


@pytest.mark.parametrize(
    ("solver", "sizes", "loss"),
    [
        (lbfgs.train, (9, 12, 3), "log_loss"),
        (linear.solve, (9, 3), "log_loss"),
        (linear.solve, (9, 1), "squared_error"),
        (linear.solve, (9, 1), "absolute_error"),
    ],
)
def test_full_batch_solvers_give_the_same_bits(teams, solver, sizes, loss):
    case = Case(sizes, 5000, loss=loss, weighted=True, settings={"solver": "auto", "epochs": 8})
    assert_same_bits(on_each_count(solver, case.problem(), case))
    assert set(COUNTS) <= set(teams)


@dtypes
def test_predictions_have_the_same_bits(teams, dtype):
    case = Case((100, 300, 5), 4000, dtype=dtype)
    inference = Inference(case.network.architecture, case.network.theta)
    first, *others = (inference.predict(case.source, Link(SOFTMAX), n) for n in COUNTS)
    assert all(np.array_equal(other, first) for other in others) and teams == COUNTS


def test_moments_have_the_same_bits(teams):
    X = np.random.default_rng(0).normal(size=(1001, 5))
    first, *others = (moments.column_moments(X, None, n).deviations for n in COUNTS)
    assert all(np.array_equal(other, first) for other in others) and max(teams) > 2


@pytest.mark.parametrize(("n_jobs", "count"), [(None, 1), ("auto", 7), (3, 3), (99, 7), (-2, 6)])
def test_n_jobs(teams, n_jobs, count):
    assert threads.thread_count(n_jobs, work=100) == count


def test_small_work_gets_one_thread():
    assert threads.thread_count("auto", threads.WORK_PER_THREAD) == 1


@pytest.mark.parametrize(("stated", "limit"), [("3", 3), ("2,1", 2), ("99", 8), ("", 8), ("0", 1)])
def test_omp_num_threads_is_a_limit(monkeypatch, stated, limit):
    monkeypatch.setattr(threads, "_cores", lambda *_: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", stated)
    assert threads.core_limit() == limit


def test_concurrent_fits_share_one_budget(teams):
    case, left = Case((5, 9, 1), 100, settings={"n_jobs": 5}), []

    def ask(_epoch):
        left.append(threads.thread_count("auto", work=100))

    training.train(case.problem(), case.recipe, case.start(), ask)
    ask(None)
    assert left == [2, 2, 7]


def test_concurrent_fits_do_not_disturb_each_other(teams):
    case = Case((5, 19, 3), 500, settings={"n_jobs": "auto", "solver": "adam"})
    with ThreadPoolExecutor(3) as pool:
        assert_same_bits([case.train(), *pool.map(Case.train, [case] * 6)])


def test_an_interrupt_leaves_no_thread_behind(teams):
    case, before = Case((5, 9, 1), 100, settings={"n_jobs": 3}), threading.active_count()

    def interrupt(_epoch):
        assert threading.active_count() == before + 2
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        training.train(case.problem(), case.recipe, case.start(), interrupt)
    assert threading.active_count() == before and threads.thread_count("auto", 100) == 7


def test_an_error_on_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        threads.for_each(lambda item: 1 / (item - 50), range(100), 3)


@pytest.mark.filterwarnings("ignore:.*fork")  # other tests' libraries keep threads
def test_a_forked_child_trains_on_threads(teams):
    case = Case((5, 9, 1), 100, settings={"n_jobs": 3})
    parent = case.train()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_same_bits([parent, pool.apply_async(Case.train, [case]).get(60)])


@pytest.mark.parametrize(("together", "alone"), [(1, 1.6), (1.6, 1), (3, 1)])
def test_trials_find_the_quicker_way_and_follow_a_change(together, alone):
    crew = threads.Crew(2, np.dtype(np.float32))
    trials = Trials(crew.team, 100)
    for costs in [(together, alone), (alone, together)]:
        seconds = 0
        for _ in range(10_000):
            seconds += (cost := costs[crew.team.active == 1])
            trials.note(50, cost)
        assert seconds < 1.07 * 10_000


@pytest.mark.skipif(sys.platform != "linux" or threads.core_limit() < 2, reason="needs two cores")
def test_a_helper_keeps_off_one_core_and_the_caller_stays_free():
    allowed, seen, both = os.sched_getaffinity(0), [], threading.Barrier(2)

    def look(_):
        both.wait(30)
        seen.append(len(os.sched_getaffinity(0)))

    threads.for_each(look, range(2), 2)
    assert sorted(seen) == [len(allowed) - 1, len(allowed)]
    assert os.sched_getaffinity(0) == allowed


def test_an_interrupt_while_a_helper_starts_ends_the_work(monkeypatch):
    done, start, before = [], threading.Thread.start, threading.active_count()

    def interrupted(thread):
        start(thread)
        raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", interrupted)
    with pytest.raises(KeyboardInterrupt):
        threads.for_each(lambda item: done.append(time.sleep(0.01)), range(1000), 2)
    assert len(done) < 1000
    assert threading.active_count() == before
