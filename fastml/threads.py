"""How many threads a job gets, and running it on them.

Threads live for one call, so none is left after an error and none is lost in a fork.
"""

import contextlib
import ctypes
import functools
import numbers
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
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

_LIBC = ctypes.PyDLL(None)  # its calls keep the GIL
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


def _start(
    helpers: list[threading.Thread], function: Callable[..., object], *arguments: Any
) -> None:
    """Add a helper thread, kept off the caller's core.

    In a virtual machine Linux tends to leave the two on one core for their first milliseconds.
    """
    helper = threading.Thread(target=function, args=arguments, name="fastml", daemon=True)
    helpers.append(helper)  # first, as Ctrl-C may come while it starts
    helper.start()
    if sys.platform == "linux" and helper.native_id:
        with contextlib.suppress(OSError):  # it has ended already, or there is no other core
            os.sched_setaffinity(helper.native_id, os.sched_getaffinity(0) - {_LIBC.sched_getcpu()})


def _join(helpers: list[threading.Thread]) -> None:
    while helpers:
        if (helper := helpers.pop()).is_alive():
            helper.join()


def for_each(function: Callable[[T], object], items: Iterable[T], threads: int) -> None:
    """Call `function` on every item, on this thread and `threads - 1` others.

    After an error or Ctrl-C the items under way finish, and no more are begun.
    """
    pending = list(items)[::-1]
    if len(pending) == 1:
        function(pending[0])
        return
    errors: list[BaseException] = []
    helpers: list[threading.Thread] = []

    def drain() -> None:
        try:
            while True:
                try:
                    item = pending.pop()
                except IndexError:
                    return
                function(item)
        except BaseException as error:
            pending.clear()
            errors.append(error)

    with _claim(threads):
        try:
            for _ in range(threads - 1):
                _start(helpers, drain)
            drain()
        finally:
            pending.clear()
            _join(helpers)
    if errors:
        raise errors[0]


class Crew:
    """The helper threads of a `team.Team`, for the length of a `with` block."""

    def __init__(self, parts: int, dtype: np.dtype[Any]) -> None:
        self.parts, self._dtype = parts, dtype
        self._board = aligned_zeros((2 + parts) * team.SLOT, np.int64)
        self.team = team.Team(parts=parts, active=parts, board=self._board)
        self._helpers: list[threading.Thread] = []
        self._limit = core_limit() if parts > 1 else 1
        self._claims = contextlib.ExitStack()

    def __enter__(self) -> "Crew":
        self._claims.enter_context(_claim(self.parts))
        try:
            for part in range(1, self.parts):
                _start(self._helpers, team.assist[self._dtype], self.team, part)
        except BaseException:
            self.__exit__()
            raise
        return self

    def make_room(self) -> None:
        """Go on alone if other jobs have begun since, and cores are short."""
        if self._helpers and sum(_claims) > self._limit:
            self.__exit__()
            self.team.active = 1
            self._claims.enter_context(_claim(1))

    def __exit__(self, *_error: object) -> None:
        self._board[team.DISMISSED] = 1
        self._claims.close()
        _join(self._helpers)
