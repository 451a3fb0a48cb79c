"""Regular frequencies: from times to whole-numbered positions, and back.

A time is an int64: microseconds since 1970, or the user's own step number.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fastml.checks import Array

SECOND = 1_000_000
HOUR, DAY = 3600 * SECOND, 86_400 * SECOND
_UNITS = {"week": 7 * DAY, "day": DAY, "hour": HOUR, "minute": 60 * SECOND, "second": SECOND}
_UNITS |= {"millisecond": 1000, "microsecond": 1}
_WORKING_WEEK = "1111100"


@dataclass(frozen=True)
class Calendar:
    """Position p is tick `origin + p·step`. A tick is what `kind` counts."""

    kind: str  # "steps", "clock" (microseconds), "weekdays" or "months"
    step: int = 1
    origin: int = 0
    time_of_day: int = 0
    weekmask: str = "1111111"  # the days that count, from Monday
    day: int = 1  # of the month; a shorter month takes its last
    roll: str = "forward"  # where a month's day goes if it does not count
    zone: str | None = None
    is_utc: bool = False  # times are instants, not the zone's wall clock

    @property
    def is_dated(self) -> bool:
        return self.kind != "steps"

    def ticks(self, times: Array) -> Array:
        if self.kind == "months":
            return times.view("M8[us]").astype("M8[M]").view(np.int64)
        if self.kind == "weekdays":
            return np.busday_count(self._first_day(), (times // DAY).view("M8[D]"), self.weekmask)
        return times

    def positions(self, times: Array) -> Array:
        """Meaningful only for times that `holds`."""
        return (self.ticks(times) - self.origin) // self.step

    def times(self, positions: Array) -> Array:
        ticks = self.origin + np.asarray(positions, np.int64) * self.step
        if self.kind == "months":
            first, following = (
                np.asarray(t).view("M8[M]").astype("M8[D]") for t in (ticks, ticks + 1)
            )
            days = np.minimum(first + (self.day - 1), following - 1)
            days = np.busday_offset(days, 0, self.roll, self.weekmask)  # type: ignore[call-overload]
        elif self.kind == "weekdays":
            days = np.busday_offset(self._first_day(), ticks, weekmask=self.weekmask)
        else:
            return ticks
        return days.astype(np.int64) * DAY + self.time_of_day

    def holds(self, times: Array) -> Array:
        return self.times(self.positions(times)) == times

    def _first_day(self) -> np.datetime64:
        # Before any date, since NumPy counts backwards with the other end included.
        return np.busday_offset("0001-01-01", 0, "forward", self.weekmask)

    def axis(self, positions: Array) -> Array:
        """As datetime64 without a zone, or as step numbers."""
        times = self.times(positions)
        return times.view("M8[us]") if self.is_dated else times

    def label(self, position: int) -> str:
        return self.time_label(int(self.times(np.array([position]))[0]))

    def time_label(self, time: int) -> str:
        if not self.is_dated:
            return f"step {time}"
        text = str(np.datetime_as_string(np.datetime64(time, "us"), "auto")).replace("T", " ")
        return text + " UTC" * self.is_utc

    @property
    def frequency(self) -> str:
        """In words, such as "day" or "15 minutes"."""
        count, unit = (
            self.step,
            {"steps": "step", "weekdays": "working day"}.get(self.kind, "month"),
        )
        if self.kind == "clock":
            unit = next(name for name, size in _UNITS.items() if count % size == 0)
            count //= _UNITS[unit]
        elif self.kind == "months" and count in (3, 12):
            count, unit = 1, "quarter" if count == 3 else "year"
        return unit if count == 1 else f"{count} {unit}s"

    @property
    def season(self) -> int:
        """The steps in the next larger cycle. Undated values are taken for days."""
        if self.kind == "clock":
            cycles = (60 * SECOND, DAY, 7 * DAY, 364 * DAY)
            cycle = next((cycle for cycle in cycles if cycle > self.step), 0)
        else:
            cycle = {"months": 12, "weekdays": self.weekmask.count("1")}.get(
                self.kind, 7 * self.step
            )
        return cycle // self.step if cycle and cycle % self.step == 0 else 1


def infer(times: Array, is_dated: bool) -> Calendar:
    """The calendar that holds most of these sorted, distinct times."""
    if not is_dated:
        return _spaced(Calendar("steps"), times)
    return max(_candidates(times), key=lambda calendar: int(calendar.holds(times).sum()))


def _candidates(times: Array) -> Iterator[Calendar]:
    """The first of equals wins."""
    gaps, time_of_day = np.diff(times), _commonest(times % DAY)
    if len(gaps) and np.median(gaps) >= 26 * DAY:
        days = (times // DAY).view("M8[D]")
        day = _commonest((days - days.astype("M8[M]")).astype(np.int64)) + 1
        for rule in (
            Calendar("months", day=31),
            Calendar("months", day=day),
            Calendar("months", day=1, weekmask=_WORKING_WEEK),
            Calendar("months", day=31, weekmask=_WORKING_WEEK, roll="backward"),
        ):
            yield _spaced(replace(rule, time_of_day=time_of_day), times)
    clock = _spaced(Calendar("clock", DAY), times)
    if len(np.unique(gaps)) > 1 and DAY <= clock.step < 7 * DAY:
        yield from _open_days(times, time_of_day)
    yield clock


def _open_days(times: Array, time_of_day: int) -> Iterator[Calendar]:
    """A week without some of its days, if they are absent too regularly to be gaps."""
    is_open = np.bincount((times // DAY + 3) % 7, minlength=7) > 0  # 1970 began on a Thursday
    weekmask = "".join("01"[day] for day in is_open.tolist())
    if is_open.all() or (times[-1] - times[0] < 21 * DAY and weekmask != _WORKING_WEEK):
        return
    calendar = Calendar("weekdays", time_of_day=time_of_day, weekmask=weekmask)
    if np.median(np.diff(calendar.ticks(times))) == 1:
        yield calendar


def _spaced(calendar: Calendar, times: Array) -> Calendar:
    """The step is the shortest common gap, so that one stray time does not set it."""
    ticks = np.unique(calendar.ticks(times))
    gaps, counts = np.unique(np.diff(ticks), return_counts=True)
    step = int(gaps[(10 * counts >= counts.sum()).argmax()]) if len(gaps) else calendar.step
    return replace(calendar, step=step, origin=_commonest(ticks % step))


def _commonest(values: Array) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])
