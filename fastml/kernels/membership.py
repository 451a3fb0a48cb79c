"""The float64 side of k-means: distances from plain differences, and each cluster's sums."""

import math

from fastml.kernels.compiler import inline, kernel
from fastml.kernels.memory import Doubles, Floats, Int32s, Ints, Struct, struct
from fastml.kernels.nearest import IN_DOUBT
from fastml.kernels.product import Matrix
from fastml.kernels.table import Table, read_rows
from fastml.kernels.vectors import fma, lanes, load, splat, store, total

NOT_FINITE = -1


@struct
class Ledger(Struct):
    """One thread's job. Rows are padded with zeros to `step`, an even number of vectors."""

    table: Table
    clusters: int
    step: int
    centres: Floats  # (clusters, step)
    labels: Int32s
    listed: Ints  # as `nearest.screen` left them
    earlier: Int32s
    origin: Floats  # (step,)
    weights: Doubles = None  # null: all ones
    sums: Floats = None  # (clusters, step): of weight × (row - origin); null: none are kept
    masses: Doubles = None  # (clusters, 2): the sum of the weights, and how many are positive
    capacity: int
    rows: Floats  # (capacity, step)


@inline
def _squared_distance(row: Floats, centre: Floats, step: int) -> float:
    even = odd = splat(row, 0.0)
    for j in range(0, step, 2 * lanes(row)):
        a = load(row + j) - load(centre + j)
        b = load(row + (j + lanes(row))) - load(centre + (j + lanes(row)))
        even, odd = fma(a, a, even), fma(b, b, odd)
    result: float = total(even + odd)
    return result


@inline
def _nearest(job: Ledger, row: Floats) -> int:
    best, label = math.inf, IN_DOUBT
    for cluster in range(job.clusters):
        distance = _squared_distance(row, job.centres + cluster * job.step, job.step)
        if distance < best:
            best, label = distance, cluster
    return label


@inline
def _enter(job: Ledger, row: Floats, cluster: int, weight: float) -> None:
    sums, origin = job.sums + cluster * job.step, job.origin
    for j in range(0, job.table.columns, lanes(row)):
        store(sums + j, fma(load(row + j) - load(origin + j), weight, load(sums + j)))
    job.masses[2 * cluster] += weight
    job.masses[2 * cluster + 1] += (weight > 0) - (weight < 0)


@kernel
def settle(job: Ledger, count: int) -> int:
    """Label the listed rows in doubt, and move rows between sums. Returns how many moved."""
    moved = 0
    for start in range(0, count, job.capacity):
        size = min(job.capacity, count - start)
        read_rows(job.table, job.listed + start, size, Matrix(job.rows, job.step))
        for i in range(size):
            number, row = job.listed[start + i], job.rows + i * job.step
            if job.labels[number] == IN_DOUBT:
                job.labels[number] = _nearest(job, row)
            label, before = job.labels[number], job.earlier[start + i]
            if label == IN_DOUBT:
                return NOT_FINITE
            if job.sums and label != before:
                weight = job.weights[number] if job.weights else 1.0
                moved += 1
                _enter(job, row, label, weight)
                if before != IN_DOUBT:
                    _enter(job, row, before, -weight)
    return moved


@kernel
def measure(job: Ledger, first: int, stop: int, out: Doubles) -> None:
    """out[row] = the squared distance to the row's own centre."""
    for start in range(first, stop, job.capacity):
        size = min(job.capacity, stop - start)
        for i in range(size):
            job.listed[i] = start + i
        read_rows(job.table, job.listed, size, Matrix(job.rows, job.step))
        for i in range(size):
            centre = job.centres + job.labels[start + i] * job.step
            out[start + i] = _squared_distance(job.rows + i * job.step, centre, job.step)
