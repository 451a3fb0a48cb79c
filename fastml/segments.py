"""Sequences that lie end to end in the rows of one table."""

from typing import Any

import numpy as np

from fastml import checks
from fastml.checks import Array


def segment_edges(lengths: Any, rows: int) -> Array:
    """Where each sequence that is not empty starts, and where the last one ends. None is one."""
    if lengths is None:
        return np.array([0, rows])
    counts = checks.numeric("lengths", lengths)
    if counts.ndim != 1 or not np.all((counts >= 0) & (counts == np.floor(counts))):
        raise ValueError("lengths must list the rows of each sequence, as whole numbers from 0.")
    if (total := counts.sum(dtype=np.float64)) != rows:
        raise ValueError(f"lengths add up to {total:,.0f}, but X has {rows:,} rows.")
    return np.concatenate([[0], counts[counts > 0].astype(np.int64).cumsum()])
