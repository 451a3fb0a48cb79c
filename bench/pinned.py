"""Run peers in processes that see only some cores: JAX has no other way to set its threads."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor

_jobs = {}  # in a worker: the latest job of each kind


def _pin(cores):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(cores)


def process(cores):
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, context, initializer=_pin, initargs=(cores,))


def _set_up(kind, *arguments):
    _jobs[kind] = kind(*arguments)


def _call(kind, method):
    return getattr(_jobs[kind], method)()


def _time(kind, calls):
    start = time.perf_counter()
    for _ in range(calls):
        _jobs[kind].run()
    return (time.perf_counter() - start) / calls


class Peer:
    """`kind(*arguments)` in a pinned process, as a peer for `race` with `warm_up=False`.

    A slow peer may be given fewer `turns` than the race has rounds.
    """

    def __init__(self, process, kind, *arguments, calls=1, turns=None):
        self._process, self._kind, self._calls, self._turns = process, kind, calls, turns
        self._times = []
        process.submit(_set_up, kind, *arguments).result()

    @property
    def has_turn(self):
        return len(self._times) != self._turns

    def seconds(self):
        if self.has_turn:
            self._times.append(self._process.submit(_time, self._kind, self._calls).result())
        return self._times[-1]

    def outcome(self):
        return self._process.submit(_call, self._kind, "outcome").result()


def at_their_best(times):
    """From times keyed by (name, cores) to each name's best."""
    best = {}
    for key, seconds in times.items():
        name = key if isinstance(key, str) else key[0]
        best[name] = min(seconds, best.get(name, seconds))
    return best
