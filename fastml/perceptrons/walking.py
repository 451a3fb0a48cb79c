"""PLA: one walk for two classes, and else one for each class against the rest."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastml import checks, threads
from fastml._ext import walk
from fastml.checks import Array
from fastml.perceptrons.inputs import Inputs

ORDERS = ("cyclic", "shuffled", "random")
ENDLESS = 2**62

_FIRST_BLOCK = 2048  # rows; a short walk should not pay for preparing many more
_LEAST_SHARED_WIDTH = 64  # threads would fight over the cache lines of shorter weights
_SLOWNESS = 8  # of our multiply-adds, beside those that `threads` counts


class Problem(NamedTuple):
    inputs: Inputs
    labels: Array  # (rows,) int32 class codes
    row_weights: Array | None  # rows of weight zero are never visited


class Rules(NamedTuple):
    """The limits count from the start of a call, for each walk apart."""

    order: str
    rate: float = 1.0
    has_intercept: bool = True
    max_passes: int = ENDLESS
    max_updates: int = ENDLESS
    is_online: bool = False  # make a pass even if the weights need no correction
    n_jobs: Any = None


@dataclass(frozen=True, eq=False)
class State:
    """All that is needed to go on exactly."""

    weights: Array  # (walks, features + 1); the intercept is last
    sums: Array | None  # like `weights`, if they are averaged: see `walk.Walks`
    counters: Array  # (walks, walk.COUNTERS)
    seed: int
    epoch: int = 0  # the rows in one pass
    earlier_passes: int = 0  # over data of other lengths

    def __post_init__(self) -> None:
        # Compiled code trusts these, and they may come from a file.
        fits = self.weights.ndim == 2 and self.counters.shape == (len(self.weights), walk.COUNTERS)
        fits = fits and (self.sums is None or self.sums.shape == self.weights.shape)
        if not fits or not -1 <= self.counters.min() <= self.counters.max() <= ENDLESS:
            raise ValueError("The perceptron's weights and counters do not fit together.")

    @classmethod
    def zero(cls, walks: int, features: int, seed: int, averages: bool = False) -> "State":
        checks.memory(24 * walks * features * (1 + averages), "The weights")
        weights = np.zeros((walks, features + 1))
        counters = np.zeros((walks, walk.COUNTERS), np.int64)
        counters[:, walk.LAST_ROW] = -1
        return cls(weights, np.zeros(weights.shape) if averages else None, counters, seed)

    @property
    def updates(self) -> int:
        return int(self.counters[:, walk.UPDATES].sum())

    @property
    def passes(self) -> int:
        """Those begun by the longest walk."""
        return self.earlier_passes - -int(self.counters[:, walk.CLOCK].max()) // max(self.epoch, 1)

    def averaged(self) -> Array:
        """The mean of the weights after each visit, if sums are kept; else the last weights."""
        if self.sums is None:
            return self.weights
        return self.weights - self.sums / np.maximum(self.counters[:, [walk.VISITS]], 1)

    def working_copy(self, epoch: int) -> "State":
        """Data of another length begins a new sequence of visits."""
        counters, passes = self.counters.copy(), self.earlier_passes
        if epoch != self.epoch:
            counters[:, walk.CLOCK] = counters[:, walk.CLEAN_SINCE] = 0
            passes = self.passes
        weights, sums = self.weights.copy(), None if self.sums is None else self.sums.copy()
        return replace(
            self, weights=weights, sums=sums, counters=counters, epoch=epoch, earlier_passes=passes
        )


class _Block(NamedTuple):
    """From `origin` until `stop`, time t visits row picks[(t - origin) % len(picks)]."""

    rows: walk.Rows
    picks: Array
    origin: int
    stop: int


class _Visits:
    """The endless sequence of rows to visit, which does not depend on the weights.

    Drawing rows until one is wrong picks uniformly among the wrong ones: the order "random".
    """

    def __init__(self, inputs: Inputs, rows: Array, order: str, seed: int) -> None:
        self._inputs, self._cycle, self._seed = inputs, rows, seed
        self._is_drawn, self._size = order == "random", _FIRST_BLOCK
        self._block: _Block | None = None
        if order == "shuffled":
            self._cycle = rows.copy()
            walk.shuffle(self._cycle, seed)

    def block_at(self, clock: int) -> _Block:
        if not (self._block and self._block.origin <= clock < self._block.stop):
            self._block = self._new_block(clock)
        return self._block

    def _new_block(self, clock: int) -> _Block:
        if self._inputs.is_whole and not self._is_drawn:
            return _Block(self._inputs.rows(self._cycle), self._cycle, 0, ENDLESS)
        size = min(self._size, self._inputs.block_size(1))
        self._size = 2 * size
        if self._is_drawn:
            picks = np.empty(size, np.int32)
            walk.draw(self._cycle, self._seed, clock, picks)
        else:
            picks = self._cycle[clock % len(self._cycle) :][:size]
        return _Block(self._inputs.rows(picks), picks, clock, clock + len(picks))


class Run:
    """Takes a copy of `state` further. `rows` are those that count: the ones of positive weight."""

    def __init__(self, problem: Problem, state: State, rules: Rules) -> None:
        inputs, labels, row_weights = self.problem = problem
        if state.weights.shape[1] != inputs.width + 1 or len(labels) != inputs.height:
            raise ValueError("The perceptron's weights do not fit the rows.")
        self.rows = np.arange(inputs.height, dtype=np.int32)
        if row_weights is not None:
            self.rows, row_weights = self.rows[row_weights > 0], np.ascontiguousarray(row_weights)
        self.state = state = state.working_copy(len(self.rows))
        self.walks = range(len(state.weights))
        self.positives = np.array([1] if len(self.walks) == 1 else self.walks, np.int32)
        self.rules, self._visits = rules, _Visits(inputs, self.rows, rules.order, state.seed)
        self._set_limits()
        self._row_weights = row_weights
        self.kernel = self._new_kernel()
        self._helpers: list[tuple[walk.Walks, walk.Rows]] = []  # one for each further thread

    def _new_kernel(self) -> walk.Walks:
        state, rules = self.state, self.rules
        return walk.Walks(
            state.weights,
            state.sums,
            state.counters,
            self.problem.labels,
            self.positives,
            self._row_weights,
            rules.rate,
            rules.has_intercept,
            state.epoch,
        )

    def _set_limits(self) -> None:
        rules, epoch, counters = self.rules, self.state.epoch, self.state.counters
        self._is_solved, self._last_clock, self._last_update = [], [], []
        for k, own in enumerate(counters.tolist()):
            is_solved = not rules.is_online and self._has_rested(own) and not self._errs(k)
            if not is_solved:  # the rows may be new, so earlier visits prove nothing
                counters[k, walk.CLEAN_SINCE] = own[walk.CLOCK]
            if rules.is_online:  # a whole pass, even after a walk that stopped part-way
                counters[k, walk.CLOCK] = own[walk.CLOCK] = -(-own[walk.CLOCK] // epoch) * epoch
            self._is_solved.append(is_solved)
            self._last_clock.append((own[walk.CLOCK] // epoch + rules.max_passes) * epoch)
            self._last_update.append(min(own[walk.UPDATES] + rules.max_updates, ENDLESS))

    def _has_rested(self, counters: list[int]) -> bool:
        """Whether a walk has just made a whole pass without an update."""
        clock, epoch = counters[walk.CLOCK], self.state.epoch
        return clock % epoch == 0 and clock - counters[walk.CLEAN_SINCE] >= epoch

    def _errs(self, k: int) -> bool:
        """Whether any row is wrong. The first few nearly always tell."""
        inputs, labels, _ = self.problem
        blocks = inputs.scored_blocks(self.state.weights[k : k + 1], self.rows, 64, signs=True)
        return any(
            np.any((scores[:, 0] > 0) != (labels[rows] == self.positives[k]))
            for rows, scores in blocks
        )

    def updates(self, k: int) -> int:
        return int(self.state.counters[k, walk.UPDATES])

    def advance(self, walks: Iterable[int], updates: int = ENDLESS) -> None:
        """Until each of these walks has made so many more updates, or has ended."""
        counters, walks = self.state.counters, list(walks)
        for k in walks:
            counters[k, walk.UPDATE_LIMIT] = min(self.updates(k) + updates, self._last_update[k])
        while clocks := self._clocks_of_unfinished(walks):
            clock = min(clocks.values())
            together = [k for k in clocks if clocks[k] == clock]
            # Stop where a walk that is further on can join in, so that rows are read only once.
            stops = [self._last_clock[k] if at == clock else at for k, at in clocks.items()]
            self._walk(together, clock, min(stops))

    def _clocks_of_unfinished(self, walks: list[int]) -> dict[int, int]:
        counters = self.state.counters[walks].tolist()
        return {
            k: own[walk.CLOCK]
            for k, own in zip(walks, counters, strict=True)
            if own[walk.UPDATES] < own[walk.UPDATE_LIMIT]
            and own[walk.CLOCK] < self._last_clock[k]
            and not self._is_solved[k]
        }

    def _thread_count(self, walks: int) -> int:
        """Walks do not depend on each other, so threads share them out and change no bit."""
        inputs = self.problem.inputs
        if not inputs.is_whole or inputs.width < _LEAST_SHARED_WIDTH:
            return 1
        work = _SLOWNESS * walks * self.state.epoch * inputs.row_work
        return threads.thread_count(self.rules.n_jobs, work, walks)

    def _walk(self, walks: list[int], clock: int, stop: int) -> None:
        inputs, block = self.problem.inputs, self._visits.block_at(clock)
        count = self._thread_count(len(walks))
        stop = min(stop, block.stop, clock + inputs.block_size(-(-len(walks) // count)))
        while len(self._helpers) < count - 1:
            self._helpers.append((self._new_kernel(), inputs.rows_for_another_thread()))

        def walk_share(part: int) -> None:
            kernel, rows = self._helpers[part - 1] if part else (self.kernel, block.rows)
            share = walks[len(walks) * part // count : len(walks) * (part + 1) // count]
            if not kernel.run(rows, block.picks, block.origin, stop, np.array(share, np.int32)):
                inputs.explain_overflow()

        threads.for_each(walk_share, range(count), count)
        for k in walks:
            if self._has_rested(self.state.counters[k].tolist()):
                # Rows drawn at random may have missed a wrong one.
                self._is_solved[k] = self.rules.order != "random" or not self._errs(k)

    def finish(self) -> bool:
        """Refuse weights that overflowed. Returns whether no walk gets any row wrong."""
        state = self.state
        if not all(part is None or np.isfinite(part).all() for part in (state.weights, state.sums)):
            self.problem.inputs.explain_overflow()
        state.counters[:, walk.UPDATE_LIMIT] = 0
        return all(self._is_solved[k] or not self._errs(k) for k in self.walks)


def chosen_classes(scores: Array) -> Array:
    """A score of zero is negative, and among several classes a tie goes to the first."""
    return (scores[:, 0] > 0).view(np.uint8) if scores.shape[1] == 1 else scores.argmax(axis=1)


def count_mistakes(problem: Problem, weights: Array) -> int:
    """Among all rows, whatever their weights."""
    return sum(
        int(np.count_nonzero(chosen_classes(scores) != problem.labels[rows[0] : rows[-1] + 1]))
        for rows, scores in problem.inputs.scored_blocks(weights, signs=len(weights) == 1)
    )
