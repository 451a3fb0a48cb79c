from typing import Any

import numpy as np

from fastml.checks import Array

KINDS: tuple[np.dtype[Any], ...]
PANEL_WIDTH: int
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
    def leave_trail(self, trail: Array, trail_rows: Array, columns: Array) -> None: ...
    def run(self, rows: Rows, picks: Array, origin: int, stop: int, walking: Array) -> bool: ...

def scores(rows: Rows, picks: Array, weights: Array, out: Array, needs_only_signs: bool) -> bool: ...
def shuffle(rows: Array, seed: int) -> None: ...
def draw(rows: Array, seed: int, clock: int, out: Array) -> None: ...
def unit_columns(candidates: Array, chosen: Array, out: Array) -> None: ...
def unit_rows(rows: Rows, picks: Array, is_positive: Array, out: Array) -> None: ...
def sparse_margins(
    rows: Rows, picks: Array, is_positive: Array, units: Array, out: Array
) -> None: ...
def tally(
    rows: Rows,
    picks: Array,
    is_positive: Array,
    costs: Array | None,
    candidates: Array,
    chosen: Array,
    margins: Array,
    bound: float,
    totals: Array,
) -> bool: ...
