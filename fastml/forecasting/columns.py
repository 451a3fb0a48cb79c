"""Read one column of a frame: as times, as numbers or as labels."""

import contextlib
import datetime
import re
import zoneinfo
from dataclasses import dataclass
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from fastml import checks
from fastml.checks import Array
from fastml.forecasting.calendars import DAY, Calendar
from fastml.preprocessing.misreads import numeric_remedy

Column: TypeAlias = "nw.Series[Any]"
Label: TypeAlias = str | int | float | None

_MONTH = re.compile(r"\d{4}-\d\d")
_PACKED_DATES = {"%Y%m%d": (19000101, 22000101), "%Y%m": (190001, 220001)}


@dataclass(frozen=True)
class Times:
    """int64 microseconds, or step numbers."""

    wall: Array
    style: str  # "steps", "date", a unit of datetimes such as "us", or "period" and its frequency
    zone: str | None = None
    utc: Array | None = None  # with a zone


def factorize(column: Column) -> tuple[Array, list[Any]]:
    """Each row's place among the distinct values, or -1 if it is missing; and those values."""
    if column.implementation.is_pandas():
        codes, distinct = column.to_native().factorize()
        return codes, distinct.tolist()
    if column.dtype in (nw.Categorical, nw.Enum):
        column = column.cast(nw.String)
    distinct = column.drop_nulls().unique(maintain_order=True).to_list()
    places = column.replace_strict(distinct, range(len(distinct)), return_dtype=nw.Int64)
    return places.fill_null(-1).to_numpy(), distinct


def read_labels(column: Column) -> tuple[Array, tuple[Label, ...]]:
    """Codes into the sorted labels; -1 where a label is missing or blank."""
    codes, distinct = factorize(column)
    found = [value if isinstance(value, int | float) else str(value).strip() for value in distinct]
    present = {label for label in found if label != "" and label == label}
    labels = sorted(present, key=lambda label: (isinstance(label, str), label))
    places = {label: place for place, label in enumerate(labels)}
    return np.array([*(places.get(label, -1) for label in found), -1])[codes], tuple(labels)


def holds_numbers(column: Column) -> bool:
    return column.dtype.is_numeric() or column.dtype == nw.Boolean


def read_numbers(title: str, column: Column) -> Array:
    """float64, with NaN where a value is missing."""
    if holds_numbers(column):
        return checks.finite(title, column.cast(nw.Float64).to_numpy(), allow_nan=True)
    if column.dtype.is_temporal():
        raise ValueError(f"{title} must hold numbers, but it holds {column.dtype}.")
    codes, distinct = factorize(column)
    if texts := {value: 1 for value in distinct if isinstance(value, str)}:
        raise ValueError(f"{title} must hold numbers, but it is text; {numeric_remedy(texts)}")
    numbers = checks.numeric(title, np.array([*distinct, np.nan], object))
    return checks.finite(title, numbers[codes], allow_nan=True)


def holds_dates(column: Column) -> bool:
    """By its type or, for text, by its first value."""
    if column.dtype in (nw.Datetime, nw.Date) or _is_period(column):
        return True
    first = [] if holds_numbers(column) else column.drop_nulls().head(1).to_list()
    return bool(first) and parse_time(first[0]) is not None


def read_times(title: str, column: Column, rows: Array) -> Times:
    """`rows` are the rows' numbers in the user's table."""
    if (missing := column.is_null().to_numpy()).any():
        raise ValueError(
            f"{title} is missing at row {rows[missing.argmax()]}: every row needs one."
        )
    if _is_period(column):
        periods = column.to_native()
        return Times(_microseconds(periods.dt.start_time), str(periods.dtype))
    if isinstance(dtype := column.dtype, nw.Datetime):
        wall = _microseconds(column.dt.replace_time_zone(None))
        if dtype.time_zone is None:
            return Times(wall, dtype.time_unit)
        utc = _microseconds(column.dt.convert_time_zone("UTC").dt.replace_time_zone(None))
        return Times(wall, dtype.time_unit, dtype.time_zone, utc)
    if dtype == nw.Date:
        return Times(_microseconds(column), "date")
    if dtype.is_numeric():
        return Times(_steps(title, column.to_numpy()), "steps")
    return _parsed(title, column, rows)


def is_daily(wall: Array) -> bool:
    """Whether all times share one time of day, so that the wall clock is what counts."""
    return not np.ptp(wall % DAY)


def _is_period(column: Column) -> bool:
    return column.implementation.is_pandas() and str(column.to_native().dtype).startswith("period")


def _microseconds(column: Any) -> Array:
    return np.asarray(column.to_numpy()).astype("M8[us]").view(np.int64)


def _steps(title: str, values: Array) -> Array:
    if not (is_whole := (np.abs(values) < 2**62) & (values == np.round(values))).all():
        raise ValueError(
            f"{title} must hold dates or whole step numbers, but it holds "
            f"{values[is_whole.argmin()]}. Convert it with pandas.to_datetime."
        )
    steps = values.astype(np.int64)
    for pattern, (low, high) in _PACKED_DATES.items():
        if low <= steps.min() and steps.max() < high and _are_dates(np.unique(steps), pattern):
            raise ValueError(
                f"{title} holds numbers that look like dates, such as {steps[0]}. "
                f"Convert it with pandas.to_datetime(column, format={pattern!r})."
            )
    return steps


def _are_dates(numbers: Array, pattern: str) -> bool:
    with contextlib.suppress(ValueError):
        return all(datetime.datetime.strptime(str(number), pattern) for number in numbers)
    return False


def parse_time(value: object) -> datetime.datetime | None:
    """ISO text, a date or a datetime."""
    text = str(value).strip()
    with contextlib.suppress(ValueError):
        return datetime.datetime.fromisoformat(text + "-01" if _MONTH.fullmatch(text) else text)
    return None


def _parsed(title: str, column: Column, rows: Array) -> Times:
    codes, distinct = factorize(column)
    moments = [moment for moment in map(parse_time, distinct) if moment]
    if len(moments) < len(distinct):
        place = next(place for place, value in enumerate(distinct) if not parse_time(value))
        raise ValueError(
            f"{title} holds {distinct[place]!r} at row {rows[(codes == place).argmax()]}, which is "
            "not an ISO date such as 2024-01-31. Drop the row if it is no observation. Otherwise, "
            "so that day and month are never guessed, convert the column with "
            "pandas.to_datetime(column, format=...)."
        )
    wall = np.array([moment.replace(tzinfo=None) for moment in moments], "M8[us]").view(np.int64)
    offsets = np.array([moment.utcoffset() for moment in moments], "m8[us]")
    if is_daily(wall) or np.isnat(offsets).all():
        return Times(wall[codes], "us" if (wall % DAY).any() else "date")
    if np.isnat(offsets).any():
        raise ValueError(
            f"{title} mixes times with and without a UTC offset, such as "
            f"{distinct[np.isnat(offsets).argmax()]!r}. Convert it with pandas.to_datetime."
        )
    utc = (wall - offsets.view(np.int64))[codes]
    return Times(utc, "us", "UTC", utc)


def on_clock(moment: datetime.datetime, calendar: Calendar) -> int:
    """As a calendar's time. A moment without a zone is taken to be in the calendar's."""
    if calendar.zone and (calendar.is_utc or moment.tzinfo):
        zone = _zone(calendar.zone)
        moment = moment if moment.tzinfo else moment.replace(tzinfo=zone)
        moment = moment.astimezone(datetime.UTC if calendar.is_utc else zone)
    return int(np.datetime64(moment.replace(tzinfo=None), "us").astype(np.int64))


def _zone(name: str) -> datetime.tzinfo | None:
    """From a name such as "Europe/Paris" or "UTC+02:00"."""
    fixed = parse_time("2000-01-01T00:00" + name.removeprefix("UTC"))
    return (fixed and fixed.tzinfo) or zoneinfo.ZoneInfo(name)
