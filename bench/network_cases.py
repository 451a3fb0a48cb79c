"""The training jobs that the network benchmarks time."""

import functools
import itertools
from typing import NamedTuple

import numpy as np

EPOCHS, RATE = 10, 1e-3


class Case(NamedTuple):
    sizes: tuple[int, ...]
    batch: int
    rows: int
    activation: str = "relu"
    classifies: bool = False
    dtype: str = "float32"

    def __str__(self):
        return f"{'-'.join(map(str, self.sizes))}, batch {self.batch:,}, {self.rows:,} rows"

    @property
    def updates(self):
        return EPOCHS * -(-self.rows // self.batch)

    @property
    def multiply_adds(self):
        """Of a whole fit: three products a layer, but no gradient by the inputs."""
        first, *others = (m * n for m, n in itertools.pairwise(self.sizes))
        return EPOCHS * self.rows * (2 * first + 3 * sum(others))


class Outcome(NamedTuple):
    updates: int
    loss: float  # over all rows, after the last update


SIX_SHAPES = [
    Case((7, 16, 1), 32, 20_000),
    Case((8, 64, 64, 1), 64, 20_000),
    Case((20, 100, 1), 200, 20_000),
    Case((56, 100, 100, 100, 1), 64, 20_000),
    Case((784, 128, 10), 128, 12_800),
    Case((256, 512, 512, 10), 256, 12_800),
]

VARIANTS = {
    "sigmoid": lambda case: case._replace(activation="sigmoid"),
    "tanh": lambda case: case._replace(activation="tanh"),
    "SiLU": lambda case: case._replace(activation="silu"),
    "cross-entropy": lambda case: case._replace(classifies=True),
    "float64": lambda case: case._replace(dtype="float64"),
    "batch 1": lambda case: case._replace(batch=1, rows=4 * case.rows // case.batch),
    "full batch": lambda case: case._replace(batch=case.rows),
}


def drawn_cases(count, seed):
    """Log-uniform sizes. Jobs of more than a few seconds are drawn again."""
    rng = np.random.default_rng(seed)

    def draw(low, high):
        return round(np.exp(rng.uniform(np.log(low), np.log(high))))

    cases = []
    while len(cases) < count:
        widths = [draw(1, 1024) for _ in range(rng.integers(1, 7))]
        rows = draw(100, 1_000_000)
        case = Case((*widths, draw(1, 30)), min(draw(1, 4096), rows), rows)
        per_row = case.multiply_adds / case.rows / EPOCHS
        if case.multiply_adds + case.updates * (10 * per_row + 2e5) < 4e10:
            cases.append(case)
    return cases


@functools.lru_cache(maxsize=1)
def data(case):
    """Normal inputs, and a noisy function of eight of them: numbers, or class numbers."""
    rng, outputs = np.random.default_rng(0), case.sizes[-1]
    X = rng.standard_normal((case.rows, case.sizes[0]), case.dtype)
    y = np.tanh(X[:, :8] @ rng.normal(size=(X[:, :8].shape[1], outputs)))
    y = (y + rng.normal(size=y.shape)).astype(case.dtype)
    if case.classifies:
        return X, y.argmax(axis=1) if outputs > 1 else (y[:, 0] > 0).astype(int)
    return X, y


def mean_loss(case, scores):
    """The one measure of every contestant's (rows, outputs) scores."""
    scores, y = np.asarray(scores, float).reshape(case.rows, -1), data(case)[1]
    if not case.classifies:
        return float(np.mean((scores - y) ** 2))
    scores = scores if scores.shape[1] > 1 else np.hstack([0 * scores, scores])
    return float(np.mean(np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(y)), y]))
