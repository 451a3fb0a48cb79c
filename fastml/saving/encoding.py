"""From a model to a JSON description and the tensors that it names."""

import dataclasses
import datetime
import decimal
import math
from typing import Any

import numpy as np

from fastml.checks import Array
from fastml.saving import registry
from fastml.saving.container import Tensors

_PLAIN = (type(None), bool, int, str)


def encode(model: Any) -> tuple[Any, Tensors]:
    encoder = _Encoder()
    return encoder.node(model, type(model).__name__), encoder.tensors


class _Encoder:
    """`place` is the way from the model to a value. It names tensors, and errors."""

    def __init__(self) -> None:
        self.tensors: Tensors = {}

    def node(self, value: Any, place: str) -> Any:
        if type(value) in _PLAIN:
            return value
        if name := registry.name_of(value):
            return self._registered(name, value, place)
        match value:
            case np.ndarray():
                return self._array(value, place)
            case np.generic() if value.dtype.char in "mMg":  # no Python type holds these
                return {"type": "scalar", "array": self._array(np.asarray(value), place)}
            case np.generic():
                return self.node(value.item(), place)
            case list():
                return self._items(value, place)
            case tuple():
                return {"type": "tuple", "items": self._items(value, place)}
            case dict():
                return {"type": "dict", "items": self._items(map(list, value.items()), place)}
            case np.random.Generator():
                return {"type": "Generator", "state": self.node(value.bit_generator.state, place)}
            case np.random.RandomState():
                return {"type": "RandomState", "state": self.node(value.get_state(False), place)}
        return _simple(value, place)

    def _items(self, values: Any, place: str) -> list[Any]:
        return [self.node(value, f"{place}.{index}") for index, value in enumerate(values)]

    def _registered(self, name: str, value: Any, place: str) -> dict[str, Any]:
        if name in registry.ESTIMATORS:
            fields = value.get_params(deep=False)
            fields |= {"fitted": value._model} if value.__sklearn_is_fitted__() else {}
        elif name == "Network":
            fields = {key: getattr(value, key) for key in ("architecture", "objective", "theta")}
        else:
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        nodes = {key: self.node(field, f"{place}.{key}") for key, field in fields.items()}
        return {"type": name, "fields": nodes}

    def _array(self, array: Array, place: str) -> dict[str, Any]:
        kind = array.dtype.kind
        if kind in "OUST":
            items = array.ravel().tolist()
            items = [item.decode("latin-1") for item in items] if kind == "S" else items
            return {
                "type": "objects",
                "dtype": "T" if kind == "T" else array.dtype.str,
                "shape": list(array.shape),
                "items": self._items(items, place),
            }
        if kind not in "biufmM":
            raise TypeError(f"{place} cannot be saved: it is an array of {array.dtype}.")
        dtype = np.dtype(float) if array.itemsize > 8 else array.dtype.newbyteorder("<")
        self.tensors[place] = array.astype(dtype, "C", copy=False)
        if kind in "mM":
            self.tensors[place] = self.tensors[place].view(np.int64)
            return {"type": "times", "dtype": dtype.str, "tensor": place}
        return {"type": "array", "tensor": place}


def _simple(value: Any, place: str) -> Any:
    match value:
        case float():
            return value if math.isfinite(value) else {"type": "float", "text": repr(value)}
        case str():
            return str.__str__(value)
        case int():
            return int(value)
        case range():
            return {"type": "range", "items": [value.start, value.stop, value.step]}
        case np.dtype():
            return {"type": "dtype", "text": value.str}
        case type() if value in registry.FLOAT_TYPES.values():
            return {"type": "float type", "text": value.__name__}
        case datetime.date():
            kind = "datetime" if isinstance(value, datetime.datetime) else "date"
            return {"type": kind, "text": value.isoformat()}
        case datetime.timedelta():
            return {"type": "timedelta", "items": [value.days, value.seconds, value.microseconds]}
        case decimal.Decimal():
            return {"type": "decimal", "text": str(value)}
    raise TypeError(
        f"{place} is a {type(value).__name__}, which fastml's files cannot hold. Use joblib.dump."
    )
