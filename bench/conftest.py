"""Fixtures that time fastml beside its peers and report the ratios."""

import os
import time
from pathlib import Path

import pinned
import pytest
import report

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
SETTLE_SECONDS = 0.12  # BLAS and OpenMP threads spin for a while after their work

_tables = {}


def pytest_addoption(parser):
    parser.addoption("--write-docs", action="store_true", help=f"update docs/{PAGE.name}")


@pytest.fixture
def table(request):
    """This module's `report.Table`."""
    return _tables.setdefault(request.module, report.Table(request.module.__doc__))


@pytest.fixture(scope="module")
def processes():
    """For `pinned.Peer`, by their count of cores: one, and all."""
    pools = {cores: pinned.process(cores) for cores in (1, len(os.sched_getaffinity(0)))}
    yield pools
    for pool in pools.values():
        pool.shutdown()


@pytest.fixture
def race(benchmark):
    """`race(ours, {"peer": call})` gives each one's best seconds a call; ours is "fastml".

    All take turns, so that noise hits them alike, and each is warmed up first. A peer that
    has a `seconds` method times itself. `calls` repeats a call that is too short to time.
    """

    def run(ours, peers, rounds=5, calls=1, warm_up=True):
        times = {name: [] for name in peers}

        def time_peers():
            for name, peer in peers.items():
                time.sleep(SETTLE_SECONDS * getattr(peer, "has_turn", True))
                times[name].append(getattr(peer, "seconds", lambda p=peer: _time(p, calls))())
            time.sleep(SETTLE_SECONDS)

        def repeat():
            for _ in range(calls):
                ours()

        ours()
        for peer in peers.values() if warm_up else ():
            peer()
        benchmark.pedantic(repeat, setup=time_peers, rounds=rounds)
        best = {name: min(seconds) for name, seconds in times.items()}
        benchmark.extra_info.update({str(name): seconds for name, seconds in best.items()})
        return {"fastml": benchmark.stats.stats.min / calls, **best}

    return run


def _time(function, calls):
    start = time.perf_counter()
    for _ in range(calls):
        function()
    return (time.perf_counter() - start) / calls


def pytest_terminal_summary(terminalreporter, config):
    tables = [table for table in _tables.values() if table.rows]
    for table in tables:
        terminalreporter.write("\n" + table.markdown())
    if config.getoption("--write-docs"):
        report.write(PAGE, tables)
