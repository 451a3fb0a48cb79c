"""Dot products of many rows with one vector, for results too narrow to fill a tile."""

from typing import Any

from numba.core import cgutils

from fastml.kernels.compiler import routine
from fastml.kernels.memory import Floats
from fastml.kernels.primitives import I64, Site, Value, primitive
from fastml.kernels.product import Matrix
from fastml.kernels.vectors import (
    emit_fold,
    emit_intrinsic,
    emit_lane_mask,
    emit_load,
    emit_total,
    lanes,
    splat,
    store,
    vector_of,
)

_ROWS_AT_ONCE = 8  # enough chains to fill the pipeline, few enough to keep addresses in registers


def _lane_sums(builder: Any, kind: Any, rows: list[Value], vector: Value, depth: Value) -> Any:
    """For each row, a vector whose lanes add up to its dot product."""
    sums = [cgutils.alloca_once_value(builder, kind(None)) for _ in rows]

    def add_products(k: Value, mask: Value) -> None:
        x = emit_load(builder, builder.gep(vector, [k]), kind, mask)
        for row, cell in zip(rows, sums, strict=True):
            y = emit_load(builder, builder.gep(row, [k]), kind, mask)
            builder.store(emit_intrinsic(builder, "fmuladd", x, y, builder.load(cell)), cell)

    whole = builder.and_(depth, I64(-kind.count))
    with cgutils.for_range_slice(builder, I64(0), whole, I64(kind.count)) as (k, _):
        add_products(k, None)
    with builder.if_then(builder.icmp_signed("<", whole, depth)):
        add_products(whole, emit_lane_mask(builder, builder.sub(depth, whole), kind.count))
    return [builder.load(cell) for cell in sums]


@primitive(vector_of)
def _many_dots(site: Site, first: Value, step: Value, vector: Value, depth: Value) -> Value:
    """One dot product a lane."""
    builder, kind = site.builder, site.llvm_type(site.result)
    rows = [builder.gep(first, [builder.mul(step, I64(r))]) for r in range(kind.count)]
    sums = []
    for start in range(0, kind.count, _ROWS_AT_ONCE):
        sums += _lane_sums(builder, kind, rows[start : start + _ROWS_AT_ONCE], vector, depth)
    while len(sums) > 1:
        sums = [emit_fold(builder, *pair) for pair in zip(sums[::2], sums[1::2], strict=True)]
    return sums[0]


@primitive(lambda row, *_: row.dtype)
def _one_dot(site: Site, row: Value, vector: Value, depth: Value, start: Value) -> Value:
    """The same bits as a lane of `_many_dots` plus `start`."""
    builder, kind = site.builder, site.llvm_type(vector_of(site.types[0]))
    (sums,) = _lane_sums(builder, kind, [row], vector, depth)
    return builder.fadd(emit_total(builder, sums), site.cast(start, 3, site.result))


@routine
def dots(out: Floats, rows: Matrix, count: int, vector: Floats, depth: int, start: float) -> None:
    """out[i] = rows[i] · vector + start. Nothing is read or written past the stated sizes."""
    whole = count - count % lanes(out)
    for i in range(0, whole, lanes(out)):
        products = _many_dots(rows.data + i * rows.step, rows.step, vector, depth)
        store(out + i, products + splat(out, start))
    for i in range(whole, count):
        out[i] = _one_dot(rows.data + i * rows.step, vector, depth, start)
