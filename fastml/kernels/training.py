"""The training loop: many updates a call, on one thread or a team, with the same bits.

A batch takes one of two routes, chosen from the shapes alone:

- Whole. Threads split the batch's rows for both passes, then split the weights for the
  gradient and the optimiser. No sum is shared.
- In shards. The batch is cut into chunks that fit the cache. Chunk c adds its gradient to
  shard c mod `shards`, and the shards are summed in order.
"""

from fastml.kernels.backward import Block, backward, block_gradient
from fastml.kernels.compiler import inline, kernel, routine, task_address
from fastml.kernels.forward import forward, load_inputs, rows_at
from fastml.kernels.losses import Loss, Outputs, Targets, add_up, apply_loss, gather_targets
from fastml.kernels.memory import Doubles, Floats, Ints, Struct, struct
from fastml.kernels.optimisers import RECORD, Optimiser, begin_update, descend
from fastml.kernels.product import Matrix
from fastml.kernels.randomness import Order, draw, pick_rows
from fastml.kernels.records import Worker
from fastml.kernels.sparse import add_sparse_gradient
from fastml.kernels.team import SLOT, Team, share
from fastml.kernels.transpose import transpose
from fastml.kernels.vectors import lanes, load, splat, store

_LOSS, _WEIGHT, _STEEPEST = range(3)  # places in a slot of `tallies`


@struct
class Job(Struct):
    """An epoch under way. Without an optimiser it only measures the loss."""

    team: Team
    workers: list[Worker]  # one a part; a whole batch uses the first only
    order: Order
    targets: Targets
    loss: Loss
    batch_size: int
    shards: int  # 0: batches are taken whole
    tallies: Doubles  # a SLOT for each shard or part
    optimiser: Optimiser | None = None
    blocks: list[Block] | None = None
    part_starts: Ints = None  # part p updates blocks[part_starts[p]:part_starts[p + 1]]
    gradients: Floats = None  # one laid out as θ for each shard, or else one block for each part
    gradient_step: int = 0
    dropout_key: int = 0
    # Results so far:
    position: int = 0
    loss_sum: float = 0.0
    weight_sum: float = 0.0
    steepest: float = 0.0  # the largest component of any gradient
    # The task under way: positions `first` to `last` of this batch.
    batch_start: int = 0
    batch_rows: int = 0
    first: int = 0
    last: int = 0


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
    load_inputs(worker, first, count)
    if job.targets.are_inputs:
        inputs = rows_at(worker, plan.layers[0].source, plan.layers[0].source_step, first)
        for unit in range(head.units):
            for i in range(count):
                outputs.targets[unit * outputs.step + i] = inputs.data[i * inputs.step + unit]
    key = draw(job.dropout_key, optimiser.updates) if optimiser else 0
    forward(worker, first, count, 0, (key, position - job.batch_start))
    apply_loss(job.loss, outputs, count, job.batch_rows)
    if optimiser:
        backward(worker, first, count, 1)


@inline
def _tally(worker: Worker, count: int, tally: Doubles) -> None:
    tally[_LOSS] += add_up(worker.cells + worker.plan.row_losses, count)
    tally[_WEIGHT] += add_up(worker.cells + worker.plan.row_weights, count)


@routine
def _pass_whole(job: Job, part: int) -> None:
    worker, rows, parts = job.workers[0], job.batch_rows, job.team.parts
    first, last = 0, rows
    if parts > 1:
        width = lanes(worker.cells)  # threads must not share a vector of the head's rows
        vectors = (rows + width - 1) // width
        first = (vectors * part + parts - 1) // parts * width
        last = min((vectors * (part + 1) + parts - 1) // parts * width, rows)
    if first < last:
        _pass_rows(job, worker, job.batch_start, first, last - first)


@routine
def _pass_shards(job: Job, part: int) -> None:
    worker = job.workers[part]
    capacity = worker.plan.capacity
    for position in range(job.first, job.last, capacity):
        shard = (position - job.batch_start) // capacity % job.shards
        if shard % job.team.parts != part:
            continue
        count = min(capacity, job.last - position)
        _pass_rows(job, worker, position, 0, count)
        _tally(worker, count, job.tallies + shard * SLOT)
        if job.optimiser and job.blocks:
            gradient = job.gradients + shard * job.gradient_step
            if worker.table.row_starts:
                add_sparse_gradient(worker, count, gradient)
            for index in range(job.part_starts[job.team.parts]):
                block = job.blocks[index]
                block_gradient(worker, block, count, gradient + block.start, 1)


@inline
def _move_sums(out: Floats, shard: Floats, size: int, add: bool) -> None:
    for i in range(0, size, lanes(out)):
        store(out + i, load(out + i) + load(shard + i) if add else load(shard + i))
        store(shard + i, splat(out, 0.0))


@routine
def _refresh_transposed(worker: Worker, block: Block) -> None:
    layer = block.layer
    if block.is_transposed:
        out = Matrix(worker.transposes + (layer.transposed + block.first_row), layer.source_step)
        transpose(
            out, Matrix(worker.theta + block.start, layer.input_step), block.rows, layer.units
        )


@routine
def _update_blocks(job: Job, part: int) -> None:
    worker, tally, blocks = job.workers[0], job.tallies + part * SLOT, job.blocks
    if not (blocks and job.optimiser):
        return
    for index in range(job.part_starts[part], job.part_starts[part + 1]):
        block = blocks[index]
        size = block.stop - block.start
        if job.shards:
            gradient = job.gradients + block.start
            for shard in range(1, job.shards):
                _move_sums(gradient, gradient + shard * job.gradient_step, size, True)
        else:
            gradient = job.gradients + part * job.gradient_step
            block_gradient(worker, block, job.batch_rows, gradient, 0)
        span = (block.start, block.first_bias, block.stop)
        steepest = descend(job.optimiser, worker.theta, gradient, span, block.rate)
        tally[_STEEPEST] = max(tally[_STEEPEST], steepest)
        if job.shards:
            _move_sums(gradient, gradient, size, False)
        if job.optimiser.kind != RECORD:
            _refresh_transposed(worker, block)


@inline
def _collect(job: Job) -> None:
    for slot in range(max(job.shards, job.team.parts)):
        tally = job.tallies + slot * SLOT
        job.loss_sum += tally[_LOSS]
        job.weight_sum += tally[_WEIGHT]
        job.steepest = max(job.steepest, tally[_STEEPEST])
        tally[_LOSS] = tally[_WEIGHT] = tally[_STEEPEST] = 0.0


@kernel
def advance(job: Job, rows: int, end: int) -> None:
    """Go on towards position `end` of the epoch, but return after about `rows` rows."""
    pause = min(job.position + rows, end)
    capacity = job.workers[0].plan.capacity
    while job.position < pause:
        job.first = job.position
        job.batch_start = job.first - job.first % job.batch_size
        job.batch_rows = min(job.batch_size, job.order.count - job.batch_start)
        job.last = batch_stop = job.batch_start + job.batch_rows
        if job.shards:
            job.last = min(batch_stop, job.first + (rows // capacity + job.shards) * capacity)
            share(job.team, task_address(_pass_shards, job), job)
        else:
            share(job.team, task_address(_pass_whole, job), job)
            _tally(job.workers[0], job.batch_rows, job.tallies)
        job.position = job.last
        if job.last == batch_stop and job.optimiser:
            begin_update(job.optimiser)
            share(job.team, task_address(_update_blocks, job), job)
            _collect(job)  # now, so that where a fit stops changes no sum's order
    if job.position == end:
        _collect(job)


@kernel
def prepare(job: Job) -> None:
    """Call after θ was set from outside."""
    if job.blocks:
        for index in range(job.part_starts[job.team.parts]):
            _refresh_transposed(job.workers[0], job.blocks[index])
