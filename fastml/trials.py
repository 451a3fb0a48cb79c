"""Find out by trying whether a team of threads is quicker than its leader alone."""

import math
from collections.abc import Generator

from fastml.kernels.team import Team

_STINT = 100  # trials' worth of work for each one that is lost, so that they cost 1%
_FIRST_REST = 4  # in trials; it doubles each time, as a helper may just have been slow to wake


class Trials:
    """Times a team against its leader alone from time to time, and goes on with the quicker.

    Short tasks gain from threads only if the cores share a cache, which on a virtual machine
    can change by the minute. Either way gives the same bits.
    """

    def __init__(self, team: Team, rows: int) -> None:
        self._team, self._trial_rows = team, rows
        self._rows, self._seconds = 0, 0.0
        self._steps = self._plan()
        self.rows_left = math.ceil(rows * next(self._steps))

    def _plan(self) -> Generator[float, float, None]:
        """Yields how many trials' worth of rows to run next, and is sent their speed."""
        rest, to_beat = _FIRST_REST, (yield from self._timed())
        while True:
            self._switch()
            speed = yield from self._timed()
            if speed < to_beat:
                self._switch()
            stint = _STINT * min(max(abs(to_beat / speed - 1), 0.15), 1)
            if self._team.active == 1:
                stint, rest = min(stint, rest), min(2 * rest, _STINT)
            yield stint
            to_beat = yield 1

    def _switch(self) -> None:
        self._team.active = self._team.parts if self._team.active == 1 else 1

    def _timed(self) -> Generator[float, float, float]:
        yield 0.5  # helpers wake, and caches fill
        return (yield 1)

    def note(self, rows: int, seconds: float) -> None:
        self._rows, self._seconds = self._rows + rows, self._seconds + seconds
        self.rows_left -= rows
        if self.rows_left <= 0:
            self.rows_left = math.ceil(
                self._trial_rows * self._steps.send(self._rows / self._seconds)
            )
            self._rows, self._seconds = 0, 0.0
