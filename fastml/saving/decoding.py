"""From a description and tensors to a model. Only registered types are built, each once checked."""

import dataclasses
import datetime
import decimal
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from fastml import checks
from fastml.architecture import Architecture
from fastml.checks import Array
from fastml.kernels.memory import aligned_zeros, annotations_of
from fastml.losses import Loss
from fastml.network import Network
from fastml.saving import fields, registry
from fastml.saving.container import Tensors

_NEWER = "It may come from a newer fastml."
_DTYPE = re.compile(r"[<>|]([biuf]\d|[US]\d{1,9}|O|[mM]8(\[\w+\])?)|T")
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def _dtype(text: str) -> np.dtype[Any]:
    if not _DTYPE.fullmatch(text):
        raise ValueError(f"{text!r} is not a dtype that files hold.")
    return np.dtype(text)


_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "float": float,
    "dtype": _dtype,
    "float type": registry.FLOAT_TYPES.__getitem__,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "decimal": decimal.Decimal,
}
_FROM_ITEMS: dict[str, Callable[[list[Any]], Any]] = {
    "tuple": tuple,
    "dict": dict,
    "range": lambda items: range(*items),
    "timedelta": lambda items: datetime.timedelta(*items),
}


def decode(description: Any, tensors: Tensors) -> Any:
    return _Decoder(tensors).value(description)


class _Decoder:
    def __init__(self, tensors: Tensors) -> None:
        self._unused = dict(tensors)  # each is used once, so a small file builds nothing large

    def value(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return [self.value(item) for item in node] if isinstance(node, list) else node
        match node:
            case {"type": str(name), "fields": dict(nodes)}:
                return _registered(name, {key: self.value(field) for key, field in nodes.items()})
            case {"type": "array", "tensor": str(name)}:
                return self._tensor(name)
            case {"type": "times", "tensor": str(name), "dtype": str(dtype)} if dtype[1] in "mM":
                return self._tensor(name).view(_dtype(dtype))
            case {"type": "objects", "dtype": str(dtype), "shape": shape, "items": list(items)}:
                return _objects(self.value(items), _dtype(dtype)).reshape(shape)
            case {"type": "scalar", "array": array}:
                return self.value(array)[()]
            case {"type": "Generator" | "RandomState" as name, "state": state}:
                return _generator(name, self.value(state))
            case {"type": str(name), "text": str(text)} if name in _FROM_TEXT:
                return _FROM_TEXT[name](text)
            case {"type": str(name), "items": list(items)} if name in _FROM_ITEMS:
                return _FROM_ITEMS[name](self.value(items))
        raise ValueError(f"An entry of type {node.get('type')!r:.60} cannot be read. {_NEWER}")

    def _tensor(self, name: str) -> Array:
        """A copy that kernels may read as they do a fit's own arrays."""
        if name not in self._unused:
            raise ValueError(f"The array {name!r:.100} is absent, or used twice.")
        stored = self._unused.pop(name)
        array = aligned_zeros(stored.size, stored.dtype).reshape(stored.shape)
        array[...] = stored
        return array


def _objects(items: list[Any], dtype: np.dtype[Any]) -> Array:
    if dtype.kind not in "OUST":
        raise ValueError(f"An array of {dtype} must be a tensor.")
    checks.memory(4.0 * len(items) * dtype.itemsize, "An array of text")
    if dtype.kind == "O":
        return np.fromiter(items, object, len(items))
    if not all(isinstance(item, str) for item in items):
        raise ValueError("An array of text holds something else.")
    return np.array([x.encode("latin-1") for x in items] if dtype.kind == "S" else items, dtype)


def _generator(name: str, state: Any) -> Any:
    bits = getattr(np.random, checks.option("A generator", state["bit_generator"], _BIT_GENERATORS))
    # NumPy indexes its buffers with these two, unchecked.
    checks.integer("A generator's position", dict(state["state"]).get("pos", 0), 0, 624)
    checks.integer("A generator's position", state.get("buffer_pos", 0), 0, 4)
    generator = getattr(np.random, name)(bits(0))
    if name == "Generator":
        generator.bit_generator.state = state
    else:
        generator.set_state(state)
    return generator


def _registered(name: str, values: dict[str, Any]) -> Any:
    if name == "Network":
        return _network(**values)
    if name in registry.ESTIMATORS:
        return _estimator(name, values)
    if name not in registry.RECORDS:
        raise ValueError(f"The type {name!r:.60} is unknown. {_NEWER}")
    entry = registry.RECORDS[name]
    kind = registry.resolve(entry.home)
    _refuse_unknown(name, values, {field.name for field in dataclasses.fields(kind)})
    fields.check(name, values, annotations_of(kind), entry.arrays)
    try:
        record = kind(**values)
        if not entry.is_sound(record):
            raise ValueError("its parts do not fit together.")
    except (AttributeError, ValueError) as error:
        raise ValueError(f"In {name}: {error}") from None
    return record


def _refuse_unknown(name: str, values: dict[str, Any], known: set[str]) -> None:
    if unknown := sorted(values.keys() - known):
        raise ValueError(f"{name} has no field {unknown[0]!r:.60}. {_NEWER}")


def _network(architecture: Any, objective: Any, theta: Any) -> Network:
    values = {"architecture": architecture, "objective": objective, "theta": theta}
    kinds = {"architecture": Architecture, "objective": Loss, "theta": Array}
    fields.check("Network", values, kinds, {"theta": "f n"})
    if (len(theta), theta.dtype) != (architecture.parameter_count, architecture.dtype):
        raise ValueError("The network's weights do not fit its layers.")
    return Network.from_parts(architecture, objective, theta)


def _estimator(name: str, values: dict[str, Any]) -> Any:
    """Parameters are checked where they are used, as those of any estimator are."""
    entry, fitted = registry.ESTIMATORS[name], values.pop("fitted", None)
    kind = registry.resolve(entry.home)
    _refuse_unknown(name, values, {field.name for field in dataclasses.fields(kind)})
    estimator = kind(**values)
    if fitted is not None:
        if registry.name_of(fitted) != entry.record or not entry.is_sound(fitted):
            raise ValueError(f"The fitted state is not that of a {name}.")
        estimator._fitted = fitted
    return estimator
