"""The matrix product: cuts the work into panels that stay in the cache."""

from typing import NamedTuple

from fastml.kernels.compiler import routine
from fastml.kernels.memory import Floats
from fastml.kernels.tile import PANEL_VECTORS, PLAIN, ROW_VECTORS, Panel, multiply_panel
from fastml.kernels.vectors import lanes

_DEPTH_BLOCK = 256  # rows of a right-hand panel that fit the first-level cache


class Matrix(NamedTuple):
    """Rows of consecutive numbers, `step` apart."""

    data: Floats
    step: int


class Strided(NamedTuple):
    data: Floats
    row_step: int
    column_step: int


class Shape(NamedTuple):
    rows: int
    columns: int
    depth: int


class Ends(NamedTuple):
    """Where each sum starts, and how it ends: see `tile`."""

    start: Matrix
    end: int
    factor: Floats


@routine
def multiply(out: Matrix, left: Strided, right: Matrix, shape: Shape, ends: Ends) -> None:
    """out = end(start + left · right). Columns are read and written in whole vectors."""
    width = lanes(out.data)
    remaining = (shape.columns + width - 1) // width
    # A transposed left operand takes a cache line of its own for each step of the depth.
    column, block = 0, _DEPTH_BLOCK if left.column_step == 1 else _DEPTH_BLOCK // 2
    while remaining > 0:
        # Never leave a single vector for last: a narrow tile is slow.
        vectors = min(remaining, PANEL_VECTORS)
        if shape.rows == 1 and remaining >= ROW_VECTORS:
            vectors = ROW_VECTORS
        elif remaining == PANEL_VECTORS + 1 and PANEL_VECTORS > 2:
            vectors -= 1
        start, start_step = ends.start.data + column, ends.start.step
        k = 0
        while k < shape.depth:
            depth = shape.depth - k
            if 2 * depth > 3 * block and shape.rows > 8:
                depth = block
            panel = Panel(
                out.data + column,
                out.step,
                left.data + k * left.column_step,
                left.row_step,
                left.column_step,
                right.data + (k * right.step + column),
                right.step,
                start,
                start_step,
                ends.factor + column,
                ends.end if k + depth == shape.depth else PLAIN,
                depth,
            )
            multiply_panel(panel, shape.rows, vectors)
            start, start_step = out.data + column, out.step
            k += depth
        column += vectors * width
        remaining -= vectors
