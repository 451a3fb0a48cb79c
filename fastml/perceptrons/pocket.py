"""The pocket algorithm: run PLA, and keep the weights with the fewest mistakes.

The walk does not depend on the counts, so it runs ahead and leaves a batch of candidates.
"""

from dataclasses import replace

import numpy as np

from fastml.checks import Array
from fastml.path import PathRecorder, TrainingPath
from fastml.perceptrons import paths, screening
from fastml.perceptrons.inputs import Inputs
from fastml.perceptrons.walking import Run
from fastml.source import Source

_LANES = 8  # the running sums of a score


class Search:
    """Takes the walks of `run` to their ends, one at a time."""

    def __init__(self, run: Run) -> None:
        self._run, self._costs = run, screening.whole_costs(run.problem.row_weights)
        self._inputs, self._columns = _without_empty_columns(run.problem.inputs)
        size = screening.batch_size(self._inputs)
        self._trail, self._rows = np.empty((size, len(self._columns))), np.empty(size, np.int32)

    def best(
        self, k: int, pocket: Array, records: bool, earlier: TrainingPath | None
    ) -> tuple[Array, TrainingPath | None]:
        """Walk k's best point, counting that in the `pocket` as the first; and its path."""
        run = self._run
        is_positive = run.problem.labels == run.positives[k]
        screen = screening.Screen(self._inputs, run.rows, is_positive, self._costs)
        pocket, cost = self._better(screen, pocket, paths.current_point(run, k), is_positive)
        recorder = PathRecorder(earlier, self._pair(k, pocket), run.updates(k)) if records else None
        while cost and (count := self._walk_ahead(k)):
            costs = screen.costs(self._trail[:count], cost - 1, only_least=not records)
            if recorder:
                self._record(recorder, k, pocket, np.append(cost, costs))
            if costs.min() < cost:
                pocket, cost = self._point(k, count, int(costs.argmin())), int(costs.min())
        return pocket, recorder and recorder.finish(run.updates(k), self._pair(k, pocket))

    def _better(
        self, screen: screening.Screen, pocket: Array, current: Array, is_positive: Array
    ) -> tuple[Array, int]:
        """The rows may be new, so both are counted again."""
        if current[paths.UPDATE] == 0:  # w = 0 gets just the positive rows wrong
            return pocket, int(
                np.sum(is_positive if self._costs is None else self._costs[is_positive])
            )
        costs = screen.exact_costs(np.stack([pocket, current]).take(self._columns, axis=1))
        return (pocket, current)[costs.argmin()], int(costs.min())

    def _walk_ahead(self, k: int) -> int:
        """Fill the trail, and return how many candidates it holds."""
        run, before = self._run, self._run.updates(k)
        run.kernel.leave_trail(self._trail, self._rows, self._columns)
        run.advance([k], len(self._trail))
        return run.updates(k) - before

    def _point(self, k: int, count: int, place: int) -> Array:
        """One of the `count` candidates in the trail, with all its columns."""
        weights = self._run.state.weights[k].copy()
        weights[self._columns] = self._trail[place]
        return paths.point(weights, self._rows[place], self._run.updates(k) - count + place + 1)

    def _pair(self, k: int, pocket: Array) -> Array:
        return np.concatenate([paths.current_point(self._run, k), pocket])

    def _record(self, recorder: PathRecorder, k: int, pocket: Array, costs: Array) -> None:
        """`costs` are those of the pocket, then of the trail."""
        count, least = len(costs) - 1, np.minimum.accumulate(costs)
        first, done = self._run.updates(k) - count, 0
        while (done := done + recorder.due_in(first + done)) <= count:
            best = int(np.argmax(costs == least[done]))
            kept = self._point(k, count, best - 1) if best else pocket
            pair = np.concatenate([self._point(k, count, done - 1), kept])
            recorder.offer(first + done, pair.copy)


def _without_empty_columns(inputs: Inputs) -> tuple[Inputs, Array]:
    """Hashed features leave most columns empty, and candidates need not carry those.

    Also returns the place in the weights of each new column, and of the intercept. A column
    keeps its remainder by 8 and its order among those that share it, so scores keep their bits.
    """
    matrix, encoding, width = inputs.source.matrix, inputs.source.encoding, inputs.width
    if not inputs.is_sparse or width < 1024:
        return inputs, np.arange(width + 1, dtype=np.int32)
    is_used = np.zeros(-(-width // _LANES) * _LANES, bool)
    is_used[matrix.indices] = True
    ranks = np.cumsum(is_used.reshape(-1, _LANES), axis=0, dtype=np.int32)
    places = ((ranks - 1) * _LANES + np.arange(_LANES, dtype=np.int32)).ravel()
    count, used = _LANES * max(1, int(ranks[-1].max())), np.flatnonzero(is_used)
    if 2 * count > width:
        return inputs, np.arange(width + 1, dtype=np.int32)
    columns = np.full(count + 1, width, np.int32)  # gaps repeat the intercept; no row reads them
    columns[places[used]] = used
    if encoding.scales is not None:
        scales = encoding.scales.take(columns[:-1], mode="clip")
        encoding = replace(encoding, centres=np.zeros(count), scales=scales)
    parts = (matrix.data, places[matrix.indices], matrix.indptr)
    return Inputs(Source(type(matrix)(parts, shape=(inputs.height, count)), encoding)), columns
