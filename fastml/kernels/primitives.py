"""Declare a function that kernels call and that expands to LLVM instructions in place.

A primitive costs next to nothing to compile, where a jitted helper costs milliseconds.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

Value: TypeAlias = Any  # an llvmlite value
NumbaType: TypeAlias = Any
Primitive: TypeAlias = Callable[..., Any]

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


class Site(NamedTuple):
    """The place of one call: where to emit, and the Numba types of the arguments."""

    context: Any
    builder: Any
    types: Sequence[NumbaType]
    result: NumbaType

    def cast(self, value: Value, position: int, to: NumbaType) -> Value:
        """Convert the argument at `position`."""
        return self.context.cast(self.builder, value, self.types[position], to)

    def llvm_type(self, numba_type: NumbaType) -> Any:
        return self.context.get_value_type(numba_type)


def call(builder: Any, name: str, result: Any, *arguments: Value) -> Value:
    """Call an LLVM intrinsic or a linked symbol."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def define(
    key: Any, result_type: Callable[..., NumbaType], emit: Primitive, *patterns: Sequence[Any]
) -> None:
    """Give `key` a meaning in kernels. `result_type` returns None for types that it declines."""

    def generic(_template: Any, arguments: Sequence[NumbaType], _keywords: Any) -> Any:
        plain = [types.unliteral(argument) for argument in arguments]
        result = result_type(*plain)
        return None if result is None else result(*plain)

    def lower(context: Any, builder: Any, signature: Any, values: Sequence[Value]) -> Value:
        value = emit(Site(context, builder, signature.args, signature.return_type), *values)
        return context.get_dummy_value() if signature.return_type == types.void else value

    template = type("Template", (AbstractTemplate,), {"key": staticmethod(key), "generic": generic})
    infer_global(key, types.Function(template))
    for pattern in patterns or [[types.VarArg(types.Any)]]:
        lower_builtin(key, *pattern)(lower)


def primitive(returns: NumbaType) -> Callable[[Primitive], Primitive]:
    """Turn `emit(site, *values)` into a function that kernels call as `emit(*arguments)`.

    `returns` is a Numba type, or a function from the arguments' types to one.
    """
    result_type = (lambda *_: returns) if isinstance(returns, types.Type) else returns

    def decorate(emit: Primitive) -> Primitive:
        define(emit, result_type, emit)
        return emit

    return decorate


def like_first(first: NumbaType, *_others: NumbaType) -> NumbaType:
    return first
