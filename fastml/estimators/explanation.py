"""A linear score in the user's terms: its coefficients, and what each column adds to it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from fastml import checks, matrices
from fastml.checks import Array
from fastml.preprocessing import Preprocessor


class Reason(NamedTuple):
    column: str
    amount: float
    favours: Any  # a class; None for a regressor


@dataclass(frozen=True, eq=False)
class Contributions:
    """A row's score is its `baseline` plus the sum of its `values`.

    A positive value speaks for the row's class in `favours`, a negative one for that in
    `against`. With more than two classes, those are the predicted one and the runner-up.
    """

    columns: list[str]
    values: Any  # (rows, columns); sparse if the model was fitted on sparse rows
    baseline: Array
    favours: Array | None = None
    against: Array | None = None

    def reasons(self, row: int = 0, n: int = 5) -> list[Reason]:
        """The `n` columns that weigh most in one row."""
        values = self.values[[row]]
        amounts = (values.toarray() if matrices.is_sparse(values) else values)[0]
        largest = np.argsort(-np.abs(amounts), kind="stable")[: checks.integer("n", n)]
        sides = [None if side is None else side.item(row) for side in (self.against, self.favours)]
        return [
            Reason(self.columns[at], float(amounts[at]), sides[int(amounts[at] > 0)])
            for at in largest
            if amounts[at]
        ]


def in_user_units(preprocessor: Preprocessor, weights: Array, biases: Array) -> tuple[Array, Array]:
    """From (features, outputs) weights on prepared columns to (outputs, features) on raw ones."""
    centres, factors = preprocessor.affine()
    coef = weights.T * factors
    return coef, biases - coef @ centres


def in_prepared_units(preprocessor: Preprocessor, coef: Array, intercept: Array) -> Array:
    """The reverse of `in_user_units`, with the biases as a last row."""
    centres, factors = preprocessor.affine()
    weights = np.divide(coef, factors, out=np.zeros(coef.shape), where=factors != 0)
    return np.vstack([weights.T, intercept + coef @ centres])


class LinearTerms:
    """For estimators whose scores are linear in the prepared columns. List it as the last base."""

    @property
    def preprocessor_(self) -> Preprocessor:
        raise NotImplementedError

    def _terms(self) -> tuple[Array, Array]:
        """(features, outputs) weights on the prepared columns, and biases, in the score's units."""
        raise NotImplementedError

    def _rival_classes(self) -> Array | None:
        """The classes, if a row belongs to exactly one."""
        return getattr(self, "classes_", None)

    def _shaped(self, values: Array) -> Any:
        """Read-only, since an edit would change a copy and not the model."""
        values.flags.writeable = False
        return values

    @property
    def coef_(self) -> Array:
        return self._shaped(in_user_units(self.preprocessor_, *self._terms())[0])

    @property
    def intercept_(self) -> Any:
        return self._shaped(in_user_units(self.preprocessor_, *self._terms())[1])

    @property
    def coef_names_(self) -> Array:
        return self.preprocessor_.get_feature_names_out()

    def explain(self, X: Any, output: int = 0) -> Contributions:
        """What each original column adds to each row's score, beside an average row's.

        `output` picks one of a regressor's outputs, or one label of several.
        """
        preprocessor, classes = self.preprocessor_, self._rival_classes()
        weights, biases = self._terms()
        checks.integer("output", output, 0, len(biases) - 1)
        features = preprocessor.transform(X)
        rows = features.shape[0]
        first, second = np.full(rows, output), np.full(rows, -1)
        if classes is not None and len(biases) > 1:
            with np.errstate(over="ignore", invalid="ignore"):
                scores = checks.finite("The score of X", features @ weights + biases)
            first, second = np.argsort(-scores, kind="stable")[:, :2].T
        # Output -1 is a score of zero: the other side of a single score.
        weights, biases = np.pad(weights, ((0, 0), (0, 1))), np.append(biases, 0)
        sides = () if classes is None else (classes[first], classes[second])
        if classes is not None and len(biases) == 2:
            sides = (classes[first + 1], classes[first])
        with np.errstate(over="ignore", invalid="ignore"):
            values = _terms_by_column(preprocessor, features, weights, first, second)
        matrices.check_finite("The score of X", values)
        return Contributions(
            preprocessor.column_names, values, biases[first] - biases[second], *sides
        )


def _terms_by_column(
    preprocessor: Preprocessor, features: Any, weights: Array, first: Array, second: Array
) -> Any:
    if matrices.is_sparse(features):
        row, at = np.repeat(np.arange(len(first)), np.diff(features.indptr)), features.indices
        terms = features.data * (weights[at, first[row]] - weights[at, second[row]])
        return scipy.sparse.csr_array((terms, at, features.indptr), features.shape, copy=True)
    count = preprocessor.feature_count
    owners = scipy.sparse.csr_array(
        (np.ones(count), (np.arange(count), preprocessor.feature_columns)),
        (count, preprocessor.schema.width),
    )
    return (features * (weights.T[first] - weights.T[second])) @ owners
