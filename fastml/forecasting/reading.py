"""From a user's container to a `Panel`."""

from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastml import checks
from fastml.checks import Array
from fastml.forecasting import calendars, columns, containers, known
from fastml.forecasting.calendars import Calendar
from fastml.forecasting.columns import Label, Times
from fastml.forecasting.containers import INDEX, Form, Frame, Roles
from fastml.forecasting.known import Categories
from fastml.forecasting.panel import Panel, lay_out

_LARGEST = 1e150  # sums of squares must not overflow


@dataclass(frozen=True, eq=False)
class History:
    panel: Panel
    form: Form
    categories: Categories = ()


def read(name: str, data: Any, roles: Roles, like: History | None = None) -> History:
    """With `like`, times and categories must agree with that earlier history."""
    frame = containers.as_frame(name, data)
    if frame is None:
        return _read_array(name, data, roles)
    roles = frame.resolved(roles)
    rows = _drop_blank_rows(frame, (roles.time, roles.value, roles.series))
    times = _times(frame, roles.time, rows)
    calendar, positions = _place(frame.title(roles.time), times, like)
    series, ids = _ids(frame, roles.series, rows)
    values = columns.read_numbers(frame.title(roles.value), frame[roles.value])
    table, categories = known.read(frame, roles.known, like.categories if like else None)
    table = np.column_stack([_bounded(name, values), table])
    index = tuple(level for level in frame.index if level in (roles.time, roles.series))
    form = Form(frame.kind, roles, frame.library, index, times.style)
    return History(lay_out(calendar, ids, series, positions, table), form, categories)


def read_future(data: Any, history: History, horizon: int) -> Array:
    """(series, horizon, known columns). Without a series column, all series share the rows."""
    panel, roles = history.panel, history.form.roles
    if not roles.known:
        if data is not None:
            raise ValueError("future was passed, but the Forecaster has no known columns.")
        return np.empty((len(panel.ids), horizon, 0))
    if (frame := containers.as_frame("future", data)) is None:
        raise ValueError(
            f"Pass future=, a frame with {', '.join(map(repr, roles.known))} for each time from "
            f"{panel.calendar.label(panel.ends.min())} to "
            f"{panel.calendar.label(panel.ends.max() + horizon - 1)}."
        )
    future = _future_panel(frame, history)
    places = {label: place for place, label in enumerate(future.ids)}
    series = np.array([places.get(label, places.get(None, -1)) for label in panel.ids])
    table = future.around(future.known, series, panel.ends, np.arange(horizon))
    table[series < 0] = np.nan
    if np.isnan(table).any():
        lacking, step, column = np.argwhere(np.isnan(table))[0]
        raise ValueError(
            f"future lacks {roles.known[column]!r} of {panel.name(lacking)} for "
            f"{panel.calendar.label(panel.ends[lacking] + step)}."
        )
    return table


def read_position(name: str, moment: Any, calendar: Calendar) -> int:
    """The first position at or after one time, which is on the series' own clock."""
    if not calendar.is_dated:
        time = checks.integer(name, moment, -(2**62))
    elif (parsed := columns.parse_time(moment)) is None:
        raise ValueError(f"{name} must be a share in (0, 1) or an ISO date; got {moment!r}.")
    else:
        time = columns.on_clock(parsed, calendar)
    near = calendar.positions(np.array([time])) + np.arange(-1, 2)
    return int(near[(calendar.times(near) >= time).argmax()])


def _future_panel(frame: Frame, history: History) -> Panel:
    roles = history.form.roles
    name = roles.series if roles.series in frame.columns else None
    rows = _drop_blank_rows(frame, (roles.time, *roles.known))
    times = _times(frame, roles.time, rows)
    calendar, positions = _place(frame.title(roles.time), times, history)
    series, ids = _ids(frame, name, rows)
    table, _ = known.read(frame, roles.known, history.categories)
    return lay_out(calendar, ids, series, positions, np.column_stack([np.zeros(len(rows)), table]))


def _read_array(name: str, data: Any, roles: Roles) -> History:
    if roles.known:
        raise ValueError(f"{name} must be a frame, to hold the known column {roles.known[0]!r}.")
    column = nw.from_native(data, series_only=True, pass_through=True)
    if isinstance(column, nw.Series):
        values = columns.read_numbers(name, column)
        form = Form("series", Roles(value=column.name), str(column.implementation))
    else:
        values = checks.finite(name, np.atleast_1d(checks.numeric(name, data)), allow_nan=True)
        form = Form("array" if values.ndim == 1 else "matrix")
    if values.ndim > 2 or not values.size or not np.ndim(data):
        raise ValueError(
            f"{name} must be a Series, a frame, or an array of shape (steps,) or (steps, series); "
            f"got shape {np.shape(data)}."
        )
    ids = tuple(range(values.shape[1])) if values.size > len(values) else (None,)
    starts, lengths = np.zeros(len(ids), np.int64), np.full(len(ids), len(values))
    flat = _bounded(name, values.T.astype(np.float64, order="C").ravel())
    return History(
        Panel(Calendar("steps"), ids, starts, lengths, flat, np.empty((len(flat), 0))), form
    )


def _bounded(name: str, values: Array) -> Array:
    if (np.abs(values) > _LARGEST).any():
        raise ValueError(f"{name} holds a value beyond {_LARGEST:g}: rescale it.")
    return values


def _drop_blank_rows(frame: Frame, names: tuple[Label, ...]) -> Array:
    """The numbers of the rows that stay. Spreadsheets leave blank ones behind."""
    nulls = [frame[name].is_null().to_numpy() for name in names if name is not None]
    rows = np.flatnonzero(~np.logical_and.reduce(nulls))
    if not len(rows):
        raise ValueError(f"{frame.name} has no rows.")
    if len(rows) < len(nulls[0]):
        frame.columns = {name: column[rows] for name, column in frame.columns.items()}
    return rows


def _times(frame: Frame, name: Label, rows: Array) -> Times:
    times = columns.read_times(frame.title(name), frame[name], rows)
    if name == INDEX and times.style == "steps" and (np.diff(times.wall) <= 0).any():
        raise ValueError(
            f"The index of {frame.name} holds numbers out of order, which may be times or old row "
            "numbers. Index it by date; or call sort_index() or reset_index(drop=True)."
        )
    return times


def _place(title: str, times: Times, like: History | None) -> tuple[Calendar, Array]:
    """The calendar, and each row's position on it."""
    is_dated = times.style != "steps"
    calendar = like.panel.calendar if like and like.panel.calendar.is_dated == is_dated else None
    if calendar and calendar.zone != times.zone and not (calendar.is_utc and times.zone):
        raise ValueError(
            f"{title} has the time zone {times.zone}, but the fit had {calendar.zone}. Convert it."
        )
    is_utc = calendar.is_utc if calendar else bool(times.zone) and not columns.is_daily(times.wall)
    moments = times.utc if is_utc and times.utc is not None else times.wall
    distinct = np.unique(moments)
    if calendar is None:
        calendar = replace(calendars.infer(distinct, is_dated), zone=times.zone, is_utc=is_utc)
    if not (holds := calendar.holds(distinct)).all():
        raise ValueError(
            f"{title} is not regular: the series has one value every {calendar.frequency}, but "
            f"{calendar.time_label(int(distinct[holds.argmin()]))} falls between two. "
            "Correct it, or gather the rows into even periods with pandas' resample."
        )
    return calendar, calendar.positions(moments)


def _ids(frame: Frame, name: Label, rows: Array) -> tuple[Array, tuple[Label, ...]]:
    if name is None:
        return np.zeros(len(rows), np.int64), (None,)
    series, ids = columns.read_labels(frame[name])
    if series.min() < 0:
        raise ValueError(
            f"{frame.title(name)} lacks the series id in {(series < 0).sum():,} rows, from row "
            f"{rows[series.argmin()]}. pandas.read_csv takes ids such as Namibia's 'NA' for "
            "missing: pass it keep_default_na=False, na_values=['']. Otherwise fill or drop them."
        )
    return series, ids
