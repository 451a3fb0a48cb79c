"""Read rows of the user's data where it lies: convert, scale and check them in one pass."""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types

from fastml.kernels.compiler import inline, routine
from fastml.kernels.memory import (
    Bytes,
    Doubles,
    Floats,
    Int32s,
    Ints,
    Struct,
    prefetch,
    struct,
    view_as,
)
from fastml.kernels.primitives import I64, Site, Value, primitive
from fastml.kernels.product import Matrix
from fastml.kernels.target import CACHE_LINE
from fastml.kernels.vectors import (
    Vector,
    VectorType,
    emit_lane_mask,
    emit_load,
    lanes,
    splat,
    store,
    total,
    vector_of,
    where,
)

# The dtypes that a table may hold; a table's `kind` is a position in this list.
KINDS = [np.dtype(code) for code in ("f4", "f8", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8")]
_FLOAT32, _FLOAT64 = 0, 1
_LINES_AHEAD = 64


@struct
class Table(Struct):
    """A dense matrix with any strides, or a CSR one. A cell reads as (x - centre) * scale."""

    data: Bytes
    kind: int
    columns: int
    column_step: int  # bytes between neighbouring numbers
    row_step: int = 0  # bytes
    row_starts: Ints = None  # CSR's indptr; null for a dense table
    indices: Int32s = None
    centres: Doubles = None  # a sparse table has none
    scales: Doubles = None  # null: cells are read as they are
    fill: float = 0.0  # stands in for NaN; NaN itself where none is allowed


@primitive(types.float64)
def read_number(site: Site, address: Value, kind: Value) -> Value:
    builder = site.builder
    done = builder.append_basic_block("read")
    cases = [builder.append_basic_block("kind") for _ in KINDS]
    switch = builder.switch(kind, cases[0])
    with builder.goto_block(done):
        number = builder.phi(ir.DoubleType())
    for code, (dtype, case) in enumerate(zip(KINDS, cases, strict=True)):
        switch.add_case(I64(code), case)
        builder.position_at_end(case)
        stored = numba.from_dtype(dtype)
        raw = builder.load(builder.bitcast(address, site.llvm_type(stored).as_pointer()), align=1)
        number.add_incoming(site.context.cast(builder, raw, stored, types.float64), builder.block)
        builder.branch(done)
    builder.position_at_end(done)
    return number


def _resize(builder: Any, vector: Value, kind: Any) -> Value:
    if vector.type == kind:
        return vector
    widens = isinstance(kind.element, ir.DoubleType)
    return builder.fpext(vector, kind) if widens else builder.fptrunc(vector, kind)


@primitive(lambda like, *_: VectorType(types.float64, vector_of(like).lanes))
def _load_doubles(site: Site, _like: Value, pointer: Value, count: Value) -> Value:
    """As many doubles as a vector of `like` has lanes; zero past `count`."""
    width = site.result.lanes
    stored = ir.VectorType(site.llvm_type(site.types[1].dtype), width)
    vector = emit_load(site.builder, pointer, stored, emit_lane_mask(site.builder, count, width))
    return _resize(site.builder, vector, site.llvm_type(site.result))


@primitive(vector_of)
def _narrow(site: Site, _like: Value, doubles: Value) -> Value:
    return _resize(site.builder, doubles, site.llvm_type(site.result))


@inline
def _copy_vector(out: Floats, row: Any, column: int, count: int, reading: Any) -> Vector:
    """Returns zeros if all that it wrote is finite, and NaN somewhere if not."""
    centres, scales, fill = reading
    raw = _load_doubles(out, row + column, count)
    x = _narrow(out, raw)
    is_number = x == x
    if scales:  # in float64, so that a column far from zero keeps its digits
        centred = raw - _load_doubles(out, centres + column, count)
        x = _narrow(out, centred * _load_doubles(out, scales + column, count))
    x = where(is_number, x, fill)
    store(out + column, x)
    return x * 0.0


@inline
def _copy_rows(
    table: Table, like: Any, picked: Ints, count: int, ahead: int, out: Matrix
) -> Vector:
    data, step, columns = table.data, table.row_step, table.columns
    reading = (table.centres, table.scales, splat(out.data, table.fill))
    whole, check = (columns - 1) // lanes(out.data) * lanes(out.data), splat(out.data, 0.0)
    for i in range(count):
        row, target = view_as(data + picked[i] * step, like), out.data + i * out.step
        coming = view_as(data + picked[min(i + ahead, count - 1)] * step, like)
        for column in range(0, whole, lanes(target)):
            prefetch(coming + column)
            check += _copy_vector(target, row, column, lanes(target), reading)
        prefetch(coming + whole)
        prefetch(coming + (columns - 1))
        check += _copy_vector(target, row, whole, columns - whole, reading)
    return check


@routine
def _convert_rows(table: Table, picked: Ints, count: int, out: Matrix) -> int:
    """`read_rows` for integers and for columns that are not neighbours, a number at a time."""
    check = 0.0
    for i in range(count):
        row, target = table.data + picked[i] * table.row_step, out.data + i * out.step
        for column in range(table.columns):
            x = read_number(row + column * table.column_step, table.kind)
            if math.isnan(x):
                x = table.fill
            elif table.scales:
                x = (x - table.centres[column]) * table.scales[column]
            target[column] = x
            check += target[column] * 0.0
    return check == 0.0


@routine
def read_rows(table: Table, picked: Ints, count: int, out: Matrix) -> int:
    """Copy dense rows into `out`. Returns whether all that it wrote is finite."""
    itemsize = 4 if table.kind == _FLOAT32 else 8 if table.kind == _FLOAT64 else 0
    if not (itemsize and table.column_step == itemsize and table.columns):
        return _convert_rows(table, picked, count, out)
    size = table.columns * table.column_step
    ahead = _LINES_AHEAD * CACHE_LINE // (size + CACHE_LINE) + 1
    if picked[count - 1] - picked[0] != count - 1:  # the CPU foresees rows that come in order
        for i in range(min(ahead, count)):
            for offset in range(0, size + CACHE_LINE - 1, CACHE_LINE):
                prefetch(table.data + (picked[i] * table.row_step + min(offset, size - 1)))
    if table.kind == _FLOAT32:
        check = _copy_rows(table, np.float32, picked, count, ahead, out)
    else:
        check = _copy_rows(table, np.float64, picked, count, ahead, out)
    return int(total(check) == 0.0)


@inline
def sparse_value(table: Table, entry: int) -> float:
    """The scaled value of one stored entry of a CSR table."""
    value: float = read_number(table.data + entry * table.column_step, table.kind)
    return value * table.scales[table.indices[entry]] if table.scales else value
