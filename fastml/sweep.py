"""Set up a `kernels.job.Job`: a pass over a data set that learns, or only measures."""

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastml import checks, threads
from fastml.architecture import Architecture
from fastml.checks import Array
from fastml.kernels.job import Job
from fastml.kernels.memory import aligned_zeros
from fastml.kernels.optimisers import Optimiser
from fastml.kernels.randomness import Order
from fastml.kernels.records import Worker
from fastml.kernels.team import SLOT
from fastml.kernels.training import advance, prepare
from fastml.layout import Needs, layout_for, round_up, row_work
from fastml.losses import Loss, Targets
from fastml.routes import Route, choose_route, cut_blocks
from fastml.source import Source
from fastml.trials import Trials

_TRIAL_WORK = 7e7  # about a millisecond; much longer updates gain from threads,
_FEW_ROWS = 32  # unless so few rows share the cost of passing the weights between cores

# A dense table above this size is shuffled in runs and windows: see `Order`.
OUT_OF_CORE_BYTES = 1 << 30
_RUNS_PER_WINDOW, _RUNS_IN_LIMIT = 512, 4096


@dataclass(frozen=True, eq=False)
class Dataset:
    source: Source
    targets: Targets
    subset: Array | None = None  # the int64 numbers of the rows in use; None: all

    @property
    def rows(self) -> int:
        return self.source.rows if self.subset is None else len(self.subset)

    @property
    def mean_weight(self) -> float:
        weights = self.targets.weights
        if weights is None:
            return 1.0
        used = weights if self.subset is None else weights[self.subset]
        return float(np.mean(used / weights.max()) * weights.max()) or 1.0


class Learning(NamedTuple):
    optimiser: Optimiser
    rates: tuple[float, ...]  # one a layer
    dropout: float = 0.0
    label_smoothing: float = 0.0
    unit_weight: float | None = None  # the sample weight that counts as 1; None: their mean
    moves_biases: bool = True


class Sweep:
    """Owns the job's memory, including `theta`: the parameters in the padded layout."""

    def __init__(
        self,
        architecture: Architecture,
        loss: Loss,
        data: Dataset,
        crew: threads.Crew,
        batch_size: int | None = None,
        learning: Learning | None = None,
    ) -> None:
        source, dtype = data.source, architecture.dtype
        if source.inputs != architecture.sizes[0] or len(data.targets.values) != source.rows:
            raise ValueError("X and y do not have the shapes that this network takes.")
        self.data, self._crew, self._dtype = data, crew, dtype
        batch = min(batch_size or data.rows, data.rows)
        route = choose_route(architecture, source, batch, learning is not None, crew.parts)
        dropout = learning.dropout if learning else 0.0
        self.layout = layout_for(
            architecture,
            Needs(
                route.capacity,
                source.expanded_columns,
                source.is_sparse,
                learns=learning is not None,
                dropout=dropout > 0,
                strips=route.strips,
            ),
        )
        cells = self.layout.plan.size * (crew.parts if route.shards else 1)
        size = cells + self.layout.parameter_size * (5 + route.shards if learning else 1)
        checks.memory(size * dtype.itemsize, f"A network of sizes {architecture.sizes}")
        self.theta = aligned_zeros(self.layout.parameter_size, dtype)
        smoothing = learning.label_smoothing if learning else 0.0
        self.loss, self._loss_unit = loss.record(dtype, data.targets.scales, smoothing)
        unit_weight = (learning and learning.unit_weight) or data.mean_weight
        self.order = _order_for(data)
        self.job = Job(
            team=crew.team,
            workers=self._workers(crew.parts if route.shards else 1, dropout),
            order=self.order,
            targets=data.targets.record(dtype, unit_weight),
            loss=self.loss,
            batch_size=batch,
            shards=route.shards,
            half=route.half,
            blocks=[],
            tallies=aligned_zeros(max(route.shards, crew.parts, 2) * SLOT, np.float64),
        )
        if learning:
            self._add_learning(learning, route)
        work = 3 * row_work(architecture, source.entries_per_row)
        work += 64 * architecture.parameter_count / batch
        self._rows_per_call = int(threads.WORK_PER_CALL * crew.parts / work) + 1
        self._trials = None
        if crew.parts > 1 and learning and (4 * work * batch < _TRIAL_WORK or batch < _FEW_ROWS):
            self._trials = Trials(crew.team, round_up(int(_TRIAL_WORK / work), batch))

    def _workers(self, count: int, dropout: float) -> list[Worker]:
        layout, source, dtype = self.layout, self.data.source, self._dtype
        table, expansion = source.table(), source.expansion(dtype)
        workers = []
        for _ in range(count):
            cells = aligned_zeros(layout.plan.size, dtype)
            cells[layout.plan.row_weights :][: layout.plan.capacity] = 1
            transposes = None
            if layout.keeps_transposes and layout.transposes_size:
                transposes = aligned_zeros(layout.transposes_size, dtype)
            workers += [
                Worker(
                    plan=plan,
                    theta=self.theta,
                    table=table,
                    expansion=expansion,
                    cells=cells,
                    picked=cells[plan.picked :],
                    transposes=transposes,
                    dropout=dropout,
                )
                for plan in (layout.plan, *layout.strip_plans)
            ]
        return workers

    def _add_learning(self, learning: Learning, route: Route) -> None:
        job, parts = self.job, self._crew.parts
        blocks = cut_blocks(self.layout, route, parts, learning.rates, learning.moves_biases)
        step = round_up(self.layout.parameter_size if job.shards else blocks.room, 32)
        self._optimiser = learning.optimiser
        job.point("optimiser", learning.optimiser)
        job.point("blocks", blocks.each)
        job.point("part_starts", blocks.part_starts)
        job.point("gradients", aligned_zeros(step * (job.shards or 2 * parts), self._dtype))
        job.block_count, job.gradient_step = len(blocks.each), step

    def load(self, theta: Array) -> None:
        """Take parameters in θ's own order."""
        self.layout.pad(theta, out=self.theta)
        prepare[self._dtype](self.job)

    def unload(self) -> Array:
        """The parameters in θ's own order."""
        return self.layout.unpad(self.theta)

    def rewind(self) -> None:
        job = self.job
        job.position, job.loss_sum, job.weight_sum, job.steepest = 0, 0.0, 0.0, 0.0

    def run(self, end: int, pause: int | None = None) -> None:
        """Go on towards position `end` of the epoch, as far as `pause` if that is given."""
        job, step, stop = self.job, advance[self._dtype], end if pause is None else pause
        trials = self._trials
        while (left := stop - job.position) > 0:
            rows, position = min(left, self._rows_per_call), job.position
            start = time.perf_counter()
            step(job, min(rows, trials.rows_left) if trials else rows, end)
            if trials:
                trials.note(job.position - position, time.perf_counter() - start)
            self._crew.make_room()

    @property
    def mean_loss(self) -> float:
        """Over the rows so far, in the units of the scaled targets' largest output."""
        return self.job.loss_sum / self.job.weight_sum if self.job.weight_sum else 0.0

    def reported(self, mean_loss: float) -> float:
        """In the user's units."""
        return mean_loss * self._loss_unit

    def measure(self, theta: Array | None = None) -> float:
        """One whole pass, with these parameters if given; returns its `mean_loss`."""
        if theta is not None:
            self.load(theta)
        self.rewind()
        self.run(self.order.count)
        return self.mean_loss

    def probe(self) -> float:
        """The `mean_loss` of a few rows, without learning from them. It rewinds."""
        self.job.optimiser, self.order.count = None, min(self.data.rows, self.job.half)
        mean_loss = self.measure()
        self.job.point("optimiser", self._optimiser)
        self.order.count = self.data.rows
        self.rewind()
        return mean_loss


def _order_for(data: Dataset) -> Order:
    order, matrix = Order(count=data.rows, rows=data.subset), data.source.matrix
    if not data.source.is_sparse and matrix.nbytes > OUT_OF_CORE_BYTES:
        order.run = OUT_OF_CORE_BYTES // _RUNS_IN_LIMIT * len(matrix) // matrix.nbytes + 1
        order.window = order.run * _RUNS_PER_WINDOW
    return order
