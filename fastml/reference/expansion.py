"""From a table's columns to a network's inputs: scaled and softened values, ramps and flags."""

import numpy as np

from fastml.reference.arrays import Array


def scale(X: Array, centres: Array, factors: Array) -> Array:
    """(rows, columns). A missing value stays NaN."""
    return (X - centres) * factors


def soften(x: Array, radius: float, reach: float) -> Array:
    """Leave values within ±radius alone; bend the others so that they get `reach` further."""
    inner = np.clip(x, -radius, radius)
    excess = x - inner
    return inner + excess / np.hypot(1, excess / reach) if reach else x


def expand(
    scaled: Array, numeric: int, softening: tuple[float, float], groups: Array, curves: Array
) -> Array:
    """(rows, features): the first `numeric` columns, softened, and then each group's features.

    A group is (column, first feature, width, is_ramp). `curves` is (4, features): each feature's
    knot, slope, low and high. A missing number reads as 0, and a missing code raises no flag.
    """
    values = soften(np.nan_to_num(scaled[:, :numeric]), *softening)
    features = [values]
    for column, first, width, is_ramp in groups:
        knots, slopes, lows, highs = curves[:, first : first + width]  # (width,) each
        if is_ramp:
            features.append(np.clip((values[:, [column]] - knots) * slopes, lows, highs))
        else:
            features.append(np.where(scaled[:, [column]] == knots, highs, lows))
    return np.hstack(features)
