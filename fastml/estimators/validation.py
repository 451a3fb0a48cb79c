"""Hold some rows out of training."""

from dataclasses import replace

import numpy as np

from fastml.checks import Array
from fastml.sweep import Dataset


def split(
    data: Dataset, fraction: float, seed: int, strata: Array | None
) -> tuple[Dataset, Dataset]:
    """Training and validation rows. Every stratum keeps at least one row for training."""
    weights = data.targets.weights
    rows = np.arange(data.rows) if weights is None else np.flatnonzero(weights)
    rows = np.random.default_rng(seed).permutation(rows)
    is_spare = np.arange(len(rows)) > 0
    if strata is not None:
        rows = rows[np.argsort(strata[rows], kind="stable")]
        is_spare[1:] = strata[rows[1:]] == strata[rows[:-1]]
    spare = rows[is_spare]
    if not len(spare):
        raise ValueError(
            f"early_stopping cannot spare any of {len(rows)} sample(s) for validation. "
            "Pass X_val and y_val, or set early_stopping=False."
        )
    count = min(len(spare), max(1, round(fraction * len(rows))))
    held = np.sort(spare[np.arange(count) * len(spare) // count])  # evenly, so stratified
    kept = np.delete(np.arange(data.rows), held)
    return replace(data, subset=kept), replace(data, subset=held)
