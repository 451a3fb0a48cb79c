"""Share short tasks among threads without the GIL.

The leader announces a task of several parts. Every thread claims its own part first and then
any that is left, so nobody waits for a helper that is late, asleep or was never started.
"""

from typing import Any

from llvmlite import ir
from numba import types

from fastml.kernels.compiler import inline, kernel, routine, run_task
from fastml.kernels.memory import Ints, Struct, struct
from fastml.kernels.primitives import I32, I64, Site, Value, call, primitive
from fastml.kernels.target import IS_X86

SLOT = 16  # words between counters, so that no two share a pair of cache lines
# Places on the board. Tasks are numbered from 1; helpers return once DISMISSED is set.
_ANNOUNCED, _TASK, _JOB, DISMISSED = range(4)
_FINISHED, _CLAIMS = SLOT, 2 * SLOT

_SPINS, _YIELDS, _NAP_MICROSECONDS = 200, 5000, 100


@struct
class Team(Struct):
    parts: int
    board: Ints  # (2 + parts) * SLOT words, zero at first
    active: int  # the parts that tasks are cut into now: all, or 1 while the helpers rest


@primitive(types.int64)
def _observe(site: Site, word: Value) -> Value:
    return site.builder.load_atomic(word, "acquire", 8)


@primitive(types.void)
def _publish(site: Site, word: Value, value: Value) -> None:
    site.builder.store_atomic(value, word, "release", 8)


@primitive(types.void)
def _increment(site: Site, word: Value) -> None:
    site.builder.atomic_rmw("add", word, I64(1), "acq_rel")


@primitive(types.boolean)
def _replace(site: Site, word: Value, old: Value, new: Value) -> Value:
    return site.builder.extract_value(site.builder.cmpxchg(word, old, new, "acq_rel", "acquire"), 1)


@primitive(types.int64)
def _address_of(site: Site, record: Value) -> Value:
    return site.builder.ptrtoint(record, I64)


@primitive(types.void)
def _pause(site: Site) -> None:
    if IS_X86:
        call(site.builder, "llvm.x86.sse2.pause", ir.VoidType())


@primitive(types.void)
def _yield_core(site: Site) -> None:
    call(site.builder, "sched_yield", I32)


@primitive(types.void)
def _nap(site: Site) -> None:
    call(site.builder, "usleep", I32, I32(_NAP_MICROSECONDS))


@inline
def _wait(attempt: int) -> None:
    """Spin at first; then let others have the core."""
    if attempt < _SPINS:
        _pause()
    elif attempt < _SPINS + _YIELDS:
        _yield_core()
    else:
        _nap()


@inline
def _take_parts(team: Team, number: int, own_part: int) -> None:
    board = team.board
    for offset in range(team.parts):
        part = (own_part + offset) % team.parts
        claim = board + (_CLAIMS + part * SLOT)
        if _observe(claim) == number - 1 and _replace(claim, number - 1, number):
            run_task(board[_TASK], board[_JOB], part)
            _increment(board + _FINISHED)


@routine
def _lead(team: Team, task: int, job: int) -> None:
    board = team.board
    number = board[_ANNOUNCED] + 1
    board[_TASK], board[_JOB] = task, job
    _publish(board + _ANNOUNCED, number)
    _take_parts(team, number, 0)
    attempt = 0
    while _observe(board + _FINISHED) < number * team.parts:
        _wait(attempt)
        attempt += 1


@inline
def share(team: Team, task: int, job: Any) -> None:
    """Run `task(job, part)` for every active part, and return when all are done."""
    if team.active == 1:
        run_task(task, _address_of(job), 0)
    else:
        _lead(team, task, _address_of(job))


@kernel
def assist(team: Team, own_part: int) -> None:
    """A helper's whole life."""
    seen, attempt = 0, 0
    while not _observe(team.board + DISMISSED):
        number = _observe(team.board + _ANNOUNCED)
        if number == seen:
            _wait(attempt)
            attempt += 1
        else:
            _take_parts(team, number, own_part)
            seen, attempt = number, 0
