from fastml.checks import Array

BLOCK: int
EXTRA_ROWS: int

class Sequences:
    def __init__(
        self, values: Array, columns: Array | None, starts: Array, edges: Array
    ) -> None: ...
    def decode(self, weights: Array, tags: int, first: int, stop: int, out: Array) -> bool: ...
    def learn(
        self, weights: Array, lags: Array, tags: int, labels: Array, order: Array, visits: int
    ) -> int: ...
