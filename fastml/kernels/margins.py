"""The products of rows with many weight vectors, for the pocket algorithm's screening."""

from fastml.kernels.compiler import kernel
from fastml.kernels.memory import Floats
from fastml.kernels.product import Ends, Matrix, Shape, Strided, multiply
from fastml.kernels.tile import PLAIN


@kernel
def dense_margins(
    out: Floats, left: Floats, right: Floats, rows: int, columns: int, depth: int, step: int
) -> None:
    """out = left · right. Rows of `out` and `right` are `step` apart; `right` ends with zeros."""
    ends = Ends(Matrix(right + depth * step, 0), PLAIN, out)
    shape = Shape(rows, columns, depth)
    multiply(Matrix(out, step), Strided(left, depth, 1), Matrix(right, step), shape, ends)
