"""A linear problem on standardised columns, and the way back to the columns that were given."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastml import moments, stages
from fastml.architecture import Architecture
from fastml.checks import Array
from fastml.inference import Inference, Link
from fastml.kernels.memory import aligned_zeros
from fastml.linear.gram import mean_products
from fastml.moments import FLOAT64
from fastml.source import Encoding, Source
from fastml.sweep import Dataset
from fastml.training import Problem, Recipe

MAX_GRAM_COLUMNS = 2048
FEW_COLUMNS = 256  # up to here a square matrix of them is cheap, however few the rows
_GRAM_PASSES = 100  # what a sparse Gram matrix may cost; whitening saves hundreds of passes
_LARGEST_FACTOR = 1e100  # its square, in the penalty, must not overflow


class Design:
    """Coefficients are (inputs + 1, outputs) arrays, with the intercepts in the last row."""

    def __init__(self, problem: Problem, recipe: Recipe) -> None:
        data, self.n_jobs = problem.data, recipe.n_jobs
        self.architecture = Architecture(problem.architecture.sizes, (), FLOAT64)
        self.inputs, self.outputs = self.architecture.sizes
        self.has_intercept = recipe.moves_biases
        self.weights = data.targets.weights
        if data.subset is not None:
            self.weights = np.bincount(data.subset, minlength=data.source.rows) * (
                1.0 if self.weights is None else self.weights
            )
        self.centres, self.factors = np.zeros(self.inputs), np.ones(self.inputs)
        self._sparse_means = np.zeros(self.inputs)
        source = data.source
        self._is_as_given = source.encoding.allows_nan and not source.is_sparse  # prepared already
        if not self._is_as_given:
            source = self._standardised(source, _LARGEST_FACTOR if recipe.alpha else np.inf)
        self.data = Dataset(source, replace(data.targets, weights=self.weights))
        self.penalties = recipe.alpha * self.factors * self.factors  # one an input

    def _standardised(self, source: Source, largest_factor: float) -> Source:
        """Sparse columns cannot be centred: the solvers take their `means` out."""
        found = moments.column_moments(source.matrix, self.weights, self.n_jobs)
        given = 1.0 if source.encoding.scales is None else source.encoding.scales
        spreads = found.deviations if self.has_intercept else found.root_mean_squares
        self.factors = np.minimum(moments.inverse(spreads * given), largest_factor)
        if source.is_sparse:
            self._sparse_means = found.means * (self.factors * given)
        elif self.has_intercept:
            self.centres = found.means
        return Source(source.matrix, Encoding(self.centres, self.factors * given))

    @property
    def has_gram(self) -> bool:
        """Whether the products of all pairs of columns are worth their time and memory."""
        source = self.data.source
        if self.inputs + self.outputs > MAX_GRAM_COLUMNS:
            return False
        if not source.is_sparse:
            return True
        entries = np.diff(source.matrix.indptr).astype(np.float64)
        return bool(entries @ entries + self.inputs**3 / 100 <= _GRAM_PASSES * entries.sum() + 1e6)

    @functools.cached_property
    def gram(self) -> Array:
        """Mean products of (inputs, 1, targets); classes are no targets here."""
        values = self.data.targets.values
        targets = values if values.ndim == 2 else np.empty((len(values), 0))
        return mean_products(self.data.source, self.weights, targets, self.n_jobs)

    @functools.cached_property
    def means(self) -> Array:
        """Of the inputs, as far as an intercept can take them out."""
        if self.data.source.is_sparse or not self.has_gram:
            return self._sparse_means * self.has_intercept
        return self.gram[self.inputs, : self.inputs] * self.has_intercept

    @functools.cached_property
    def used_rows(self) -> Array:
        return np.arange(self.data.rows) if self.weights is None else np.flatnonzero(self.weights)

    @property
    def scaled_inputs(self) -> int:
        """The first so many inputs have a mean square of 1 or more, if any; the rest are flags."""
        features = self.data.source.encoding.features
        return features.numeric if features else self.inputs

    def sample(self, most: int) -> tuple[Source, Array]:
        """A fixed choice of the rows in use, and their shares of the weight."""
        picks, source = self.used_rows, self.data.source
        if len(picks) > most:
            picks = np.sort(np.random.default_rng(0).choice(picks, most, replace=False))
        if len(picks) < source.rows:
            source = Source(source.matrix[picks], source.encoding)
        shares = np.ones(len(picks)) if self.weights is None else self.weights[picks]
        shares = shares / shares.max()
        return source, shares / shares.sum()

    def dense_rows(self, source: Source) -> Array:
        """(rows, inputs + 1), with the intercept's input last."""
        inputs = stages.encoded(source, FLOAT64)
        last = np.full((source.rows, 1), float(self.has_intercept))
        return np.hstack([inputs.toarray() if source.is_sparse else inputs, last])

    def predictor(self, source: Source, link: int) -> Callable[[Array], Array]:
        """From coefficients to the predictions for these rows."""
        theta = aligned_zeros(self.architecture.parameter_count, FLOAT64)
        run = Inference(self.architecture, theta).prepared(source, Link(link), self.n_jobs)

        def predict(coefficients: Array) -> Array:
            theta[:] = coefficients.ravel()
            return run()

        return predict

    def covariance(self) -> Array:
        means = self.means
        return self.gram[: self.inputs, : self.inputs] - means[:, None] * means

    def theta(self, coefficients: Array) -> Array:
        """On the given columns, in θ's order."""
        if self._is_as_given:
            return coefficients.ravel()
        weights = coefficients[:-1] * self.factors[:, None]
        biases = coefficients[-1] - np.einsum("i,ij", self.centres, weights)
        return np.concatenate([weights.ravel(), biases])

    def coefficients(self, theta: Array) -> Any:
        """The reverse of `theta`."""
        given = theta.astype(np.float64).reshape(self.inputs + 1, self.outputs)
        if self._is_as_given:
            return given
        biases = given[-1] + np.einsum("i,ij", self.centres, given[:-1])
        return np.vstack([given[:-1] * moments.inverse(self.factors)[:, None], biases])
