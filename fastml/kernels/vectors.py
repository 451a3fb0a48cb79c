"""A vector of floats as a Numba type, as wide as the CPU's registers.

Vectors take `+ - * /` and comparisons, with each other or with numbers.
"""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from fastml.kernels.primitives import (
    I32,
    I64,
    NumbaType,
    Site,
    Value,
    call,
    define,
    like_first,
    primitive,
)
from fastml.kernels.target import CACHE_LINE, VECTOR_BITS

Vector: TypeAlias = Any


class VectorType(types.Type):
    def __init__(self, dtype: NumbaType, lanes: int | None = None) -> None:
        self.dtype, self.lanes = dtype, lanes or VECTOR_BITS // dtype.bitwidth
        super().__init__(f"Vector[{dtype} x {self.lanes}]")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def vector_of(source: NumbaType, *_others: NumbaType) -> VectorType:
    """The vector type that goes with a pointer or a vector."""
    return source if isinstance(source, VectorType) else VectorType(source.dtype)


def _first_vector(*arguments: NumbaType) -> VectorType | None:
    vectors = [kind for kind in arguments if isinstance(kind, VectorType)]
    return next((kind for kind in vectors if kind.dtype != types.boolean), None)


# ---- Emitters, which other primitives build on


def _suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def emit_intrinsic(builder: Any, name: str, *vectors: Value) -> Value:
    kind = vectors[0].type
    return call(builder, f"llvm.{name}.{_suffix(kind)}", kind, *vectors)


def emit_shuffle(builder: Any, left: Value, right: Value, picks: Sequence[int]) -> Value:
    return builder.shuffle_vector(left, right, ir.VectorType(I32, len(picks))(list(picks)))


def emit_splat(builder: Any, number: Value, count: int) -> Value:
    vector = builder.insert_element(ir.VectorType(number.type, count)(None), number, I32(0))
    return emit_shuffle(builder, vector, vector, [0] * count)


def emit_lane_mask(builder: Any, count: Value, width: int) -> Value:
    """True in the first `count` lanes."""
    limit = builder.select(builder.icmp_signed("<", count, I64(width)), count, I64(width))
    index = ir.VectorType(I32, width)(list(range(width)))
    return builder.icmp_signed("<", index, emit_splat(builder, builder.trunc(limit, I32), width))


def emit_load(builder: Any, pointer: Value, kind: Any, mask: Value = None) -> Value:
    address = builder.bitcast(pointer, kind.as_pointer())
    if mask is None:
        return builder.load(address, align=1)
    name = f"llvm.masked.load.{_suffix(kind)}.p0"
    return call(builder, name, kind, address, I32(1), mask, kind(None))


def emit_store(builder: Any, pointer: Value, vector: Value) -> None:
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=1)


def emit_fold(builder: Any, left: Value, right: Value) -> Value:
    """Sums of neighbouring lanes: those of `left`, then those of `right`."""
    both = 2 * left.type.count
    even, odd = (emit_shuffle(builder, left, right, range(start, both, 2)) for start in (0, 1))
    return builder.fadd(even, odd)


def emit_total(builder: Any, vector: Value) -> Value:
    """The sum of all lanes, in the order in which repeated `emit_fold` adds them."""
    count = vector.type.count
    for level in range(count.bit_length() - 1):
        partners = [lane ^ (1 << level) for lane in range(count)]
        vector = builder.fadd(vector, emit_shuffle(builder, vector, vector, partners))
    return builder.extract_element(vector, I32(0))


def _operands(site: Site, *values: Value) -> list[Value]:
    """The arguments as vectors: numbers are converted and repeated."""
    kind = _first_vector(*site.types) or site.result
    return [
        value
        if isinstance(site.types[position], VectorType)
        else emit_splat(site.builder, site.cast(value, position, kind.dtype), kind.lanes)
        for position, value in enumerate(values)
    ]


# ---- Operators


def _define_binary(key: Any, result_type: Any, instruction: str, *options: str) -> None:
    def accept(*arguments: NumbaType) -> NumbaType:
        vector = _first_vector(*arguments)
        return None if vector is None or len(arguments) != 2 else result_type(vector)

    def emit(site: Site, left: Value, right: Value) -> Value:
        return getattr(site.builder, instruction)(*options, *_operands(site, left, right))

    mixed = [VectorType, types.Number]
    define(key, accept, emit, [VectorType, VectorType], mixed, mixed[::-1])


def _mask_for(vector: VectorType) -> VectorType:
    return VectorType(types.boolean, vector.lanes)


for _name, _instruction in [("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")]:
    _define_binary(getattr(operator, _name), like_first, _instruction)
    _define_binary(getattr(operator, f"i{_name}"), like_first, _instruction)
for _key, _symbol in [(operator.lt, "<"), (operator.gt, ">"), (operator.eq, "==")]:
    _define_binary(_key, _mask_for, "fcmp_ordered", _symbol)
define(operator.neg, _first_vector, lambda site, x: site.builder.fneg(x), [VectorType])
define(abs, _first_vector, lambda site, x: emit_intrinsic(site.builder, "fabs", x), [VectorType])


# ---- Memory


@primitive(types.int64)
def lanes(site: Site, _like: Value) -> Value:
    """The numbers in a vector of this pointer's or vector's type: a constant."""
    return I64(vector_of(site.types[0]).lanes)


@primitive(types.int64)
def line_length(site: Site, _like: Value) -> Value:
    """The numbers in a cache line: a constant."""
    return I64(8 * CACHE_LINE // site.types[0].dtype.bitwidth)


@primitive(vector_of)
def splat(site: Site, _like: Value, number: Value) -> Value:
    """`number` in every lane of a vector of this pointer's or vector's type."""
    return emit_splat(site.builder, site.cast(number, 1, site.result.dtype), site.result.lanes)


@primitive(lambda like, _number: like.dtype)
def as_element(site: Site, _like: Value, number: Value) -> Value:
    """`number` in the type of this pointer's or vector's elements."""
    return site.cast(number, 1, site.result)


@primitive(vector_of)
def load(site: Site, pointer: Value, count: Value = None) -> Value:
    """One vector. With `count`, no more numbers than that are read, and the rest are zero."""
    mask = None if count is None else emit_lane_mask(site.builder, count, site.result.lanes)
    return emit_load(site.builder, pointer, site.llvm_type(site.result), mask)


@primitive(types.void)
def store(site: Site, pointer: Value, vector: Value, count: Value = None) -> None:
    """Write one vector, or no more than its first `count` lanes."""
    if count is None:
        emit_store(site.builder, pointer, vector)
        return
    builder, width = site.builder, vector.type.count
    with builder.if_else(builder.icmp_signed("<", count, I64(width))) as (part, whole):
        with part:  # some twenty times slower on AMD's CPUs
            address = builder.bitcast(pointer, vector.type.as_pointer())
            name = f"llvm.masked.store.{_suffix(vector.type)}.p0"
            mask = emit_lane_mask(builder, count, width)
            call(builder, name, ir.VoidType(), vector, address, I32(1), mask)
        with whole:
            emit_store(builder, pointer, vector)


# ---- Arithmetic


@primitive(_first_vector)
def fma(site: Site, *values: Value) -> Value:
    """`a * b + c`, rounded once where the CPU can."""
    return emit_intrinsic(site.builder, "fmuladd", *_operands(site, *values))


@primitive(like_first)
def sqrt(site: Site, vector: Value) -> Value:
    return emit_intrinsic(site.builder, "sqrt", vector)


@primitive(_first_vector)
def where(site: Site, *values: Value) -> Value:
    """`where(mask, a, b)`; at least one of `a` and `b` is a vector."""
    return site.builder.select(*_operands(site, *values))


@primitive(like_first)
def keep_first(site: Site, vector: Value, count: Value) -> Value:
    """Zero all lanes but the first `count`."""
    mask = emit_lane_mask(site.builder, count, vector.type.count)
    return site.builder.select(mask, vector, vector.type(None))


def emit_bound(builder: Any, beyond: str, x: Value, bound: Value) -> Value:
    """Replace x where it is beyond the bound. A NaN in x stays, so divergence shows."""
    return builder.select(builder.fcmp_ordered(beyond, x, bound), bound, x)


@primitive(like_first)
def at_least(site: Site, x: Value, low: Value) -> Value:
    return emit_bound(site.builder, "<", *_operands(site, x, low))


@primitive(like_first)
def clip(site: Site, *values: Value) -> Value:
    x, low, high = _operands(site, *values)
    return emit_bound(site.builder, ">", emit_bound(site.builder, "<", x, low), high)


@primitive(lambda vector: vector.dtype)
def total(site: Site, vector: Value) -> Value:
    """The sum of the lanes."""
    return emit_total(site.builder, vector)


@primitive(lambda vector: vector.dtype)
def largest(site: Site, vector: Value) -> Value:
    """The greatest lane, NaN aside."""
    name = f"llvm.vector.reduce.fmax.{_suffix(vector.type)}"
    return call(site.builder, name, vector.type.element, vector)


@primitive(types.float64)
def by_dtype(site: Site, _like: Value, single: Value, double: Value) -> Value:
    """One of two floats, by the type of this pointer or vector."""
    return single if site.types[0].dtype == types.float32 else double
