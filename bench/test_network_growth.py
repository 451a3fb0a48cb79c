"""Long fits, large data and fits side by side.

Each row compares fastml with itself. "About the same" is read as within 15%, the
spread between runs. Memory is the peak that `tracemalloc` sees during `fit`.
"""

import multiprocessing
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from network_cases import SIX_SHAPES, Case
from network_peers import Fastml
from report import duration

ABOUT = 1.15
MEDIUM, LARGE = SIX_SHAPES[1], SIX_SHAPES[4]


def compare(table, case, times, target=ABOUT, factor=1):
    (_, ours), (name, other) = times.items()
    cells = duration(ours), f"{name} {duration(other)}"
    table.value(case, ours / other / factor, *cells, at_most=target, unit="×")


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_epoch_500(table, solver):
    fit, clock = Fastml(MEDIUM, solver=solver, momentum=0.9, max_iter=505), []
    fit.model.fit(fit.X, fit.y, callback=lambda epoch: clock.append(time.perf_counter()))
    seconds = np.diff(clock)
    times = {"late": seconds[-10:].min(), "first epochs": seconds[:10].min()}
    compare(table, f"Time of epoch 500 over the first, `solver={solver!r}`", times)


def test_ten_times_the_rows(race, table):
    usual, large = (Fastml(Case((56, 100, 1), 64, rows)) for rows in (100_000, 1_000_000))
    times = race(large.run, {"100,000 rows": usual.run}, rounds=3)
    compare(table, "Time a row at a million rows over that at 100,000", times, factor=10)
    for preprocess, X in [(None, large.X), ("auto", large.X.astype(float))]:
        large.model.set_params(preprocess=preprocess, max_iter=1).fit(X[:100], large.y[:100])
        tracemalloc.start()
        large.model.fit(X, large.y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        case = f"Memory at a million rows in float32 copies of X, `preprocess={preprocess!r}`"
        table.value(case, peak / (4 * X.size), f"{peak / 1e6:.0f} MB", at_most=1)


def fit_once(case):
    Fastml(case).run()


@pytest.mark.parametrize("case", [SIX_SHAPES[3], LARGE], ids=str)
@pytest.mark.parametrize("place", ["threads", "processes"])
def test_two_fits_at_once(race, table, place, case):
    spawn = multiprocessing.get_context("spawn")
    pool = ThreadPoolExecutor(2) if place == "threads" else ProcessPoolExecutor(2, spawn)
    with pool:
        for _ in range(2):  # until both workers have their data and kernels
            list(pool.map(fit_once, [case] * 4))
        times = race(
            lambda: list(pool.map(fit_once, [case] * 2)),
            {"one after the other": lambda: [fit_once(case), fit_once(case)]},
        )
    compare(table, f"Two fits at once in {place} over one after the other: {case}", times)


@pytest.mark.parametrize(
    "case", [Case((4, 8, 1), 16, 100), Case((64, 100, 10), 200, 1797), MEDIUM], ids=str
)
def test_threads_do_not_slow_a_small_job(race, table, case):
    times = race(Fastml(case).run, {"`n_jobs=None`": Fastml(case, None).run}, rounds=7, calls=5)
    compare(table, f"Default threads over one: {case}", times)
