"""How a network, and the scratch memory for a pass through it, are described to kernels."""

from fastml.kernels.expansion import Expansion
from fastml.kernels.memory import Floats, Ints, Struct, struct
from fastml.kernels.table import Table


@struct
class Layer(Struct):
    """Sizes, and offsets into the parameters and into a worker's cells.

    Hidden layers hold their values row by row. The last layer, the head, holds them unit by
    unit, so that even a single output fills its vectors.
    """

    inputs: int
    units: int
    activation: int
    first_unit: int = 0  # of a strip, among the units of its layer
    # W[i, u] is at weights + i * input_step + u * unit_step.
    weights: int = 0
    input_step: int = 0
    unit_step: int = 0
    biases: int = 0
    transposed: int = 0  # Wᵀ in a worker's `transposes`; its rows are `source_step` apart
    # Cells, a batch of rows each:
    source: int = 0
    source_step: int = 0
    output: int = 0
    output_step: int = 0
    slopes: int = 0  # the activation's derivative at `output`; 0: ReLU's, read off `output`
    deltas: int = 0  # the loss's derivative by the pre-activation
    source_slopes: int = 0
    source_deltas: int = 0


@struct
class Plan(Struct):
    layers: list[Layer]
    depth: int
    capacity: int  # rows
    size: int  # cells
    # Cells:
    columns: int  # the table's rows before expansion
    columns_step: int
    targets: int
    row_weights: int
    row_losses: int
    spare: int  # one unit's weights
    picked: int  # row numbers, as 64-bit integers
    zeros: Floats  # as many as the widest layer has
    ones: Floats  # `capacity` of them
    # If there are any, the first layer's parameters are stored in these, some units in each.
    strips: list[Layer] = None  # type: ignore[assignment]
    strip_count: int = 0


@struct
class Worker(Struct):
    """All that one thread needs to pass a chunk of rows through a network."""

    plan: Plan
    theta: Floats
    table: Table
    expansion: Expansion | None = None
    cells: Floats = None
    picked: Ints = None
    transposes: Floats = None  # null: the backward pass takes dot products with W itself
    dropout: float = 0.0
