"""Find the time, value, series and known columns in whatever the user passed."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw

from fastml.forecasting import columns
from fastml.forecasting.columns import Column, Label

INDEX = "<index>"  # stands for the name of an index that has none
VALUES = "<values>"  # and for that of a Series

_REMEDIES = {
    "time": "Convert one with pandas.to_datetime, or name a column of step numbers with time=.",
    "value": "If a file's columns ran together, read it with sep=.",
}


@dataclass(frozen=True)
class Roles:
    """The names of the columns. A time or a value that is None is yet to be found."""

    time: Label = None
    value: Label = None
    series: Label = None
    known: tuple[Label, ...] = ()


@dataclass(frozen=True)
class Form:
    """What is needed to answer in the same kind of container."""

    kind: str  # "array", "matrix", "series" or "frame"
    roles: Roles = Roles()
    library: str = "numpy"
    index: tuple[Label, ...] = ()  # the columns that were levels of a pandas index
    time_style: str = "steps"  # as `Times.style`


class Frame:
    """A frame or a pandas Series as named columns, the levels of its index among them."""

    def __init__(self, name: str, data: Any) -> None:
        self.name, self.library = name, str(data.implementation)
        self.kind = "series" if isinstance(data, nw.Series) else "frame"
        self.columns: dict[Label, Column] = {}
        index = nw.maybe_get_index(data)
        if index is not None:
            data = nw.from_native(data.to_native().reset_index(drop=True), allow_series=True)
            for place, level in enumerate(index.names):
                values = index.get_level_values(place).to_series().reset_index(drop=True)
                key = INDEX if level is None else level
                self.columns[key] = nw.from_native(values, series_only=True)
        if self.kind == "series":
            own = {VALUES if data.name is None else data.name: data}
        else:
            own = {column: data.get_column(column) for column in data.columns}
        self.index = tuple(level for level in self.columns if level not in own)
        self.columns |= own
        self.own = list(own)

    def __getitem__(self, name: Label) -> Column:
        if name not in self.columns:
            spelt = {str(column).strip().lower(): column for column in self.columns}
            near = difflib.get_close_matches(str(name).lower(), spelt, n=1)
            hint = f"Did you mean {spelt[near[0]]!r}?" if near else f"It has {self._listed()}."
            raise ValueError(f"{self.name} has no column {name!r}. {hint}")
        return self.columns[name]

    def title(self, name: Label) -> str:
        if name in (INDEX, VALUES):
            return f"The index of {self.name}" if name == INDEX else self.name
        return f"Column {name!r} of {self.name}"

    def resolved(self, roles: Roles) -> Roles:
        """Fill in the time and the value where only one column can be meant."""
        if not self.own or not len(self.columns[self.own[0]]):
            raise ValueError(f"{self.name} has no rows.")
        if self.kind == "series":
            lone = len(self.index) == 1
            roles = replace(roles, value=self.own[0])
            roles = replace(roles, time=self.index[0], series=None) if lone else roles
        if roles.time is None:
            roles = replace(roles, time=self._only("time", columns.holds_dates, roles))
        if roles.value is None:
            roles = replace(roles, value=self._only("value", columns.holds_numbers, roles))
        named = [roles.time, roles.value, *roles.known, roles.series]
        if twice := [name for name in named if named.count(name) > 1]:
            raise ValueError(
                f"Column {twice[0]!r} is named twice among time, value, series, known."
            )
        return roles

    def _only(self, role: str, suits: Callable[[Column], bool], roles: Roles) -> Label:
        taken = (roles.time, roles.value, roles.series, *roles.known)
        free = [name for name in self.own if name not in taken]
        levels = [name for name in self.index if name not in taken] if role == "time" else []
        free = [name for name in free if not self.columns[name].is_null().all()] or free
        found = [name for name in levels + free if suits(self.columns[name])]
        if not found:  # let the reader of the likely column say what is wrong with it
            found = [name for name in free if role == "value" or self._is_text(name)]
        if not found:
            raise ValueError(
                f"{self.name} has no column of {'dates' if role == 'time' else 'values'}: it has "
                f"{self._listed()}. {_REMEDIES[role]}"
            )
        if len(found) > 1:
            raise ValueError(
                f"Name the {role} column of {self.name}, as in Forecaster({role}=...). "
                f"It has {self._listed()}."
            )
        return found[0]

    def _is_text(self, name: Label) -> bool:
        return not columns.holds_numbers(self.columns[name])

    def _listed(self) -> str:
        names = [repr(name) for name in self.columns if name != INDEX]
        return ", ".join(names[:12]) + ", ..." * (len(names) > 12) or "no columns"


def as_frame(name: str, data: Any) -> Frame | None:
    """None for a container without labels: an array, a list or a Polars Series."""
    data = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(data, nw.LazyFrame):
        data = data.collect()
    if isinstance(data, nw.DataFrame) or (
        isinstance(data, nw.Series) and data.implementation.is_pandas()
    ):
        return Frame(name, data)
    return None
