"""The preprocessor as operators: columns become cells, and cells become features."""

import itertools
import unicodedata
from typing import Any

import numpy as np

from fastml.export.graph import Graph, Tensor
from fastml.kernels.expansion import MISSING
from fastml.preprocessing import Preprocessor, keys
from fastml.preprocessing.categories import OTHER_CODE, Categories, label_of
from fastml.preprocessing.schema import Schema
from fastml.source import Features

_DAY = 86_400_000_000  # microseconds
_NO_DATE = np.iinfo(np.int64).min  # NumPy's NaT
_FAR = 1e9  # as in `kernels.expansion`


def features(graph: Graph, preprocessor: Preprocessor, dtype: np.dtype[Any]) -> Tensor:
    encoding = preprocessor.encoding
    scaled = cells = _cells(graph, preprocessor.schema)
    if encoding.scales is not None:  # in float64, so that a column far from zero keeps its digits
        scaled = graph("Mul", graph("Sub", cells, encoding.centres), encoding.scales)
    scaled = graph.cast(scaled, dtype)
    if not encoding.allows_nan:
        return scaled
    is_known = graph("Equal", cells, cells, gives=bool)
    values = graph("Where", is_known, scaled, 0)
    if not encoding.features:
        return values
    return _expanded(graph, encoding.features, values, graph("Where", is_known, scaled, MISSING))


def _cells(graph: Graph, schema: Schema) -> Tensor:
    if schema.names is None and schema.is_numeric:
        return graph.input("X", np.float64, schema.width)
    dtypes: dict[int, Any] = dict.fromkeys(schema.dates, np.int64)
    dtypes |= {text.column: object for text in schema.texts}
    given = [graph.input(schema.name(at), dtypes.get(at, np.float64)) for at in range(schema.width)]
    columns, parts = keys.column_of(schema.numeric_keys), keys.slot_of(schema.numeric_keys)
    cells = [
        _date_part(graph, given[column], part) if column in dtypes else given[column]
        for column, part in zip(columns.tolist(), parts.tolist(), strict=True)
    ]
    cells += [_codes(graph, given[text.column], text) for text in schema.texts]
    axis = graph.integers([1])
    return graph("Concat", *(graph("Unsqueeze", cell, axis) for cell in cells), axis=1)


def _date_part(graph: Graph, stamps: Tensor, part: int) -> Tensor:
    """As `keys.date_part`. An integer remainder has the divisor's sign, a float one has not."""
    is_missing = graph("Equal", stamps, _NO_DATE, gives=bool)
    stamps = graph("Where", is_missing, 0, stamps)
    if part == 0:
        value = graph("Div", graph.cast(stamps, np.float64), _DAY)
    elif part == 3:
        value = graph("Div", graph.cast(graph("Mod", stamps, _DAY), np.float64), _DAY / 24)
    else:
        days = graph("Div", graph("Sub", stamps, graph("Mod", stamps, _DAY)), _DAY)
        if part == 1:
            value = graph.cast(graph("Mod", graph("Add", days, 3), 7), np.float64)
        else:
            value = graph("Mod", graph.cast(days, np.float64), keys.YEAR, fmod=1)
            is_negative = graph("Less", value, 0, gives=bool)
            value = graph("Where", is_negative, graph("Add", value, keys.YEAR), value)
    return graph("Where", is_missing, np.nan, value)


def _codes(graph: Graph, texts: Tensor, categories: Categories) -> Tensor:
    """ONNX cannot trim text or fold its case, so the table lists the usual spellings."""
    spellings = {
        unicodedata.normalize(form, f"{before}{case(label)}{after}")
        for label in ("", *categories.labels)
        for case in (str, str.lower, str.upper, str.title, str.capitalize)
        for form in ("NFC", "NFD")
        for before, after in itertools.product(("", " "), repeat=2)
    }
    table = sorted(spellings)
    codes = graph(
        "LabelEncoder",
        texts,
        gives=np.int64,
        domain="ai.onnx.ml",
        keys_strings=table,
        values_int64s=[categories.code(label_of(spelling)) for spelling in table],
        default_int64=OTHER_CODE,
    )
    return graph.cast(codes, np.float64)


def _expanded(graph: Graph, features: Features, values: Tensor, codes: Tensor) -> Tensor:
    """As `kernels.expansion.expand`. A missing cell is 0 in `values` and `MISSING` in `codes`."""
    parts = []
    if features.numeric:
        values = graph("Slice", values, *map(graph.integers, ([0], [features.numeric], [1])))
        values = _softened(graph, values, features) if features.reach else values
        parts.append(values)
    for is_ramp, run in itertools.groupby(features.groups.tolist(), key=lambda group: group[3]):
        columns, starts, widths, _ = np.array(list(run)).T
        knots, slopes, lows, highs = features.curves[:, starts[0] : starts[-1] + widths[-1]]
        read = graph.columns(values if is_ramp else codes, np.repeat(columns, widths))
        if is_ramp:
            parts.append(graph.clip(graph("Mul", graph("Sub", read, knots), slopes), lows, highs))
        else:
            matches = graph("Equal", read, knots, gives=bool)
            parts.append(graph("Where", matches, graph.constant(highs, codes.dtype), lows))
    return graph("Concat", *parts, axis=1)


def _softened(graph: Graph, values: Tensor, features: Features) -> Tensor:
    inner = graph.clip(values, -features.radius, features.radius)
    excess = graph.clip(graph("Sub", values, inner), -_FAR, _FAR)
    square = graph("Mul", graph("Mul", excess, excess), features.reach**-2)
    return graph("Add", inner, graph("Div", excess, graph("Sqrt", graph("Add", square, 1))))
