"""What k-means needs besides its iterations: starts, the spread of the rows, all distances."""

from collections.abc import Iterator

import numpy as np
import sklearn
from sklearn.cluster import kmeans_plusplus
from sklearn.utils.extmath import row_norms

from fastml import checks, matrices
from fastml.checks import Array
from fastml.clustering.dense import origin_of, refuse_distances
from fastml.clustering.sparse import centred, sparse_origin
from fastml.matrices import Matrix
from fastml.moments import column_moments
from fastml.preprocessing.schema import row_blocks

SEEDING_CELLS = 1 << 26  # k-means++ needs a float64 copy, so past this size it sees a sample


def _relative(matrix: Matrix, origin: Array) -> Matrix:
    """|x|² - 2x·c + |c|² cancels unless both are taken from an origin near them."""
    return centred(matrix, origin) if matrices.is_sparse(matrix) else matrix - origin


def _rows(matrix: Matrix, numbers: Array) -> Array:
    rows = matrix[numbers]
    return (rows.toarray() if matrices.is_sparse(rows) else rows).astype(np.float64)


def random_starts(
    matrix: Matrix, clusters: int, weights: Array | None, rng: np.random.RandomState
) -> Iterator[Array]:
    chances = np.ones(matrix.shape[0]) if weights is None else weights / weights.max()
    while True:
        yield _rows(matrix, rng.choice(len(chances), clusters, False, chances / chances.sum()))


def spread_starts(
    matrix: Matrix, clusters: int, weights: Array | None, rng: np.random.RandomState
) -> Iterator[Array]:
    """By scikit-learn's k-means++."""
    cells = SEEDING_CELLS // 32 if matrices.is_mapped(matrix) else SEEDING_CELLS
    is_sparse, most = matrices.is_sparse(matrix), cells // matrix.shape[1] + 16 * clusters
    if not is_sparse and len(matrix) > most:
        used = np.arange(len(matrix)) if weights is None else np.flatnonzero(weights)
        sample = np.sort(rng.permutation(used)[:most])
        matrix, weights = matrix[sample], None if weights is None else weights[sample]
    with np.errstate(over="ignore", invalid="ignore"):
        relative = _relative(matrix, sparse_origin(matrix) if is_sparse else origin_of(matrix))
        norms = row_norms(relative, squared=True)
        if not np.isfinite(4 * norms.max() * len(norms)):
            refuse_distances(matrix)
    shares = None if weights is None else weights / weights.max()
    while True:
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            _, numbers = kmeans_plusplus(
                relative, clusters, sample_weight=shares, x_squared_norms=norms, random_state=rng
            )
        yield _rows(matrix, numbers)


def typical_deviation(matrix: Matrix, n_jobs: object) -> float:
    """The root of the columns' mean variance."""
    if matrices.is_sparse(matrix):
        matrix = centred(matrix, sparse_origin(matrix))
    deviations = column_moments(matrix, None, n_jobs).deviations
    return float(np.hypot.reduce(deviations / np.sqrt(len(deviations))))


def distances(matrix: Matrix, centres: Array) -> Array:
    """(rows, clusters)."""
    rows, is_sparse = matrix.shape[0], matrices.is_sparse(matrix)
    checks.memory(8.0 * rows * len(centres), "The distances from X to the centres")
    origin = sparse_origin(matrix) if is_sparse else origin_of(centres)
    out, centres = np.empty((rows, len(centres))), centres - origin
    with np.errstate(over="ignore", invalid="ignore"):
        directions, norms = np.multiply(centres.T, -2, order="C"), np.vecdot(centres, centres)
        for block in row_blocks(rows, len(centres) + matrix.size // rows):
            relative = _relative(matrix[block], origin)
            squares = np.add(relative @ directions, norms, out=out[block])
            squares += row_norms(relative, squared=True)[:, None]
            if not np.isfinite(squares).all():
                refuse_distances(matrix)
            np.sqrt(np.maximum(squares, 0, out=squares), out=squares)
    return out
