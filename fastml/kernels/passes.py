"""The first task of an update: one part's rows pass forwards and backwards."""

from fastml.kernels.backward import backward
from fastml.kernels.blocks import block_gradient, refresh_transposed
from fastml.kernels.compiler import inline, routine
from fastml.kernels.forward import forward, load_inputs, multiply_hidden, rows_at
from fastml.kernels.job import LOSS, WEIGHT, Job
from fastml.kernels.losses import Outputs, add_up, apply_loss, gather_targets
from fastml.kernels.memory import prefetch
from fastml.kernels.randomness import draw, pick_rows
from fastml.kernels.records import Worker
from fastml.kernels.sparse import sparse_gradient
from fastml.kernels.team import SLOT
from fastml.kernels.tile import PLAIN
from fastml.kernels.vectors import lanes, line_length

_MOST_FETCHED = 1 << 16  # parameters; more would push each other out of the core's cache


@routine
def _pass_rows(job: Job, worker: Worker, position: int, first: int, count: int) -> None:
    """Both passes for rows `first` onwards of the cells, whose row 0 stands at `position`."""
    plan, cells, optimiser = worker.plan, worker.cells + first, job.optimiser
    head = plan.layers[plan.depth - 1]
    outputs = Outputs(
        cells + head.output,
        cells + plan.targets,
        head.output_step,
        cells + plan.row_weights,
        cells + plan.row_losses,
    )
    pick_rows(job.order, position + first, count, worker.picked + first)
    gather_targets(job.targets, head.units, worker.picked + first, count, outputs)
    if not plan.strip_count:
        load_inputs(worker, first, count)
    if job.targets.are_inputs:
        inputs = rows_at(worker, plan.layers[0].source, plan.layers[0].source_step, first)
        for unit in range(head.units):
            for i in range(count):
                outputs.targets[unit * outputs.step + i] = inputs.data[i * inputs.step + unit]
    key = draw(job.dropout_key, optimiser.updates) if optimiser else 0
    forward(worker, first, count, plan.strip_count, (key, position - job.batch_start))
    apply_loss(job.loss, outputs, count, job.batch_rows)
    if optimiser:
        backward(worker, first, count, 1)


@routine
def tally(job: Job, worker: Worker, first: int, count: int, slot: int) -> None:
    sums, rows = job.tallies + slot * SLOT, worker.cells + first
    sums[LOSS] += add_up(rows + worker.plan.row_losses, count)
    sums[WEIGHT] += add_up(rows + worker.plan.row_weights, count)


@routine
def pass_strips(job: Job, part: int) -> None:
    """The first layer's pre-activations for the whole batch, in the part's own units."""
    for strip in range(part, job.team.parts, job.team.active):
        worker, rows = job.workers[1 + strip], job.batch_rows
        pick_rows(job.order, job.batch_start, rows, worker.picked)
        load_inputs(worker, 0, rows)
        multiply_hidden(worker, worker.plan.layers[0], 0, rows, PLAIN)


@routine
def pass_whole(job: Job, part: int) -> None:
    worker, rows, parts = job.workers[0], job.batch_rows, job.team.active
    first, last = 0, rows
    if parts > 1:
        width = lanes(worker.cells)  # threads must not share a vector of the head's rows
        vectors = (rows + width - 1) // width
        first = (vectors * part + parts - 1) // parts * width
        last = min((vectors * (part + 1) + parts - 1) // parts * width, rows)
    if first < last:
        _pass_rows(job, worker, job.batch_start, first, last - first)


@inline
def _take_weights(job: Job, worker: Worker) -> None:
    """Other cores wrote some. A sweep in order brings them over quicker than the tiles would."""
    if job.team.active > 1 and job.gradient_step <= _MOST_FETCHED:
        for i in range(0, job.gradient_step, line_length(worker.theta)):
            prefetch(worker.theta + i)
    for index in range(job.block_count):
        refresh_transposed(worker, job.blocks[index])


@routine
def pass_shards(job: Job, part: int) -> None:
    worker = job.workers[part]
    capacity = worker.plan.capacity
    if job.optimiser:
        _take_weights(job, worker)
    for position in range(job.first, job.last, capacity):
        chunk = (position - job.batch_start) // capacity
        shard = chunk % job.shards
        if shard % job.team.active != part:
            continue
        count = min(capacity, job.last - position)
        _pass_rows(job, worker, position, 0, count)
        tally(job, worker, 0, count, shard)
        if job.optimiser:
            gradient, add = job.gradients + shard * job.gradient_step, int(chunk != shard)
            if worker.table.row_starts:
                sparse_gradient(worker, count, gradient, add)
            for index in range(job.block_count):
                block = job.blocks[index]
                block_gradient(worker, block, (0, count), gradient + block.start, add)
