from fastml.checks import Array

BLOCK: int

class Factors:
    def __init__(self, P: Array, user_biases: Array, Q: Array, item_biases: Array) -> None: ...
    def descend(
        self, users: Array, items: Array, ratings: Array, rate: float, kept: float
    ) -> float: ...

def estimate(
    P: Array,
    user_biases: Array,
    Q: Array,
    item_biases: Array,
    users: Array,
    items: Array,
    out: Array,
) -> None: ...
