"""What all grids share: their axes, their memory, and working through them in pieces."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fastml import checks, threads
from fastml.checks import Array

Advance = Callable[[float], object]  # is told how many more cells are done


def check_axis(name: str, values: Any) -> Array:
    """A copy in float64. A single number is an axis of one point."""
    axis = np.atleast_1d(checks.numeric(name, values))
    if axis.ndim != 1 or not axis.size:
        raise ValueError(
            f"{name} must be a number or a non-empty 1-D array; got shape {axis.shape}."
        )
    return checks.finite(name, axis.astype(np.float64))


def check_size(shape: Sequence[int]) -> None:
    """A grid needs a number and a flag a cell, and some working arrays as long as an axis."""
    cells = " × ".join(f"{length:,}" for length in shape)
    checks.memory(9 * math.prod(shape) + 128 * sum(shape), f"A grid of {cells} cells")


def axis_through(centre: float, reach: float, points: int, covers: Array | None = None) -> Array:
    """Even steps, one of them on `centre`, that go `reach` each way and past all of `covers`."""
    low, high = -reach, reach
    if covers is not None:
        margin = 0.15 * np.ptp(np.append(covers, centre))
        low = min(low, covers.min() - centre - margin)
        high = max(high, covers.max() - centre + margin)
    if points < 3:
        return centre + np.arange(points) * high
    below = min(max(round((points - 1) * (low / (low - high))), 1), points - 2)
    step = max(-low / below, high / (points - 1 - below), 2 * np.spacing(abs(centre)))
    return centre + np.arange(-below, points - below) * step


@contextlib.contextmanager
def progress(cells: int, verbose: Any) -> Iterator[Advance]:
    """Under `verbose`, a bar on stderr that any thread may advance."""
    if not verbose:
        yield lambda _: None
        return
    from tqdm.auto import tqdm

    lock = threading.Lock()
    with tqdm(total=cells, unit=" cells", unit_scale=True) as bar:

        def advance(done: float) -> None:
            with lock:
                bar.update(min(done, cells - bar.n))

        yield advance


def in_pieces(run: Callable[[int, int], object], count: int, work: float, n_jobs: Any) -> None:
    """Call `run(first, last)` for all of `count` items that cost `work` each.

    The pieces are short enough for Ctrl-C to be heard, and for threads to end together.
    """
    workers = threads.thread_count(n_jobs, work * count, count)
    size = max(1, int(threads.WORK_PER_CALL / work))
    if workers > 1:
        size = min(size, -(-count // (4 * workers)))
    threads.for_each(lambda at: run(at, min(at + size, count)), range(0, count, size), workers)


def mark_overflow(values: Array) -> Array:
    """From finite input only overflow makes NaN, and such a loss is beyond all others."""
    return np.fmin(values, np.inf, out=values)
