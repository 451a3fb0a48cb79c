"""A linear problem on standardised columns, and the way back to the columns that were given."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from fastml import moments
from fastml.architecture import Architecture
from fastml.checks import Array
from fastml.moments import FLOAT64
from fastml.source import Encoding, Source
from fastml.sweep import Dataset
from fastml.training import Problem, Recipe

MAX_GRAM_COLUMNS = 2048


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
        source = data.source if data.source.encoding.allows_nan else self._standardised(data.source)
        self.data = Dataset(source, replace(data.targets, weights=self.weights))
        self.penalties = recipe.alpha * self.factors * self.factors  # one an input

    def _standardised(self, source: Source) -> Source:
        found = moments.column_moments(source.matrix, self.weights, self.n_jobs)
        given = 1.0 if source.encoding.scales is None else source.encoding.scales
        if self.has_intercept and not source.is_sparse:
            self.centres, spreads = found.means, found.deviations
        else:
            spreads = found.root_mean_squares
        self.factors = moments.inverse(spreads * given)
        return Source(source.matrix, Encoding(self.centres, self.factors * given))

    @property
    def has_gram(self) -> bool:
        source = self.data.source
        return not source.is_sparse and self.inputs + self.outputs <= MAX_GRAM_COLUMNS

    @functools.cached_property
    def gram(self) -> Array:
        """Mean products of (inputs, 1, targets); classes are no targets here."""
        values = self.data.targets.values
        targets = values if values.ndim == 2 else np.empty((len(values), 0))
        return moments.gram(self.data.source, self.weights, targets, self.n_jobs)

    @property
    def means(self) -> Array:
        """Of the inputs, as far as an intercept can take them out."""
        return self.gram[self.inputs, : self.inputs] * self.has_intercept

    def covariance(self) -> Array:
        means = self.means
        return self.gram[: self.inputs, : self.inputs] - np.outer(means, means)

    def theta(self, coefficients: Array) -> Array:
        """On the given columns, in θ's order."""
        weights = coefficients[:-1] * self.factors[:, None]
        biases = coefficients[-1] - np.sum(self.centres[:, None] * weights, axis=0)
        return np.concatenate([weights.ravel(), biases])

    def coefficients(self, theta: Array) -> Any:
        """The reverse of `theta`."""
        given = theta.astype(np.float64).reshape(self.inputs + 1, self.outputs)
        biases = given[-1] + np.sum(self.centres[:, None] * given[:-1], axis=0)
        return np.vstack([given[:-1] * moments.inverse(self.factors)[:, None], biases])
