"""Pointers and records: how kernels see memory.

Numba's arrays carry shapes and reference counts, which cost compile time and call time.
Kernels take bare pointers instead, and group them in C structs that Python fills in.
"""

import ctypes
import functools
import operator
import typing
from types import UnionType
from typing import Annotated, Any, TypeAlias, TypeVar, dataclass_transform

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    NativeValue,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)
from numpy.typing import DTypeLike, NDArray

from fastml.kernels.primitives import (
    I8,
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
from fastml.kernels.target import CACHE_LINE

# Python passes an array for each of these. In a kernel they index, add, and are false if null.
Floats: TypeAlias = Annotated[Any, "real"]  # float32 or float64, as the kernel is compiled
Doubles: TypeAlias = Annotated[Any, types.float64]
Ints: TypeAlias = Annotated[Any, types.int64]
Int32s: TypeAlias = Annotated[Any, types.int32]
Bytes: TypeAlias = Annotated[Any, types.uint8]

_NUMBERS = (int, float, np.number)


def address_of(array: NDArray[Any]) -> int:
    """`array.ctypes.data`, but quick: NumPy's ABI keeps it right after the object's header."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


def aligned_zeros(size: int, dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line and may be read one vector past their end."""
    block = np.zeros(size + 2 * CACHE_LINE // np.dtype(dtype).itemsize, dtype)
    start = -address_of(block) % CACHE_LINE // block.itemsize
    return block[start : start + size]


@dataclass_transform(kw_only_default=True)
class Struct(ctypes.Structure):
    """A record that Python and kernels share. It keeps alive whatever it points to.

    Fields are `int`, `float`, a pointer alias, another struct or a `list` of structs.
    Those not given are zero.
    """

    def __init__(self, **fields: Any) -> None:
        for name, value in fields.items():
            if isinstance(value, _NUMBERS):
                setattr(self, name, value)
            elif value is not None:
                self.point(name, value)

    def point(self, name: str, target: Any) -> None:
        """Aim a pointer field at an array, a struct, a list of structs or nothing."""
        if target is None:
            address = None
        elif isinstance(target, np.ndarray):
            address = address_of(target)
            self.__dict__[name] = target
        elif isinstance(target, Struct):
            address = ctypes.addressof(target)
            self.__dict__[name] = target
        else:
            addresses = (ctypes.c_void_p * len(target))(*map(ctypes.addressof, target))
            address = ctypes.addressof(addresses)
            self.__dict__[name] = (addresses, target)
        setattr(self, name, address)


S = TypeVar("S", bound=type[Struct])


@functools.cache
def annotations_of(owner: Any) -> dict[str, Any]:
    return typing.get_type_hints(owner, include_extras=True)


def struct(cls: S) -> S:
    """Lay out a `Struct` from its annotations, eight bytes a field."""
    scalars: dict[type, Any] = {int: ctypes.c_int64, float: ctypes.c_double}
    fields = annotations_of(cls).items()
    for name in vars(cls).keys() & annotations_of(cls):
        delattr(cls, name)  # a default only marks the field as optional
    cls._fields_ = [(name, scalars.get(kind, ctypes.c_void_p)) for name, kind in fields]
    return cls


class PointerType(types.Type):
    def __init__(self, dtype: NumbaType) -> None:
        self.dtype = dtype
        super().__init__(f"Pointer[{dtype}]")


class StructType(types.Type):
    """A pointer to a `Struct` whose `Floats` are of type `real`."""

    def __init__(self, layout: type[Struct], real: NumbaType) -> None:
        self.layout, self.real = layout, real
        super().__init__(f"{layout.__module__}.{layout.__name__}[{real}]")

    def field(self, name: str) -> NumbaType:
        return numba_type(annotations_of(self.layout)[name], self.real)


def numba_type(annotation: Any, real: NumbaType) -> NumbaType:
    """The Numba type that an annotation stands for in a kernel compiled for `real`."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return PointerType(real if arguments[1] == "real" else arguments[1])
    if origin is UnionType:  # `X | None` is a pointer that may be null
        return numba_type(arguments[0], real)
    if origin is tuple:
        return types.BaseTuple.from_types([numba_type(member, real) for member in arguments])
    if origin is list:
        return PointerType(numba_type(arguments[0], real))
    if issubclass(annotation, Struct):
        return StructType(annotation, real)
    if issubclass(annotation, tuple):
        members = [numba_type(member, real) for member in annotations_of(annotation).values()]
        return types.BaseTuple.from_types(members, annotation)
    return {int: types.int64, float: types.float64, type(None): types.void}[annotation]


@register_model(PointerType)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pointer: PointerType) -> None:
        element = manager.lookup(pointer.dtype).get_value_type()
        super().__init__(manager, pointer, element.as_pointer())


register_model(StructType)(models.OpaqueModel)


def _unbox_address(kind: NumbaType, exporter: Value, c: Any) -> Any:
    """The start of any buffer. The caller's reference keeps it alive during the call."""
    view = c.pyapi.alloca_buffer()
    failed = cgutils.is_not_null(c.builder, c.pyapi.get_buffer(exporter, view))
    address = c.builder.load(c.builder.bitcast(view, c.context.get_value_type(kind).as_pointer()))
    with c.builder.if_then(c.builder.not_(failed), likely=True):
        c.pyapi.release_buffer(view)
    return NativeValue(address, is_error=failed)


unbox(PointerType)(_unbox_address)
unbox(StructType)(_unbox_address)


@infer_getattr
class _StructFields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, record: StructType, name: str) -> NumbaType:
        return record.field(name)


def _field_address(context: Any, builder: Any, kind: StructType, record: Value, name: str) -> Value:
    address = builder.gep(record, [I64(getattr(kind.layout, name).offset)])
    return builder.bitcast(address, context.get_value_type(kind.field(name)).as_pointer())


def _get_field(context: Any, builder: Any, kind: StructType, record: Value, name: str) -> Value:
    return builder.load(_field_address(context, builder, kind, record, name))


def _set_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    kind, given = signature.args
    value = context.cast(builder, values[1], given, kind.field(name))
    builder.store(value, _field_address(context, builder, kind, values[0], name))


lower_getattr_generic(StructType)(_get_field)
lower_setattr_generic(StructType)(_set_field)


def _offset(site: Site, pointer: Value, index: Value) -> Value:
    return site.builder.gep(pointer, [site.cast(index, 1, types.int64)])


def _get_item(site: Site, pointer: Value, index: Value) -> Value:
    return site.builder.load(_offset(site, pointer, index))


def _set_item(site: Site, pointer: Value, index: Value, value: Value) -> None:
    site.builder.store(site.cast(value, 2, site.types[0].dtype), _offset(site, pointer, index))


def _is_set(site: Site, pointer: Value) -> Value:
    return cgutils.is_not_null(site.builder, pointer)


def _is_null(site: Site, pointer: Value) -> Value:
    return cgutils.is_null(site.builder, pointer)


def _truth_type(*given: NumbaType) -> NumbaType:
    return types.boolean if given and isinstance(given[0], PointerType | StructType) else None


def _define_for_pointers(key: Any, result_type: Any, emit: Any, *others: Any) -> None:
    def accept(*given: NumbaType) -> NumbaType:
        return result_type(given[0]) if given and isinstance(given[0], PointerType) else None

    define(key, accept, emit, [PointerType, *others])


_define_for_pointers(operator.add, like_first, _offset, types.Integer)
_define_for_pointers(operator.iadd, like_first, _offset, types.Integer)
_define_for_pointers(operator.getitem, lambda pointer: pointer.dtype, _get_item, types.Integer)
_define_for_pointers(operator.setitem, lambda _: types.void, _set_item, types.Integer, types.Any)
define(bool, _truth_type, _is_set, [PointerType], [StructType])
define(operator.not_, _truth_type, _is_null, [PointerType], [StructType])


@primitive(like_first)
def null(_site: Site, like: Value) -> Value:
    return like.type(None)


@primitive(lambda _pointer, element: PointerType(element.instance_type))
def view_as(site: Site, pointer: Value, _element: Value) -> Value:
    """`view_as(pointer, np.float32)`: the same address with another element type."""
    return site.builder.bitcast(pointer, site.llvm_type(site.result))


@primitive(like_first)
def local_copy(site: Site, record: Value) -> Value:
    """A copy of a struct on the stack, which this call alone may change."""
    words = ir.ArrayType(I64, ctypes.sizeof(site.types[0].layout) // 8)
    copy = cgutils.alloca_once(site.builder, words)
    site.builder.store(site.builder.load(site.builder.bitcast(record, words.as_pointer())), copy)
    return site.builder.bitcast(copy, record.type)


@primitive(like_first)
def allocate(site: Site, like: Value, count: Value) -> Value:
    """Room for `count` elements of the type of `like`, on a cache line; null on failure."""
    builder = site.builder
    size = builder.mul(count, I64(site.types[0].dtype.bitwidth // 8))
    lines = builder.and_(builder.add(size, I64(CACHE_LINE)), I64(-CACHE_LINE))
    block = call(builder, "aligned_alloc", I8.as_pointer(), I64(CACHE_LINE), lines)
    return builder.bitcast(block, like.type)


@primitive(types.void)
def release(site: Site, pointer: Value) -> None:
    call(site.builder, "free", ir.VoidType(), site.builder.bitcast(pointer, I8.as_pointer()))


def emit_prefetch(builder: Any, pointer: Value, to_write: bool = False) -> None:
    address = builder.bitcast(pointer, I8.as_pointer())
    call(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(int(to_write)), I32(3), I32(1))


@primitive(types.void)
def prefetch(site: Site, pointer: Value) -> None:
    """Start loading a cache line. Any address is safe."""
    emit_prefetch(site.builder, pointer)


@primitive(types.void)
def prefetch_to_write(site: Site, pointer: Value) -> None:
    """As `prefetch`, and take the line from other cores."""
    emit_prefetch(site.builder, pointer, to_write=True)
