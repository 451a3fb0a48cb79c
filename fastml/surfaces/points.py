"""The rows of an error surface: checked, weighted and centred."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml import checks
from fastml.checks import Array
from fastml.kernels.memory import aligned_zeros
from fastml.losses import REGRESSION_LOSSES

ZERO_ONE = "zero_one"
LOSSES = (*REGRESSION_LOSSES, "log_loss", ZERO_ONE)


@dataclass(frozen=True, eq=False)
class Points:
    """Rows of positive weight. Kernels may read a vector past the end of each array."""

    x: Array  # less `x_centre`
    y: Array  # less `y_centre`; for two classes 0 or 1, in that order
    shares: Array  # the weights, with sum 1
    x_centre: float
    y_centre: float

    def mean(self, values: Array) -> float:
        return float(np.sum(self.shares * values))

    @functools.cached_property
    def x_spread(self) -> float:
        return self.spread(self.x)

    def spread(self, values: Array) -> float:
        """The standard deviation, even where its square would overflow or vanish."""
        deviations = values - self.mean(values) if np.ptp(values) else values * 0
        size = float(np.abs(deviations).max())
        return size and size * self.mean((deviations / size) ** 2) ** 0.5

    @functools.cached_property
    def least_squares_slope(self) -> float:
        if not self.x_spread:
            return 0.0
        return self.mean((self.x - self.mean(self.x)) / self.x_spread * self.y) / self.x_spread


def check_points(x: Any, y: Any, sample_weight: Any, loss: str) -> Points:
    x = _numbers("x", x)
    y = _numbers("y", y) if loss in REGRESSION_LOSSES else _labels(y, loss)
    if len(x) != len(y):
        raise ValueError(f"x has {len(x):,} rows, but y has {len(y):,}.")
    if loss == "poisson" and y.min() < 0:
        raise ValueError(f"y must not be negative for loss='poisson'; it holds {y.min()}.")
    weights = checks.sample_weight(sample_weight, len(x))
    shares = np.ones(len(x)) if weights is None else weights / weights.max()
    if weights is not None or loss == "log_loss":
        used = np.flatnonzero(shares)
        used = used[np.argsort(y[used] > 0, kind="stable")] if loss == "log_loss" else used
        x, y, shares = x[used], y[used], shares[used]
    shares /= shares.sum()
    # The 0/1 error jumps, so its scores must round as the user's own b + w * x does.
    x_centre = 0.0 if loss == ZERO_ONE else float(np.sum(shares * x))
    y_centre = float(np.sum(shares * y)) if loss in REGRESSION_LOSSES and loss != "poisson" else 0.0
    return Points(_padded(x - x_centre), _padded(y - y_centre), _padded(shares), x_centre, y_centre)


def _padded(values: Array) -> Array:
    out = aligned_zeros(len(values), np.float64)
    out[:] = values
    return out


def _column(name: str, values: Array) -> Array:
    if values.shape[1:] not in ((), (1,)) or not values.size:
        raise ValueError(f"{name} must be one non-empty column; got shape {values.shape}.")
    return values.reshape(-1)


def _numbers(name: str, values: Any) -> Array:
    column = _column(name, checks.numeric(name, values))
    return checks.finite(name, column.astype(np.float64, copy=False))


def _labels(y: Any, loss: str) -> Array:
    """Each row's chance of being positive. Of two labels the greater is, as in a classifier."""
    labels = _column("y", np.asarray(y))
    if labels.dtype.kind in "OUT" and any(is_text := [isinstance(each, str) for each in labels]):
        if not all(is_text):
            row = is_text.index(False)
            raise ValueError(f"y holds text, but row {row:,} is missing or other: {labels[row]!r}.")
        classes = np.unique(labels)
    else:
        labels = _numbers("y", y)
        classes = np.unique(labels)
        if loss == "log_loss" and classes[0] >= 0 and classes[-1] <= 1:
            return labels
        if set(classes[:3]) in ({-1}, {0}, {1}):
            return (labels > 0).astype(np.float64)
    if len(classes) != 2:
        raise ValueError(f"y must hold two classes for loss={loss!r}; it holds {len(classes):,}.")
    return (labels == classes[1]).astype(np.float64)
