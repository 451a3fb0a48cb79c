"""The pocket algorithm: run PLA, and keep the weights with the fewest mistakes."""

import numpy as np

from fastml.checks import Array
from fastml.path import PathRecorder, TrainingPath
from fastml.perceptrons import candidates, paths, screening
from fastml.perceptrons.candidates import Batch
from fastml.perceptrons.walking import Run


class Search:
    """Takes the walks of `run` to their ends, one at a time."""

    def __init__(self, run: Run) -> None:
        self._run, self._costs = run, screening.whole_costs(run.problem.row_weights)

    def best(
        self, k: int, pocket: Array, records: bool, earlier: TrainingPath | None
    ) -> tuple[Array, TrainingPath | None]:
        """Walk k's best point, counting that in the `pocket` as the first; and its path."""
        run = self._run
        is_positive = run.problem.labels == run.positives[k]
        pocket, cost = self._better(pocket, paths.current_point(run, k), is_positive)
        recorder = PathRecorder(earlier, self._pair(k, pocket), run.updates(k)) if records else None
        for batch in candidates.batches(run, k) if cost else ():
            screen = screening.Screen(batch.inputs, run.rows, is_positive, self._costs)
            costs = screen.costs(batch.candidates, cost - 1, only_least=not records)
            if recorder:
                _record(recorder, batch, pocket, np.append(cost, costs))
            if costs.min() < cost:
                pocket, cost = batch.point(int(costs.argmin())), int(costs.min())
            del batch, screen  # before the next takes as much memory again
        return pocket, recorder.finish(run.updates(k), self._pair(k, pocket)) if recorder else None

    def _better(self, pocket: Array, current: Array, is_positive: Array) -> tuple[Array, int]:
        """The rows may be new, so both are counted again."""
        if current[paths.UPDATE] == 0:  # w = 0 gets just the positive rows wrong
            wrong = is_positive if self._costs is None else self._costs[is_positive]
            return pocket, int(wrong.sum())
        screen = screening.Screen(
            self._run.problem.inputs, self._run.rows, is_positive, self._costs
        )
        costs = screen.exact_costs(np.stack([pocket[: paths.ROW], current[: paths.ROW]]))
        return (pocket, current)[costs.argmin()], int(costs.min())

    def _pair(self, k: int, pocket: Array) -> Array:
        return np.concatenate([paths.current_point(self._run, k), pocket])


def _record(recorder: PathRecorder, batch: Batch, pocket: Array, costs: Array) -> None:
    """`costs` are those of the pocket, then of the batch."""
    least, first, done = np.minimum.accumulate(costs), batch.updates_before, 0
    while (done := done + recorder.due_in(first + done)) < len(costs):
        best = int(np.argmax(costs == least[done]))
        pair = np.concatenate([batch.point(done - 1), batch.point(best - 1) if best else pocket])
        recorder.offer(first + done, pair.copy)
