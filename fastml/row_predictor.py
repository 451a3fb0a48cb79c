"""A fitted network as a value that users' own `@njit` functions take and call.

Their code holds no kernel: it calls ours through an address. So it compiles quickly, may be
cached, and serves every model.
"""

# mypy: allow-untyped-decorators

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_constant
from numba.extending import (
    NativeValue,
    intrinsic,
    make_attribute_wrapper,
    models,
    overload,
    overload_method,
    register_model,
    typeof_impl,
    unbox,
)

from fastml.checks import Array
from fastml.inference import Inference, Link
from fastml.kernels import prediction
from fastml.kernels.compiler import kernel, task_address
from fastml.kernels.prediction import Predictor, predict_rows
from fastml.kernels.primitives import I8, I64
from fastml.network import Network
from fastml.preprocessing import Preprocessor
from fastml.source import Source

_WORDS = ("function", "record", "inputs", "outputs")
_PREDICT_ROWS = ir.FunctionType(I64, [I8.as_pointer(), I8.as_pointer(), I64, I64, I8.as_pointer()])
_CAPTURED: list["RowPredictor"] = []  # compiled code holds their addresses, and is never unloaded


@kernel
def _find_predict_rows(record: Predictor) -> int:
    return task_address(predict_rows, record)


class RowPredictor:
    """A copy of a model that predicts one row, in `@njit` code or in Python.

    A row has one number for each of `input_names`. Any number of threads may share a predictor.
    """

    def __init__(
        self,
        preprocessor: Preprocessor,
        network: Network,
        offsets: Array,
        scales: Array,
        link: Link,
    ) -> None:
        network = Network.from_parts(network.architecture, network.objective, network.theta)
        self._parts = (preprocessor, network, offsets, scales, link)
        source = Source(np.zeros((2, preprocessor.schema.cell_count)), preprocessor.encoding)
        inference = Inference(network.architecture, network.theta, offsets, scales)
        self._record = record = inference.predictor(source, link, padded=True, capacity=1)
        self.inputs, self.outputs = int(source.matrix.shape[1]), int(record.width)
        function = _find_predict_rows[network.dtype](record)
        self._words = np.array([function, ctypes.addressof(record), self.inputs, self.outputs])
        self._words_address = self._words.ctypes.data
        is_class = link.code == prediction.CLASS
        self._numba_type_ = _Type(is_class, link.flat and self.outputs == 1)

    def __reduce__(self) -> tuple[Any, ...]:  # addresses mean nothing in another process
        return RowPredictor, self._parts

    @property
    def input_names(self) -> list[str]:
        """X's columns, if all are numbers. Dates' further parts, then text columns, come last."""
        return self._parts[0].cell_names

    def rows(self, X: Any) -> Array:
        """A table as (rows, inputs) numbers: dates in days since 1970, categories as codes."""
        return self._parts[0].cells(X)

    def predict(self, row: Any) -> Any:
        """For a 1-D array or a tuple: a number, or a new array if there are several outputs."""
        return _compiled(_predict)(self, np.ascontiguousarray(row, np.float64))

    def predict_into(self, row: Any, out: Array) -> None:
        """Write the `outputs` numbers into a contiguous float64 array."""
        _compiled(_predict_into)(self, np.ascontiguousarray(row, np.float64), out)


def _predict(predictor: Any, row: Array) -> Any:
    return predictor.predict(row)


def _predict_into(predictor: Any, row: Array, out: Array) -> None:
    predictor.predict_into(row, out)


@functools.cache
def _compiled(function: Callable[..., Any]) -> Any:
    return numba.njit(function)


# ---- How Numba holds one


class _Type(types.Type):
    def __init__(self, is_class: bool, is_scalar: bool) -> None:
        self.is_class, self.is_scalar = is_class, is_scalar
        result = "int" if is_class else "float" if is_scalar else "array"
        super().__init__(f"RowPredictor[{result}]")


@register_model(_Type)
class _Model(models.StructModel):
    def __init__(self, manager: Any, kind: _Type) -> None:
        owner = ("owner", types.MemInfoPointer(types.uint8))  # keeps the Python object alive
        super().__init__(manager, kind, [owner, *((word, types.int64) for word in _WORDS)])


typeof_impl.register(RowPredictor)(lambda predictor, _context: predictor._numba_type_)
for _word in _WORDS:
    make_attribute_wrapper(_Type, _word, _word)


def _assemble(context: Any, builder: Any, kind: _Type, words: Any) -> Any:
    value = cgutils.create_struct_proxy(kind)(context, builder)
    words = builder.bitcast(words, I64.as_pointer())
    for place, word in enumerate(_WORDS):
        setattr(value, word, builder.load(builder.gep(words, [I64(place)])))
    return value


@unbox(_Type)
def _as_argument(kind: _Type, predictor: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(predictor, "_words_address")
    words = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    value = _assemble(c.context, c.builder, kind, words)
    value.owner = c.pyapi.nrt_meminfo_new_from_pyobject(words, predictor)
    return NativeValue(value._getvalue())


@lower_constant(_Type)
def _as_global(context: Any, builder: Any, kind: _Type, predictor: RowPredictor) -> Any:
    _CAPTURED.append(predictor)
    # Numba declines to cache a function that holds such an address.
    words = context.add_dynamic_addr(builder, predictor._words_address, info="RowPredictor")
    return _assemble(context, builder, kind, words)._getvalue()


# ---- Its methods in compiled code


@intrinsic
def _call(_typing: Any, predictor: _Type, row: Any, out: Any) -> Any:
    """`predict_rows` for one row. `row` and `out` are contiguous arrays; returns its status."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        handle = cgutils.create_struct_proxy(predictor)(context, builder, values[0])
        source, target = (
            builder.bitcast(context.make_array(kind)(context, builder, x).data, I8.as_pointer())
            for kind, x in zip((row, out), values[1:], strict=True)
        )
        record = builder.inttoptr(handle.record, I8.as_pointer())
        function = builder.inttoptr(handle.function, _PREDICT_ROWS.as_pointer())
        return builder.call(function, [record, source, I64(0), I64(1), target])

    return types.int64(predictor, row, out), emit


@intrinsic
def _stack_cell(_typing: Any) -> Any:
    def emit(context: Any, builder: Any, *_: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_value_type(types.float64))

    return types.CPointer(types.float64)(), emit


def _is_plain(kind: Any) -> bool:
    is_vector = isinstance(kind, types.Array) and kind.ndim == 1
    return is_vector and (kind.dtype, kind.layout) == (types.float64, "C")


def _as_plain(row: Any) -> Any:
    """In compiled code: a contiguous float64 vector, copied only if it is none."""


@overload(_as_plain, strict=False)  # a lambda has no annotations to match
def _as_plain_for(row: Any) -> Any:
    if _is_plain(row):
        return lambda row: row
    if isinstance(row, types.Array) and row.ndim == 1 and not isinstance(row.dtype, types.Complex):
        return lambda row: row.astype(np.float64)
    if isinstance(row, types.BaseTuple | types.List):
        return lambda row: np.array(row, np.float64)
    raise numba.TypingError(f"A row is a 1-D array or a tuple of real numbers, not {row}.")


@numba.extending.register_jitable
def _run(predictor: Any, row: Array, out: Array) -> None:
    if len(row) != predictor.inputs or len(out) != predictor.outputs:
        raise ValueError("The row needs predictor.inputs numbers, and out predictor.outputs.")
    status = _call(predictor, row, out)
    if status == prediction.BAD_INPUT:
        raise ValueError("The row holds infinity, a huge value, or NaN under preprocess=None.")
    if status == prediction.OVERFLOW:
        raise ValueError("The prediction is not finite: the row holds a huge value.")
    if status == prediction.NO_MEMORY:
        raise MemoryError("There is no memory left for predicting.")


@overload_method(_Type, "predict_into")
def _predict_into_for(predictor: Any, row: Any, out: Any) -> Any:
    if not (_is_plain(out) and out.mutable):
        raise numba.TypingError(f"out must be a writable, contiguous float64 vector, not {out}.")
    is_class = predictor.is_class

    def predict_into(predictor: Any, row: Any, out: Any) -> None:
        _run(predictor, _as_plain(row), out)
        if is_class:  # the kernel wrote an integer
            out[0] = out.view(np.int64)[0]

    return predict_into


@overload_method(_Type, "predict")
def _predict_for(predictor: Any, row: Any) -> Any:
    result = np.int64 if predictor.is_class else np.float64

    def number(predictor: Any, row: Any) -> Any:
        out = numba.carray(_stack_cell(), 1)
        predictor.predict_into(row, out)
        return result(out[0])

    def array(predictor: Any, row: Any) -> Any:
        out = np.empty(predictor.outputs)
        predictor.predict_into(row, out)
        return out

    return number if predictor.is_scalar else array
