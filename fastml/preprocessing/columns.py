"""Read one column of a frame or an array, judging it by all its values."""

import collections
import datetime
import decimal
import itertools
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from fastml.checks import Array

NUMBER, DATE, ZONED_DATE, TEXT, CATEGORY = "numbers", "dates", "zoned dates", "text", "categories"

_SLICE = 1 << 16  # values turned into Python objects at once
_NUMBER_TYPES = (numbers.Real, decimal.Decimal, np.bool_)
_DATE_TYPES = (datetime.date, np.datetime64)


class Column(NamedTuple):
    """Numbers and dates (days since 1970) are `read(rows)`. Text is `distinct[read(rows)]`."""

    kind: str
    read: Callable[[Any], Array]
    distinct: tuple[Any, ...] = ()

    def factorised(self) -> "Column":
        if self.kind in (TEXT, CATEGORY):
            return self
        distinct, codes = np.unique(self.read(slice(None)), return_inverse=True)
        return Column(TEXT, codes.__getitem__, tuple(distinct))


def is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def factorise(name: str, values: Any) -> tuple[Array, tuple[Any, ...]]:
    """Each value's place among the distinct ones, and those in order of appearance."""
    places: dict[Any, int] = collections.defaultdict(itertools.count().__next__)
    codes = np.empty(len(values), np.int32)
    for start in range(0, len(values), _SLICE):
        part = values[start : start + _SLICE] if len(values) > _SLICE else values
        items = part.tolist() if isinstance(part, np.ndarray) else part.to_list()
        try:
            codes[start : start + _SLICE] = np.fromiter(map(places.__getitem__, items), np.int32)
        except TypeError as error:
            raise _unreadable(name, str(error)) from None
    return codes.astype(np.min_scalar_type(len(places))), tuple(places)


def _unreadable(name: str, what: str) -> TypeError:
    return TypeError(
        f"{name} cannot be read ({what}): "
        "each value of the argument must be a string, a date or a real number."
    )


def read_column(name: str, values: Any) -> Column:
    """`values` is a narwhals Series or a 1-D array."""
    if isinstance(values, np.ndarray):
        return _read_array(name, values)
    dtype = values.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        return _read_numbers(values)
    if dtype in (nw.Datetime, nw.Date, nw.Duration):
        column = _read_array(name, values.to_numpy())
        return column._replace(kind=ZONED_DATE) if getattr(dtype, "time_zone", None) else column
    codes, distinct = factorise(name, values)
    if dtype in (nw.Categorical, nw.Enum):
        return Column(CATEGORY, codes.__getitem__, distinct)
    return _read_objects(name, codes, distinct)


def _read_numbers(series: Any) -> Column:
    if len(series) > _SLICE and series.null_count():  # a block at a time, to save a float64 copy
        return Column(NUMBER, lambda rows: series[rows].cast(nw.Float64).to_numpy())
    array = series.to_numpy()
    array = series.cast(nw.Float64).to_numpy() if array.dtype == object else array
    return Column(NUMBER, array.__getitem__)


def _read_array(name: str, values: Array) -> Column:
    if values.dtype.kind == "M":
        days = (values - np.datetime64(0, "D")) / np.timedelta64(1, "D")
        return Column(DATE, days.__getitem__)
    if values.dtype.kind == "m":
        return Column(NUMBER, (values / np.timedelta64(1, "s")).__getitem__)
    return _read_objects(name, *factorise(name, values))


def _read_objects(name: str, codes: Array, distinct: tuple[Any, ...]) -> Column:
    present = [place for place, value in enumerate(distinct) if not is_missing(value)]
    values = [distinct[place] for place in present]
    types = set(map(type, values))
    known = np.full(len(distinct), np.nan)
    if all(issubclass(kind, _NUMBER_TYPES) for kind in types):
        kind, known[present] = NUMBER, values
    elif all(issubclass(kind, datetime.timedelta) for kind in types):
        kind, known[present] = NUMBER, [value.total_seconds() for value in values]
    elif all(issubclass(kind, _DATE_TYPES) for kind in types):
        kind, known[present] = _days(name, values)
    elif odd := [
        kind for kind in types if not issubclass(kind, (str, *_NUMBER_TYPES, *_DATE_TYPES))
    ]:
        raise _unreadable(name, f"it holds a {odd[0].__name__}")
    else:
        return Column(TEXT, codes.__getitem__, distinct)
    return Column(kind, lambda rows: known[codes[rows]])


def _days(name: str, dates: list[Any]) -> tuple[str, Array]:
    zoned = {getattr(date, "tzinfo", None) is not None for date in dates}
    if len(zoned) > 1:
        raise ValueError(f"{name} mixes dates with and without a time zone.")
    if zoned == {True}:
        dates = [date.astimezone(datetime.UTC).replace(tzinfo=None) for date in dates]
    days = _read_array(name, np.array(dates, "datetime64[us]")).read(slice(None))
    return ZONED_DATE if zoned == {True} else DATE, days
