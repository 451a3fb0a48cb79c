"""An epoch under way, as the training kernels see it.

A batch takes one of two routes:

- Whole. Threads split the batch's rows for both passes, then split the weights for the
  gradient and the optimiser. No sum is shared.
- In shards. The batch is cut into chunks that fit the cache. Chunk c adds its gradient to
  shard c mod `shards`, and the shards are summed in a fixed order.

A whole batch that is summed in halves gives the same bits as two shards of one chunk each. Its
first layer may be cut into strips of units, whose weights then never leave their thread.
"""

from fastml.kernels.blocks import Block
from fastml.kernels.losses import Loss, Targets
from fastml.kernels.memory import Doubles, Floats, Ints, Struct, struct
from fastml.kernels.optimisers import Optimiser
from fastml.kernels.randomness import Order
from fastml.kernels.records import Worker
from fastml.kernels.team import Team

LOSS, WEIGHT, STEEPEST = range(3)  # places in a slot of `tallies`


@struct
class Job(Struct):
    """Without an optimiser it only measures the loss."""

    team: Team
    workers: list[Worker]  # one a part; for a whole batch just one, and then one a strip
    order: Order
    targets: Targets
    loss: Loss
    batch_size: int
    shards: int  # 0: batches are taken whole
    half: int  # a whole batch's sums are taken apart for the rows before and from here
    tallies: Doubles  # a SLOT for each shard, half or part
    blocks: list[Block]
    block_count: int = 0
    optimiser: Optimiser | None = None
    part_starts: Ints = None  # part p of a whole batch updates the blocks from part_starts[p] on
    gradients: Floats = None  # one laid out as θ for each shard, or else two blocks for each part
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
