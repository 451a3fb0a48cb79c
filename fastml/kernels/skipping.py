"""The matrix product for a left operand that may be half zeros, as ReLU leaves it.

Skipping them in dense storage is the idea of SparseTrain (Gong et al., 2020).
"""

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastml.kernels.compiler import inline, routine
from fastml.kernels.memory import Floats, Ints, PointerType
from fastml.kernels.primitives import I64, Site, Value, like_first, primitive
from fastml.kernels.product import Ends, Matrix, Shape, Strided, multiply
from fastml.kernels.row_tile import NARROWEST, WIDEST, multiply_rows
from fastml.kernels.target import VECTOR_REGISTERS
from fastml.kernels.tile import PLAIN, Panel
from fastml.kernels.transpose import transpose
from fastml.kernels.vectors import emit_load, emit_store, lanes, load, vector_of

_ROWS, _DEPTH = 128, 64  # of a block; a mask has a bit for each step of the depth
_LEAST_DEPTH, _SAMPLES, _DENSEST = 16, 16, 0.66
SKIPS = VECTOR_REGISTERS == 16  # a gain is measured only where the dense tile is this small


@primitive(PointerType(types.int64))
def _room_for_masks(site: Site) -> Value:
    return cgutils.alloca_once(site.builder, I64, _ROWS)


@primitive(like_first)
def _room_for_strip(site: Site, like: Value) -> Value:
    vector = site.llvm_type(vector_of(site.types[0]))
    return site.builder.bitcast(
        cgutils.alloca_once(site.builder, vector, _ROWS * WIDEST), like.type
    )


@primitive(types.int64)
def _nonzero_bits(site: Site, vector: Value) -> Value:
    """One bit a lane. NaN is not zero."""
    is_set = site.builder.fcmp_unordered("!=", vector, vector.type(None))
    return site.builder.zext(site.builder.bitcast(is_set, ir.IntType(vector.type.count)), I64)


@primitive(types.int64)
def _count_bits(site: Site, bits: Value) -> Value:
    return site.builder.ctpop(bits)


@primitive(types.void)
def _mark_columns(site: Site, masks: Value, first: Value, step: Value, depth: Value) -> None:
    """The masks of a vector of neighbouring columns, whose `depth` lines are `step` apart."""
    builder, kind = site.builder, site.llvm_type(vector_of(site.types[1]))
    size = site.types[1].dtype.bitwidth  # words as wide as the numbers need no widening in the loop
    words, longs = ir.VectorType(ir.IntType(size), kind.count), ir.VectorType(I64, kind.count)
    whole = longs(None)
    for start in range(0, _DEPTH, size):
        stop = builder.select(
            builder.icmp_signed("<", depth, I64(start + size)), depth, I64(start + size)
        )
        found = cgutils.alloca_once_value(builder, words(None))
        with cgutils.for_range(builder, stop, I64(start)) as loop:
            k = builder.sub(builder.add(stop, I64(start - 1)), loop.index)
            line = emit_load(builder, builder.gep(first, [builder.mul(k, step)]), kind)
            minus_ones = builder.sext(builder.fcmp_unordered("!=", line, kind(None)), words)
            bits = builder.load(found)
            builder.store(builder.sub(builder.add(bits, bits), minus_ones), found)
        part = builder.zext(builder.load(found), longs)
        whole = builder.or_(whole, builder.shl(part, longs([start] * kind.count)))
    emit_store(builder, masks, whole)


@inline
def _mark(masks: Ints, left: Strided, rows: int, depth: int) -> None:
    if left.column_step != 1:
        for i in range(0, rows, lanes(left.data)):
            _mark_columns(masks + i, left.data + i, left.column_step, depth)
        return
    within = (2 << depth - 1) - 1
    for i in range(rows):
        bits = 0
        for k in range(0, depth, lanes(left.data)):
            bits |= _nonzero_bits(load(left.data + (i * left.row_step + k))) << k
        masks[i] = bits & within


@routine
def is_sparse(left: Strided, shape: Shape) -> int:
    """By a few vectors along the diagonal."""
    lines, step, length = shape.rows, left.row_step, shape.depth
    if left.column_step != 1:
        lines, step, length = shape.depth, left.column_step, shape.rows
    width, count = lanes(left.data), 0
    for i in range(_SAMPLES):
        at = i * lines // _SAMPLES * step + i * (length // width) // _SAMPLES * width
        count += _count_bits(_nonzero_bits(load(left.data + at)))
    return int(length >= width and count <= _DENSEST * _SAMPLES * width)


@routine
def multiply_skipping(out: Matrix, left: Strided, right: Matrix, shape: Shape, ends: Ends) -> None:
    """As `multiply`. One step of `left` must be 1, and it too is read in whole vectors."""
    width = lanes(out.data)
    vectors = (shape.columns + width - 1) // width
    is_large = SKIPS and vectors >= NARROWEST and shape.depth >= _LEAST_DEPTH
    # A lone row would leave most of the dense tile idle.
    if not (is_large and (shape.rows == 1 or is_sparse(left, shape))):
        multiply(out, left, right, shape, ends)
        return
    masks, panels = _room_for_masks(), (vectors + WIDEST - 1) // WIDEST
    for row in range(0, shape.rows, _ROWS):
        rows = min(_ROWS, shape.rows - row)
        for k in range(0, shape.depth, _DEPTH):
            depth = min(_DEPTH, shape.depth - k)
            block = left.data + (row * left.row_step + k * left.column_step)
            _mark(masks, Strided(block, left.row_step, left.column_step), rows, depth)
            start, column = out if k else ends.start, 0
            for panel in range(panels):
                count = (vectors + panel) // panels
                task = Panel(
                    out.data + (row * out.step + column),
                    out.step,
                    block,
                    left.row_step,
                    left.column_step,
                    right.data + (k * right.step + column),
                    right.step,
                    start.data + (row * start.step + column),
                    start.step,
                    ends.factor + (row * out.step + column),
                    ends.end if k + depth == shape.depth else PLAIN,
                    depth,
                )
                multiply_rows(task, rows, count, masks)
                column += count * width


@inline
def multiply_flipped(
    out: Matrix, left: Matrix, right: Matrix, shape: Shape, zeros: Floats, add: int
) -> None:
    """Put leftᵀ·right in `out`, or add it. As (rightᵀ·left)ᵀ it skips the zeros of `right`.

    `out` has at most `WIDEST` vectors of rows, and they too are written in whole vectors.
    """
    width = lanes(out.data)
    strip = Matrix(_room_for_strip(out.data), WIDEST * width)
    for column in range(0, shape.columns, _ROWS):
        count = min(_ROWS, shape.columns + -shape.columns % width - column)
        part, ends = Shape(count, shape.rows, shape.depth), Ends(Matrix(zeros, 0), PLAIN, zeros)
        multiply_skipping(strip, Strided(right.data + column, 1, right.step), left, part, ends)
        transpose(Matrix(out.data + column, out.step), strip, count, shape.rows, add)
