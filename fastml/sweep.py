"""Set up a `kernels.training.Job`: a pass over a data set that learns, or only measures."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastml import checks, threads
from fastml.architecture import Architecture
from fastml.checks import Array
from fastml.kernels.activations import RELU
from fastml.kernels.backward import Block
from fastml.kernels.memory import aligned_zeros
from fastml.kernels.optimisers import Optimiser
from fastml.kernels.randomness import Order
from fastml.kernels.records import Worker
from fastml.kernels.row_tile import NARROWEST, WIDEST
from fastml.kernels.skipping import SKIPS
from fastml.kernels.team import SLOT
from fastml.kernels.training import Job, advance, prepare
from fastml.layout import Layout, Needs, layout_for, round_up, row_work
from fastml.losses import Loss, Targets
from fastml.source import Source

MAX_SHARDS = 16
WORK_PER_PART = 4e5  # of one update; below it, threads would mostly wait for each other
_TRIAL_WORK = 7e7  # about a millisecond; much longer updates always gain from threads
_TILE_ROWS = 48  # a multiple of every tile's height and every vector's width
_BLOCK_BYTES = 1 << 17  # of gradient, so that it is still in the cache for the optimiser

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


class Route(NamedTuple):
    """How a batch is cut up. It fixes the order of sums, so it must not depend on threads."""

    capacity: int
    shards: int  # 0: the batch is taken whole


def choose_route(architecture: Architecture, source: Source, batch: int, learns: bool) -> Route:
    parameters = architecture.parameter_count
    row_bytes = 2 * sum(architecture.sizes[source.is_sparse :]) * architecture.dtype.itemsize
    # Small networks run best from the first-level cache, large ones on long chunks.
    is_small = parameters * architecture.dtype.itemsize <= 1 << 15
    capacity = max(1, min((1 << 15 if is_small else 1 << 21) // row_bytes // _TILE_ROWS, 6))
    capacity *= _TILE_ROWS
    if learns and not source.is_sparse and batch <= (2 * capacity if is_small else 512):
        return Route(batch, 0)
    work = batch * row_work(architecture, source.entries_per_row)
    # Summing a shard costs about as much as eight multiply-adds a parameter.
    affordable = int(work / (128 * parameters)) if learns else MAX_SHARDS
    most = max(1, min(MAX_SHARDS, affordable, -(-batch // capacity)))
    return Route(min(capacity, batch), 1 << most.bit_length() - 1)


def count_threads(
    architecture: Architecture, data: Dataset, batch: int, passes: float, n_jobs: object
) -> int:
    """The threads that pay for `passes` learning passes over the data."""
    work = 3 * row_work(architecture, data.source.entries_per_row)
    route = choose_route(architecture, data.source, batch, learns=True)
    most = int((work * batch + 64 * architecture.parameter_count) / WORK_PER_PART)
    return threads.thread_count(n_jobs, work * data.rows * passes, min(most, route.shards or most))


class Learning(NamedTuple):
    optimiser: Optimiser
    rates: Sequence[float]  # one a layer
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
        theta: Array | None = None,
    ) -> None:
        source, dtype = data.source, architecture.dtype
        if source.inputs != architecture.sizes[0] or len(data.targets.values) != source.rows:
            raise ValueError("X and y do not have the shapes that this network takes.")
        self.data, self._crew, self._dtype = data, crew, dtype
        batch = min(batch_size or data.rows, data.rows)
        route = choose_route(architecture, source, batch, learning is not None)
        dropout = learning.dropout if learning else 0.0
        self.layout = layout_for(
            architecture,
            Needs(
                route.capacity,
                source.expanded_columns,
                source.is_sparse,
                learns=learning is not None,
                dropout=dropout > 0,
            ),
        )
        cells = self.layout.plan.size * (crew.parts if route.shards else 1)
        size = cells + self.layout.parameter_size * (5 + route.shards if learning else 1)
        checks.memory(size * dtype.itemsize, f"A network of sizes {architecture.sizes}")
        self.theta = aligned_zeros(self.layout.parameter_size, dtype) if theta is None else theta
        smoothing = learning.label_smoothing if learning else 0.0
        loss_record, self._loss_unit = loss.record(dtype, data.targets.scales, smoothing)
        unit_weight = (learning and learning.unit_weight) or data.mean_weight
        # Dot products with W beat keeping Wᵀ up to date only for the smallest batches.
        self._transposes = learning is not None and batch > 4
        self.order = _order_for(data)
        self.job = Job(
            team=crew.team,
            workers=self._workers(crew.parts if route.shards else 1, dropout),
            order=self.order,
            targets=data.targets.record(dtype, unit_weight),
            loss=loss_record,
            batch_size=batch,
            shards=route.shards,
            tallies=aligned_zeros(max(route.shards, crew.parts) * SLOT, np.float64),
        )
        if learning:
            self._add_learning(learning)
        work = 3 * row_work(architecture, source.entries_per_row)
        work += 64 * architecture.parameter_count / batch
        self._rows_per_call = int(threads.WORK_PER_CALL * crew.parts / work) + 1
        self._trials = None
        if crew.parts > 1 and learning and 4 * work * batch < _TRIAL_WORK:
            self._trials = threads.Trials(crew, round_up(int(_TRIAL_WORK / work), batch))

    def _workers(self, count: int, dropout: float) -> list[Worker]:
        plan, source, dtype = self.layout.plan, self.data.source, self._dtype
        table, expansion = source.table(), source.expansion(dtype)
        transposes = aligned_zeros(self.layout.transposes_size, dtype) if self._transposes else None
        workers = []
        for _ in range(count):
            cells = aligned_zeros(plan.size, dtype)
            cells[plan.row_weights : plan.row_weights + plan.capacity] = 1
            workers.append(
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
            )
        return workers

    def _add_learning(self, learning: Learning) -> None:
        job, parts = self.job, self._crew.parts
        first, lanes = self.layout.layers[0], self.layout.lanes
        flips = SKIPS and not job.shards and job.batch_size >= 48 and first.activation == RELU
        flips = flips and first.inputs >= NARROWEST * lanes and first.units >= 48
        blocks = _blocks(self.layout, learning, parts, self._transposes, flips)
        sizes = [block.stop - block.start for block in blocks]
        room = max(sizes) + flips * lanes * first.input_step
        step = round_up(self.layout.parameter_size if job.shards else room, 32)
        # Each block goes to the part in which its middle falls.
        ends, total = list(itertools.accumulate(sizes)), sum(sizes)
        owners = [
            (2 * end - size) * parts // (2 * total) for end, size in zip(ends, sizes, strict=True)
        ]
        self._optimiser = learning.optimiser
        job.point("optimiser", learning.optimiser)
        job.point("blocks", blocks)
        job.point("part_starts", np.searchsorted(owners, range(parts + 1)).astype(np.int64))
        job.point("gradients", aligned_zeros(step * (job.shards or parts), self._dtype))
        job.gradient_step = step

    def load(self, theta: Array) -> None:
        """Take parameters in θ's own order."""
        self.layout.pad(theta, out=self.theta)
        prepare[self._dtype](self.job)

    def rewind(self) -> None:
        job = self.job
        job.position, job.loss_sum, job.weight_sum, job.steepest = 0, 0.0, 0.0, 0.0

    def run(self, end: int, pause: int | None = None) -> None:
        """Go on towards position `end` of the epoch, as far as `pause` if that is given."""
        job, step, stop = self.job, advance[self._dtype], end if pause is None else pause
        trials = self._trials
        while (left := stop - job.position) > 0:
            rows, position, start = (
                min(left, self._rows_per_call),
                job.position,
                time.perf_counter(),
            )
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

    def measure(self) -> float:
        """One whole pass; returns its `mean_loss`."""
        self.rewind()
        self.run(self.order.count)
        return self.mean_loss

    def probe(self) -> float:
        """The `mean_loss` of a few rows, without learning from them. It rewinds."""
        self.job.optimiser, self.order.count = None, min(self.data.rows, self.layout.plan.capacity)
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


def _blocks(
    layout: Layout, learning: Learning, parts: int, transposes: bool, flips: bool
) -> list[Block]:
    """Cut the parameters into pieces that fit the cache and share out evenly."""
    blocks, head = [], layout.layers[-1]
    size = _BLOCK_BYTES // layout.dtype.itemsize
    if parts > 1:
        size = min(size, layout.parameter_size // (8 * parts))
    for index, (layer, rate) in enumerate(zip(layout.layers, learning.rates, strict=True)):
        is_head = layer is head
        rows, step = (layer.units, layer.unit_step) if is_head else (layer.inputs, layer.input_step)
        height = max(1, size // step // _TILE_ROWS) * _TILE_ROWS
        if may_flip := flips and index == 0:
            pieces = -(-rows // (WIDEST * layout.lanes))
            height = round_up(-(-rows // pieces), layout.lanes)
        for first in range(0, rows, height):
            last = min(first + height, rows)
            first_bias = layer.weights + last * step
            has_biases = last == rows and learning.moves_biases
            blocks.append(
                Block(
                    layer=layer,
                    is_head=is_head,
                    first_row=first,
                    rows=last - first,
                    start=layer.weights + first * step,
                    first_bias=first_bias,
                    stop=first_bias + round_up(layer.units, layout.lanes) * has_biases,
                    rate=rate,
                    is_sparse=index == 0 and layout.needs.sparse,
                    may_flip=may_flip,
                    is_transposed=transposes and index > 0 and not is_head,
                )
            )
    return blocks
