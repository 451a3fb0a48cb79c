"""Build an ONNX graph, an operator at a time."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from fastml import __version__, checks

_OPSETS = {"": 17, "ai.onnx.ml": 2}
MAX_BYTES = 2**31 - 2**26  # Protocol Buffers hold 2 GiB


class Tensor(NamedTuple):
    name: str
    dtype: np.dtype[Any]


class Graph:
    """Declare the inputs first: they keep their names, and all else gives way."""

    def __init__(self) -> None:
        self._proto, self._names, self._bytes = onnx.GraphProto(), {""}, 0
        self._numbers = itertools.count()

    def _unique(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def input(self, name: str, dtype: Any, *row_shape: int) -> Tensor:
        tensor = Tensor(self._unique(name), np.dtype(dtype))
        self._proto.input.append(_declared(tensor, row_shape))
        return tensor

    def output(self, name: str, value: Tensor, *row_shape: int) -> None:
        tensor = Tensor(self._unique(name), value.dtype)
        self._proto.node.append(helper.make_node("Identity", [value.name], [tensor.name]))
        self._proto.output.append(_declared(tensor, row_shape))

    def constant(self, values: Any, dtype: Any) -> Tensor:
        array = np.asarray(values, dtype)
        self._bytes += array.nbytes
        checks.integer("The size of an ONNX model in bytes", self._bytes, 0, MAX_BYTES)
        tensor = Tensor(self._unique(f"constant{next(self._numbers)}"), array.dtype)
        self._proto.initializer.append(numpy_helper.from_array(array, tensor.name))
        return tensor

    def integers(self, values: Any) -> Tensor:
        return self.constant(values, np.int64)

    def __call__(
        self, operator: str, *operands: Any, gives: Any = None, **attributes: Any
    ) -> Tensor:
        """Plain numbers take the dtype of the first tensor that is no mask, as does the result."""
        dtypes = [x.dtype for x in operands if isinstance(x, Tensor)]
        dtype = next((dtype for dtype in dtypes if dtype.kind != "b"), dtypes[0])
        names = [(x if isinstance(x, Tensor) else self.constant(x, dtype)).name for x in operands]
        result = Tensor(self._unique(f"{operator}{next(self._numbers)}"), np.dtype(gives or dtype))
        self._proto.node.append(helper.make_node(operator, names, [result.name], **attributes))
        return result

    def cast(self, value: Tensor, dtype: Any) -> Tensor:
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return value if value.dtype == dtype else self("Cast", value, gives=dtype, to=code)

    def columns(self, matrix: Tensor, places: Any) -> Tensor:
        return self("Gather", matrix, self.integers(places), axis=1)

    def clip(self, value: Tensor, low: Any, high: Any) -> Tensor:
        return self("Min", self("Max", value, low), high)

    def model(self, name: str) -> onnx.ModelProto:
        self._proto.name = name
        domains = sorted({node.domain for node in self._proto.node})
        return helper.make_model_gen_version(
            self._proto,
            opset_imports=[helper.make_opsetid(domain, _OPSETS[domain]) for domain in domains],
            producer_name="fastml",
            producer_version=__version__,
        )


def _declared(tensor: Tensor, row_shape: tuple[int, ...]) -> onnx.ValueInfoProto:
    code = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    return helper.make_tensor_value_info(tensor.name, code, ["rows", *row_shape])
