"""Find out by trying whether a team of threads is quicker than its leader alone."""

import math
from collections.abc import Generator

from fastml.kernels.team import Team

# Lengths are counted in trials, of about a millisecond each.
_WAKING = 4  # a core that was idle takes this long to reach its speed
_STINT = 200  # for each trial's worth of time that the last comparison lost
_LEAST_STINT, _FIRST_REST = 30, 16  # rests double, as the first verdict may have been bad luck


class Trials:
    """Times a team against its leader alone from time to time, and goes on with the quicker.

    Short tasks gain from threads only if the cores share a cache, which on a virtual machine
    can change by the minute. Either way gives the same bits.
    """

    def __init__(self, team: Team, rows: int) -> None:
        self._team, self._trial_rows = team, rows
        self._rows, self._seconds = 0, 0.0
        self._lengths = self._plan()
        self.rows_left = math.ceil(rows * next(self._lengths))

    def note(self, rows: int, seconds: float) -> None:
        self._rows, self._seconds = self._rows + rows, self._seconds + seconds
        self.rows_left -= rows
        if self.rows_left <= 0:
            length = self._lengths.send(self._rows / self._seconds)
            self._rows, self._seconds, self.rows_left = 0, 0.0, math.ceil(self._trial_rows * length)

    def _plan(self) -> Generator[float, float, None]:
        """Yields how long to run next, and is sent the speed of that run."""
        rest = _FIRST_REST
        yield _WAKING
        while True:
            to_beat = yield 1
            self._switch()
            yield _WAKING if self._team.active > 1 else 0.25
            speed = yield 1
            if speed < to_beat:
                self._switch()
            stint = max(_STINT * min(abs(to_beat / speed - 1), 1), _LEAST_STINT)
            if self._team.active == 1:
                stint, rest = min(stint, rest), min(2 * rest, _STINT)
            yield stint

    def _switch(self) -> None:
        self._team.active = self._team.parts if self._team.active == 1 else 1
