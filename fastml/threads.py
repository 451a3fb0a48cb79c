"""How many threads a job gets, and running it on them.

Threads live for one call, so none is left after an error and none is lost in a fork.
"""

import contextlib
import functools
import numbers
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import joblib
import numpy as np

from fastml import checks
from fastml.kernels import team
from fastml.kernels.memory import aligned_zeros

T = TypeVar("T")

# Work is counted in float32 multiply-adds; a core does some 50 to 100 a nanosecond.
WORK_PER_THREAD = 2.5e7  # below this, starting a thread costs more than it saves
WORK_PER_CALL = 1e9  # kernels return to Python this often, so that Ctrl-C is heard

_claims: list[int] = []  # threads in use by each running job; list operations are atomic
os.register_at_fork(after_in_child=_claims.clear)


@functools.lru_cache(maxsize=1)
def _cores(_process: int, _second: int) -> int:
    """joblib reads several files for this, which a short job would notice."""
    return int(joblib.cpu_count())


def core_limit() -> int:
    """The cores that this process may use."""
    stated = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    cores = _cores(os.getpid(), int(time.monotonic()))
    return min(cores, max(1, int(stated))) if stated.isdecimal() else cores


def check_n_jobs(n_jobs: Any) -> None:
    is_count = isinstance(n_jobs, numbers.Integral) and n_jobs != 0
    if not (is_count or n_jobs is None or checks.is_auto(n_jobs)):
        raise ValueError(f"n_jobs must be 'auto', None or a non-zero integer; got {n_jobs!r}.")


def thread_count(n_jobs: Any, work: float, most: int = 1 << 30) -> int:
    """As many threads as `work` pays for, `n_jobs` allows and other jobs leave free."""
    most = min(most, int(work / WORK_PER_THREAD))
    if most < 2 or n_jobs is None:
        return 1
    limit = core_limit()
    if not checks.is_auto(n_jobs):
        most = min(most, n_jobs if n_jobs > 0 else limit + 1 + n_jobs)
    return max(1, min(most, limit - sum(_claims)))


@contextlib.contextmanager
def _claim(threads: int) -> Iterator[None]:
    _claims.append(threads)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):  # a fork in between cleared the list
            _claims.remove(threads)


def for_each(function: Callable[[T], object], items: Iterable[T], threads: int) -> None:
    """Call `function` on every item, on this thread and `threads - 1` others.

    After an error or Ctrl-C the items under way finish, and no more are begun.
    """
    pending = list(items)[::-1]

    def drain() -> None:
        try:
            while True:
                try:
                    item = pending.pop()
                except IndexError:
                    return
                function(item)
        finally:
            pending.clear()

    with _claim(threads):
        if threads == 1:
            drain()
            return
        with ThreadPoolExecutor(threads - 1, "fastml") as pool:
            helpers = [pool.submit(drain) for _ in range(threads - 1)]
            drain()
        for helper in helpers:
            helper.result()


class Crew:
    """The helper threads of a `team.Team`, for the length of a `with` block."""

    def __init__(self, parts: int, dtype: np.dtype[Any]) -> None:
        self.parts, self._dtype = parts, dtype
        self._board = aligned_zeros((2 + parts) * team.SLOT, np.int64)
        self.team = team.Team(parts=parts, board=self._board)
        self._helpers: list[threading.Thread] = []
        self._limit = core_limit() if parts > 1 else 1
        self._claims = contextlib.ExitStack()

    def __enter__(self) -> "Crew":
        self._claims.enter_context(_claim(self.parts))
        try:
            for part in range(1, self.parts):
                helper = threading.Thread(
                    target=team.assist[self._dtype], args=(self.team, part), daemon=True
                )
                helper.start()
                self._helpers.append(helper)
        except BaseException:
            self.__exit__()
            raise
        return self

    def make_room(self) -> None:
        """Go on alone if other jobs have begun since, and cores are short."""
        if self._helpers and sum(_claims) > self._limit:
            self.__exit__()
            self._claims.enter_context(_claim(1))

    def __exit__(self, *_error: object) -> None:
        self._board[team.DISMISSED] = 1
        self._claims.close()
        while self._helpers:
            self._helpers.pop().join()


class Trials:
    """Times a team against its leader alone from time to time, and goes on with the quicker.

    Short tasks gain from threads only if the cores share a cache, which on a virtual machine
    can change by the minute. Either way gives the same bits.
    """

    _STINT = 100  # trials' worth of work for each one that is lost, so that they cost 1%

    def __init__(self, crew: Crew, rows: int) -> None:
        self._team, self._trial_rows, self.rows_left = crew.team, rows, rows
        self._rows, self._seconds, self._to_beat = 0, 0.0, 0.0

    def note(self, rows: int, seconds: float) -> None:
        self._rows, self._seconds = self._rows + rows, self._seconds + seconds
        self.rows_left -= rows
        if self.rows_left > 0:
            return
        speed, to_beat = self._rows / self._seconds, self._to_beat
        self._rows, self._seconds, self.rows_left = 0, 0.0, self._trial_rows
        self._to_beat = 0.0 if to_beat else speed
        if not to_beat or speed < to_beat:  # a trial begins, or has failed
            self._team.is_resting = not self._team.is_resting
        if to_beat:  # a win is checked again soon, as noise may have caused it
            self.rows_left *= int(min(self._STINT * max(to_beat / speed - 1, 0.15), self._STINT))
