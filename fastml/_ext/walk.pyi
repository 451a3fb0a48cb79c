from typing import Any

import numpy as np

from fastml.checks import Array

KINDS: tuple[np.dtype[Any], ...]
PANEL_WIDTH: int
SCORE_LANES: int
CLOCK: int
VISITS: int
UPDATES: int
LAST_ROW: int
CLEAN_SINCE: int
UPDATE_LIMIT: int
COUNTERS: int

class Rows:
    def __init__(
        self,
        matrix: Any,
        centres: Array | None = None,
        scales: Array | None = None,
        is_gathered: bool = False,
    ) -> None: ...
    def folded(self, groups: Array, constants: Array, width: int) -> Rows: ...

class Walks:
    def __init__(
        self,
        weights: Array,
        sums: Array | None,
        counters: Array,
        labels: Array,
        positives: Array,
        row_weights: Array | None,
        rate: float,
        has_intercept: bool,
        epoch: int,
    ) -> None: ...
    def leave_trail(self, trail: Array) -> None: ...
    def run(self, rows: Rows, picks: Array, origin: int, stop: int, walking: Array) -> bool: ...

def scores(
    rows: Rows, picks: Array, weights: Array, out: Array, needs_only_signs: bool
) -> bool: ...
def replay(
    rows: Rows,
    picks: Array,
    steps: Array,
    has_intercept: bool,
    weights: Array,
    columns: Array,
    out: Array,
) -> None: ...
def shuffle(rows: Array, seed: int) -> None: ...
def draw(rows: Array, seed: int, clock: int, out: Array) -> None: ...

class Race:
    @property
    def count(self) -> int: ...
    def __init__(
        self,
        candidates: Array,
        chosen: Array,
        totals: Array,
        units: Array,
        margins: Array,
        is_positive: Array,
        costs: Array | None,
        is_folded: bool,
    ) -> None: ...
    def unit_rows(self, rows: Rows, picks: Array, out: Array) -> None: ...
    def sparse_margins(self, rows: Rows, picks: Array) -> None: ...
    def tally(self, rows: Rows, picks: Array, limit: int) -> bool: ...
