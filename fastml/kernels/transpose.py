"""Matrix transposition, a square of vectors at a time."""

from numba import types
from numba.core import cgutils

from fastml.kernels.compiler import routine
from fastml.kernels.primitives import I64, Site, Value, primitive
from fastml.kernels.product import Matrix
from fastml.kernels.vectors import emit_load, emit_shuffle, emit_store, lanes, vector_of


@primitive(types.void)
def _transpose_square(site: Site, to: Value, given: Value, add: Value) -> None:
    builder, kind = site.builder, site.llvm_type(vector_of(site.types[0][0]))
    (out, out_step), (source, step) = (cgutils.unpack_tuple(builder, pair) for pair in (to, given))
    size, half = kind.count, kind.count // 2
    starts = [builder.gep(source, [builder.mul(step, I64(r))]) for r in range(size)]
    rows = [emit_load(builder, start, kind) for start in starts]
    zips = [[start + i // 2 + i % 2 * size for i in range(size)] for start in (0, half)]
    for _ in range(half.bit_length()):  # log₂ rounds of interleaving make a transpose
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [emit_shuffle(builder, *pair, picks) for pair in pairs for picks in zips]
    places = [builder.gep(out, [builder.mul(out_step, I64(r))]) for r in range(size)]
    with builder.if_else(cgutils.is_true(builder, add)) as (adding, replacing):
        with adding:
            for place, row in zip(places, rows, strict=True):
                emit_store(builder, place, builder.fadd(row, emit_load(builder, place, kind)))
        with replacing:
            for place, row in zip(places, rows, strict=True):
                emit_store(builder, place, row)


@routine
def transpose(out: Matrix, source: Matrix, rows: int, columns: int, add: int) -> None:
    """Put sourceᵀ in `out`, or add it. Both sizes are rounded up to whole vectors."""
    for row in range(0, rows, lanes(out.data)):
        for column in range(0, columns, lanes(out.data)):
            corner = Matrix(source.data + (row * source.step + column), source.step)
            _transpose_square(Matrix(out.data + (column * out.step + row), out.step), corner, add)
