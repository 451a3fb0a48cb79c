"""Return forecasts in the kind of container that the history came in."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastml.checks import Array
from fastml.forecasting.calendars import Calendar
from fastml.forecasting.columns import Column, Label
from fastml.forecasting.containers import INDEX, VALUES, Form
from fastml.forecasting.reading import History


def write_forecasts(history: History, parts: list[Array]) -> Any:
    """`parts` holds (series, horizon) forecasts, and perhaps their lower and upper bounds."""
    panel, form = history.panel, history.form
    if form.library == "numpy":
        return _array(form, [part.T for part in parts])
    horizon, table = parts[0].shape[1], _id_column(history, parts[0].shape[1])
    if form.roles.time is not None:
        positions = (panel.ends[:, None] + np.arange(horizon)).ravel()
        table[form.roles.time] = _time_column(form, panel.calendar, positions)
    return _container(form, table, [part.ravel() for part in parts])


def write_totals(history: History, parts: list[Array]) -> Any:
    """`parts` holds one total a series, and perhaps its bounds."""
    form = history.form
    if form.kind == "matrix":
        return np.stack(parts, axis=-1) if len(parts) > 1 else parts[0]
    if form.roles.series is None:
        numbers = tuple(float(part[0]) for part in parts)
        return numbers if len(parts) > 1 else numbers[0]
    return _container(form, _id_column(history, 1), parts)


def _array(form: Form, parts: list[Array]) -> Array:
    values = np.stack(parts, axis=-1) if len(parts) > 1 else np.ascontiguousarray(parts[0])
    return values if form.kind == "matrix" else values[:, 0]


def _column(form: Form, values: Any) -> Column:
    return nw.new_series("", values, backend=form.library)  # type: ignore[arg-type]


def _id_column(history: History, repeats: int) -> dict[Label, Any]:
    name, ids = history.form.roles.series, history.panel.ids
    if name is None:
        return {}
    column = _column(history.form, list(ids))[np.repeat(np.arange(len(ids)), repeats)]
    return {name: nw.maybe_reset_index(column).to_native()}


def _time_column(form: Form, calendar: Calendar, positions: Array) -> Any:
    distinct, places = np.unique(positions, return_inverse=True)
    column, style = _column(form, calendar.axis(distinct)[places]), form.time_style
    if style.startswith("period"):
        return column.to_native().dt.to_period(style.removeprefix("period[")[:-1])
    if style == "date" and form.library != "pandas":
        column = column.cast(nw.Date)
    elif style not in ("date", "steps"):
        column = column.cast(nw.Datetime(style))  # type: ignore[arg-type]
    if calendar.zone:
        column = column.dt.replace_time_zone("UTC" if calendar.is_utc else calendar.zone)
        column = column.dt.convert_time_zone(calendar.zone)
    return column.to_native()


def _container(form: Form, table: dict[Label, Any], parts: list[Array]) -> Any:
    is_series, value = form.kind == "series" and len(parts) == 1, form.roles.value
    names = ["forecast" if value in (VALUES, "") and not is_series else value, "lower", "upper"]
    if clash := [name for name in names[1 : len(parts)] if name in (*table, value)]:
        raise ValueError(f"The interval needs the column name {clash[0]!r}: rename that column.")
    table |= {
        name: _column(form, part).to_native() for name, part in zip(names, parts, strict=False)
    }
    if form.library != "pandas":
        frame = nw.from_dict(table, backend=form.library)  # type: ignore[arg-type]
        return (frame.get_column(str(value)) if is_series else frame).to_native()
    native = nw.Implementation.PANDAS.to_native_namespace().DataFrame(table)
    if levels := [level for level in form.index if level in table]:
        native = native.set_index(levels)
        native.index.names = [None if level == INDEX else level for level in levels]
    return native[value].rename(None if value == VALUES else value) if is_series else native
