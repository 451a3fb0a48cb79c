"""Lloyd's algorithm: give each row to its nearest centre, move each centre to its rows' mean."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastml import matrices
from fastml.checks import Array
from fastml.clustering.dense import DenseAssignment, Totals, refuse_distances
from fastml.clustering.sparse import SparseAssignment
from fastml.matrices import Matrix

Assignment: TypeAlias = DenseAssignment | SparseAssignment

_FEW_CELLS = 1 << 16


class Clustering(NamedTuple):
    centres: Array
    labels: Array
    inertia: float
    iterations: int


def _assignment(
    matrix: Matrix, centres: Array, n_jobs: Any, weights: Array | None = None, learns: bool = False
) -> Assignment:
    if centres.ndim != 2 or centres.shape[1] != matrix.shape[1] or not len(centres):
        raise ValueError(f"Centres of shape {centres.shape} do not fit {matrix.shape[1]} columns.")
    if matrices.is_sparse(matrix):
        return SparseAssignment(matrix, centres, weights)
    return DenseAssignment(matrix, centres, n_jobs, weights, learns)


def assigned(matrix: Matrix, centres: Array, n_jobs: Any = None) -> Assignment:
    """Its `labels` are the nearest centres; a tie goes to the first."""
    assignment = _assignment(matrix, centres, n_jobs)
    assignment.assign(centres)
    return assignment


def nearest(matrix: Matrix, centres: Array, n_jobs: Any = None) -> Array:
    """The labels of `assigned`. A few clear cases are done before the kernels could be set up."""
    if not matrices.is_sparse(matrix) and len(matrix) * centres.size <= _FEW_CELLS:
        with np.errstate(all="ignore"):
            differences = matrix[:, None, :] - centres
            distances = np.vecdot(differences, differences)
            bars = distances.min(axis=1, keepdims=True) * (1 + 1e-9) + 1e-280
        if bars.max() < np.inf and np.count_nonzero(distances <= bars) == len(matrix):
            return distances.argmin(axis=1).astype(np.int32)
    return assigned(matrix, centres, n_jobs).labels


def inertia(matrix: Matrix, assignment: Assignment, weights: Array | None) -> float:
    distances = assignment.squared_distances()
    with np.errstate(over="ignore", invalid="ignore"):
        total = float(np.sum(distances if weights is None else distances * weights))
    if not np.isfinite(total):
        refuse_distances(matrix)
    return total


def lloyd(
    matrix: Matrix, centres: Array, weights: Array | None, limits: tuple[int, float], n_jobs: Any
) -> Clustering:
    """`limits` are the most iterations, and the length of the centres' step that ends them."""
    most, tolerance = limits
    shares = None if weights is None else weights / weights.max()
    assignment = _assignment(matrix, centres, n_jobs, shares, learns=True)
    assignment.assign(centres)
    iterations, has_changed = 0, True
    while iterations < most:
        before, centres = centres, _means(assignment, shares)
        iterations += 1
        is_last = not has_changed or _is_within(centres - before, tolerance)
        has_changed = assignment.assign(centres)
        if is_last:
            break
    return Clustering(centres, assignment.labels, inertia(matrix, assignment, weights), iterations)


def _is_within(steps: Array, tolerance: float) -> bool:
    largest = np.abs(steps).max()  # first, so that squares neither overflow nor vanish
    return bool(largest <= tolerance and (not largest or np.sum((steps / tolerance) ** 2) <= 1))


def _means(assignment: Assignment, weights: Array | None) -> Array:
    totals = assignment.totals()
    if not totals.counts.all():
        totals = _refilled(totals, assignment, weights)
    return assignment.origin + totals.sums / totals.weights[:, None]


def _refilled(totals: Totals, assignment: Assignment, weights: Array | None) -> Totals:
    """Empty clusters take the rows that are farthest from their centres.

    One that finds no such row, or that loses its last, doubles the heaviest cluster.
    """
    sums, masses, counts = (part.copy() for part in totals)
    distances = assignment.squared_distances() * (True if weights is None else weights > 0)
    empty = np.flatnonzero(counts == 0)
    farthest = np.argsort(-distances, kind="stable")[: len(empty)]
    farthest = farthest[distances[farthest] > 0]
    for cluster, number, row in zip(empty, farthest, assignment.rows(farthest), strict=False):
        weight = 1.0 if weights is None else weights[number]
        shares = (weight * (row - assignment.origin), weight, 1)
        for part, share in zip((sums, masses, counts), shares, strict=True):
            part[assignment.labels[number]] -= share
            part[cluster] = share
    is_empty, heaviest = (counts == 0) | (masses <= 0), masses.argmax()
    sums[is_empty], masses[is_empty] = sums[heaviest], masses[heaviest]
    return Totals(sums, masses, counts)
