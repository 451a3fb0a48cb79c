"""The training loop: many updates a call, on one thread or a team, with the same bits."""

from fastml.kernels.blocks import refresh_transposed
from fastml.kernels.compiler import inline, kernel, task_address
from fastml.kernels.job import LOSS, STEEPEST, WEIGHT, Job
from fastml.kernels.optimisers import begin_update
from fastml.kernels.passes import pass_shards, pass_strips, pass_whole, tally
from fastml.kernels.team import SLOT, share
from fastml.kernels.updates import update_from_shards, update_whole


@inline
def _collect(job: Job) -> None:
    for slot in range(max(job.shards, job.team.parts, 2)):
        sums = job.tallies + slot * SLOT
        job.loss_sum += sums[LOSS]
        job.weight_sum += sums[WEIGHT]
        job.steepest = max(job.steepest, sums[STEEPEST])
        sums[LOSS] = sums[WEIGHT] = sums[STEEPEST] = 0.0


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
            share(job.team, task_address(pass_shards, job), job)
        else:
            if job.workers[0].plan.strip_count:
                share(job.team, task_address(pass_strips, job), job)
            share(job.team, task_address(pass_whole, job), job)
            for first in range(0, job.batch_rows, job.half):
                count = min(job.half, job.batch_rows - first)
                tally(job, job.workers[0], first, count, int(first > 0))
        job.position = job.last
        if job.last == batch_stop and job.optimiser:
            begin_update(job.optimiser)
            if job.shards:
                share(job.team, task_address(update_from_shards, job), job)
            else:
                share(job.team, task_address(update_whole, job), job)
            _collect(job)  # now, so that where a fit stops changes no sum's order
    if job.position == end:
        _collect(job)


@kernel
def prepare(job: Job) -> None:
    """Call after θ was set from outside."""
    if not job.shards:
        for index in range(job.block_count):
            refresh_transposed(job.workers[0], job.blocks[index])
