"""Weighted statistics of the columns of X, (rows, columns), with weights w, (rows,)."""

import numpy as np

from fastml.reference.arrays import Array


def column_moments(X: Array, w: Array) -> tuple[Array, Array, Array]:
    """Each column's weight of values that are not NaN, their mean and their standard deviation."""
    counted = w[:, None] * ~np.isnan(X)  # (rows, columns)
    totals = counted.sum(axis=0)
    shares = counted / np.where(totals > 0, totals, 1)
    means = np.nansum(shares * X, axis=0)
    return totals, means, np.sqrt(np.nansum(shares * (X - means) ** 2, axis=0))


def gram(X: Array, y: Array, w: Array) -> Array:
    """The weighted mean of aaᵀ over the rows a = (x, 1, y): all that least squares needs."""
    A = np.column_stack([X, np.ones(len(X)), y])  # (rows, columns + 1 + outputs)
    return (w[:, None] * A).T @ A / w.sum()
