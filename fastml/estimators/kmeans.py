"""k-means clustering."""

import itertools
import warnings
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from fastml import checks, matrices, threads
from fastml.checks import Array
from fastml.clustering import geometry, lloyd
from fastml.estimators.base import TableEstimator
from fastml.estimators.units import standardises
from fastml.matrices import Matrix
from fastml.moments import FLOAT64, inverse
from fastml.preprocessing import LINEAR, RAW, Preprocessor, Table
from fastml.preprocessing.preprocessor import is_quick_to_read

_STARTS = {"k-means++": geometry.spread_starts, "random": geometry.random_starts}
MAX_CLUSTERS = 2**24  # the kernel counts them in float32


@dataclass(frozen=True, eq=False)
class Clusters:
    preprocessor: Preprocessor
    centres: Array  # on the prepared columns
    labels: Array
    inertia: float
    iterations: int

    def __post_init__(self) -> None:
        if self.centres.shape[1:] != (self.preprocessor.feature_count,) or not len(self.centres):
            raise ValueError("The centres do not fit the columns.")


@dataclass(eq=False, repr=False)
class KMeans(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, TableEstimator[Clusters]
):
    """Centres that leave the rows a small sum of squared distances to the nearest one.

    Parameters
    ----------
    n_clusters : int
    init : "k-means++", "random" or an array like `cluster_centers_`
    n_init : int or "auto"
        The starts to keep the best of. "auto" is 10 for `init="random"`, and else 1.
    max_iter : int
    tol : float
        Stop once the centres' squared shifts sum to at most this times the columns' mean variance.
    preprocess : "auto", "standardize" or None
        "standardize" scales each column, fills in missing values and gives each category a flag.
        "auto" does so for a table with text or dates, and leaves one of numbers in its own units.
        None takes only numbers.
    random_state : int, NumPy generator or None
    n_jobs : int, "auto" or None
        The most threads to use. Results do not depend on it.

    Examples
    --------
    >>> model = KMeans(2, init=[[0], [9]]).fit([[0], [2], [10], [14]])
    >>> model.cluster_centers_.tolist(), model.predict([[3], [8]]).tolist()
    ([[1.0], [12.0]], [0, 1])
    """

    n_clusters: int = 8
    _: KW_ONLY
    init: Any = "k-means++"
    n_init: int | str = "auto"
    max_iter: int = 300
    tol: float = 1e-4
    preprocess: str | None = "auto"
    random_state: Any = None
    n_jobs: int | str | None = "auto"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of a frame, an array or a sparse matrix. `y` is ignored."""
        threads.check_n_jobs(self.n_jobs)
        most, tol = checks.integer("max_iter", self.max_iter), checks.number("tol", self.tol)
        table = Table(X)
        weights = checks.sample_weight(sample_weight, table.shape[0])
        self._check_clusters(table.shape[0] if weights is None else int(np.count_nonzero(weights)))
        preprocessor, matrix = self._prepare(table, weights)
        limits = most, tol and tol**0.5 * geometry.typical_deviation(matrix, self.n_jobs)
        starts = self._starts(preprocessor, matrix, weights)
        runs = (lloyd.lloyd(matrix, start, weights, limits, self.n_jobs) for start in starts)
        best = min(runs, key=lambda run: run.inertia)
        if (found := np.count_nonzero(np.bincount(best.labels))) < self.n_clusters:
            message = f"Only {found} of the {self.n_clusters} clusters have rows. Do rows repeat?"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self._fitted = Clusters(preprocessor, *best)
        return self

    def _check_clusters(self, rows: int) -> None:
        if checks.integer("n_clusters", self.n_clusters, high=MAX_CLUSTERS) > rows:
            raise ValueError(
                f"n_clusters={self.n_clusters} is more than the rows of X that have weight "
                f"(n_samples={rows})."
            )

    def _prepare(self, table: Table, weights: Array | None) -> tuple[Preprocessor, Matrix]:
        style = LINEAR if standardises(self.preprocess, table) else RAW
        preprocessor, source = Preprocessor.fit(
            table, style, FLOAT64, weights, owner="KMeans", n_jobs=self.n_jobs, in_place=True
        )
        return preprocessor, _quick(source.matrix) if style == RAW else preprocessor.transform(
            table
        )

    def _starts(
        self, preprocessor: Preprocessor, matrix: Matrix, weights: Array | None
    ) -> Iterator[Array]:
        count = None if checks.is_auto(self.n_init) else checks.integer("n_init", self.n_init)
        rng = np.random.RandomState(checks.seed(self.random_state) % 2**32)
        if isinstance(self.init, str):
            starts = _STARTS[checks.option("init", self.init, _STARTS)]
            count = count or (10 if self.init == "random" else 1)
            return itertools.islice(starts(matrix, self.n_clusters, weights, rng), count)
        given = checks.floats("init", self.init, (self.n_clusters, matrix.shape[1]))
        offsets, factors = preprocessor.affine()
        return iter([(given - offsets) * factors])

    def _matrix(self, X: Any) -> Matrix:
        preprocessor = self.preprocessor_
        is_raw = preprocessor.style == RAW
        return preprocessor.source(X).matrix if is_raw else preprocessor.transform(X)

    def predict(self, X: Any) -> Array:
        """The number of each row's nearest centre; a tie goes to the first."""
        return lloyd.nearest(self._matrix(X), self._model.centres, self.n_jobs)

    def transform(self, X: Any) -> Array:
        """(rows, clusters) distances, on the prepared columns."""
        return geometry.distances(self._matrix(X), self._model.centres)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of X."""
        matrix = self._matrix(X)
        weights = checks.sample_weight(sample_weight, matrix.shape[0])
        assignment = lloyd.assigned(matrix, self._model.centres, self.n_jobs)
        return -lloyd.inertia(matrix, assignment, weights)

    @property
    def cluster_centers_(self) -> Array:
        """In the user's units, by `preprocessor_.get_feature_names_out()`. A flag is a share."""
        if self.preprocessor_.style == RAW:
            return self._model.centres
        offsets, factors = self.preprocessor_.affine()
        return offsets + self._model.centres * inverse(factors)

    @property
    def labels_(self) -> Array:
        return self._model.labels

    @property
    def inertia_(self) -> float:
        """The weighted sum of the squared distances, on the prepared columns."""
        return self._model.inertia

    @property
    def n_iter_(self) -> int:
        return self._model.iterations

    @property
    def _n_features_out(self) -> int:
        return len(self._model.centres)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.preprocess == "standardize"
        return tags


def _quick(matrix: Matrix) -> Matrix:
    """Many passes pay for rows that the kernels read in vectors; a file stays where it is."""
    if matrices.is_sparse(matrix) or is_quick_to_read(matrix):
        return matrix
    dtype = np.result_type(matrix.dtype, np.float32)
    checks.memory(matrix.size * dtype.itemsize, "A copy of X")
    return np.ascontiguousarray(matrix, dtype)
