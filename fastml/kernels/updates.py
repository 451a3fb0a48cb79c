"""The second task of an update: one part's parameters take their step."""

from fastml.kernels.blocks import Block, bias_gradient, block_gradient, operands, refresh_transposed
from fastml.kernels.compiler import inline, routine
from fastml.kernels.job import STEEPEST, Job
from fastml.kernels.memory import Floats
from fastml.kernels.optimisers import Gradient, Optimiser, Span, descend
from fastml.kernels.product import Matrix
from fastml.kernels.records import Worker
from fastml.kernels.team import SLOT
from fastml.kernels.vectors import lanes, load, store


@inline
def _descend(job: Job, part: int, span: Span, slopes: Gradient, rate: float) -> None:
    optimiser: Optimiser = job.optimiser  # type: ignore[assignment]
    steepest = descend(optimiser, job.workers[0].theta, span, slopes, rate)
    tally = job.tallies + part * SLOT
    tally[STEEPEST] = max(tally[STEEPEST], steepest)


@inline
def _sum_of(job: Job, first: Floats, span: Span, is_pair: bool) -> Gradient:
    """Of one stored gradient, or of two that lie `gradient_step` apart."""
    plan, step = job.workers[0].plan, span.step
    second = Matrix(first + job.gradient_step, step) if is_pair else Matrix(plan.zeros, 0)
    return Gradient(Matrix(plan.ones, 0), Matrix(first, step), second, first + span.rows * step)


@inline
def _outer_product(worker: Worker, block: Block, scratch: Floats) -> Gradient:
    """One row's gradient, which need not be stored."""
    left, right = operands(worker, block, 0)
    biases = right.data
    if block.is_head:
        bias_gradient(worker, block, (0, 1), scratch, 0)
        biases = scratch + block.rows * block.step
    factors, nothing = Matrix(left.data, left.row_step), Matrix(worker.plan.zeros, 0)
    return Gradient(factors, Matrix(right.data, 0), nothing, biases)


@routine
def update_whole(job: Job, part: int) -> None:
    worker, rows, half = job.workers[0], job.batch_rows, job.half
    out = job.gradients + 2 * part * job.gradient_step
    stop = job.part_starts[part + 1] if job.team.active > 1 else job.block_count
    for index in range(job.part_starts[part], stop):
        block = job.blocks[index]
        span = Span(block.start, block.rows, block.columns, block.step, block.biases)
        if rows == 1:
            slopes = _outer_product(worker, block, out)
        else:
            block_gradient(worker, block, (0, min(half, rows)), out, 0)
            if half < rows:
                block_gradient(worker, block, (half, rows - half), out + job.gradient_step, 0)
            slopes = _sum_of(job, out, span, half < rows)
        _descend(job, part, span, slopes, block.rate)
        refresh_transposed(worker, block)


@routine
def update_from_shards(job: Job, part: int) -> None:
    """Each part takes some rows of every block, and they take turns with the biases."""
    parts, capacity = job.team.active, job.workers[0].plan.capacity
    used = min(job.shards, (job.batch_rows + capacity - 1) // capacity)
    for index in range(job.block_count):
        block, turn = job.blocks[index], (part + index) % parts
        first, last = block.rows * turn // parts, block.rows * (turn + 1) // parts
        start, biases = block.start + first * block.step, block.biases * (turn == parts - 1)
        sums = job.gradients + start
        for shard in range(2, used):
            for i in range(0, (last - first) * block.step + biases, lanes(sums)):
                store(sums + i, load(sums + i) + load(sums + (shard * job.gradient_step + i)))
        span = Span(start, last - first, block.columns, block.step, biases)
        _descend(job, part, span, _sum_of(job, sums, span, used > 1), block.rate)
