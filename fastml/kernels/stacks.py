"""Vectors from several rows, joined into one wide vector.

LLVM splits it again, and so interleaves the rows' chains of operations. A lone chain as long as
that of `exp` leaves most of the CPU idle.
"""

from typing import Any

from numba import types

from fastml.kernels.primitives import I64, Site, Value, primitive
from fastml.kernels.vectors import (
    VectorType,
    emit_lane_mask,
    emit_load,
    emit_shuffle,
    emit_store,
    vector_of,
)

STACK = 4  # rows


def _addresses(builder: Any, first: Value, step: Value, rows: Value) -> list[Value]:
    """The last of too few `rows` stands in for the missing ones."""
    last = builder.sub(rows, I64(1))
    picks = [
        builder.select(builder.icmp_signed("<", I64(r), rows), I64(r), last) for r in range(STACK)
    ]
    return [builder.gep(first, [builder.mul(pick, step)]) for pick in picks]


@primitive(lambda first, *_: VectorType(first.dtype, STACK * vector_of(first).lanes))
def load_stack(site: Site, first: Value, step: Value, rows: Value) -> Value:
    builder, kind = site.builder, site.llvm_type(vector_of(site.types[0]))
    parts = [emit_load(builder, at, kind) for at in _addresses(builder, first, step, rows)]
    while len(parts) > 1:
        both = range(2 * parts[0].type.count)
        parts = [
            emit_shuffle(builder, a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)
        ]
    return parts[0]


@primitive(types.void)
def store_stack(
    site: Site, first: Value, step: Value, rows: Value, stack: Value, count: Value
) -> None:
    """Lanes past the first `count` of each row are written as zero."""
    builder, width = site.builder, stack.type.count // STACK
    is_kept = emit_lane_mask(builder, count, width)
    for r, at in enumerate(_addresses(builder, first, step, rows)):
        part = emit_shuffle(builder, stack, stack, range(r * width, (r + 1) * width))
        emit_store(builder, at, builder.select(is_kept, part, part.type(None)))
