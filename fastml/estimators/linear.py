"""Linear models: the network engine without a hidden layer."""

import functools
import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml import checks, linear, training
from fastml.architecture import Architecture
from fastml.checks import Array
from fastml.estimators.explanation import LinearTerms, in_prepared_units
from fastml.estimators.model import score_units
from fastml.estimators.neural import Body, Call, Coding, NetworkEstimator
from fastml.estimators.recipes import PARAMETERS_DOC
from fastml.estimators.tasks import CLASSIFICATION_DOC, REGRESSION_DOC, Classification, Regression
from fastml.moments import column_moments
from fastml.preprocessing import LINEAR, RAW, UNCENTRED, Preprocessor
from fastml.sweep import Dataset
from fastml.training import Callback, Problem, Recipe, State

_TO_OPTIMUM = ("auto", "lbfgs")
_LINEAR_DOC = """fit_intercept : bool
    dtype : "float64" or "float32"
    solver : "auto", "lbfgs", "sgd" or "adam"
        The first two reach the optimum; "auto" picks the quickest method. "sgd" is plain
        gradient descent from zero, on all rows at once unless `batch_size` is set.
        `partial_fit` under "auto" uses Adam."""


@dataclass(eq=False, repr=False, kw_only=True)
class Linear(NetworkEstimator, LinearTerms):
    fit_intercept: bool = True
    dtype: Any = "float64"

    _solvers: ClassVar[tuple[str, ...]] = (*_TO_OPTIMUM, "sgd", "adam")

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        coef_init: Any = None,
        intercept_init: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        callback: Callback | None = None,
    ) -> Self:
        """Learn from a frame, an array or a sparse matrix.

        `coef_init` and `intercept_init` are the starting point, in the units of `coef_`.
        `X_val` and `y_val` are the validation rows. `callback(epoch)` runs after every epoch,
        and stops the fit by returning True.
        """
        start = None
        if coef_init is not None or intercept_init is not None:
            start = functools.partial(self._start_at, coef_init, intercept_init)
        return self._fit(Call(X, y, sample_weight, X_val, y_val, callback, start=start))

    def _start_at(
        self, coef: Any, intercept: Any, preprocessor: Preprocessor, coding: Coding
    ) -> Array:
        coef = _initial("coef_init", coef, (coding.outputs, preprocessor.feature_count))
        intercept = _initial("intercept_init", intercept, (coding.outputs,))
        if intercept.any() and not self.fit_intercept:
            raise ValueError("intercept_init must be zero, since fit_intercept is False.")
        factors, shifts = score_units(coding, self._checked_loss().name)
        theta = in_prepared_units(preprocessor, coef, intercept - shifts) / factors
        return checks.narrowed("coef_init", theta.ravel(), self._body().dtype)

    def _terms(self) -> tuple[Array, Array]:
        network = self.network_
        factors, shifts = score_units(self._model.coding, network.loss)
        return network.weights[0] * factors, network.biases[0] * factors + shifts

    def _body(self) -> Body:
        style = LINEAR if checks.flag("fit_intercept", self.fit_intercept) else UNCENTRED
        return Body((), (), checks.float_dtype(self.dtype), style if self._prepares else RAW)

    def _first_theta(self, given: dict[str, Any], architecture: Architecture, seed: int) -> Array:
        return np.zeros(architecture.parameter_count, architecture.dtype)

    def _automatic(self, given: dict[str, Any], problem: Problem, state: State) -> dict[str, Any]:
        rows, source = problem.data.rows, problem.data.source
        if given["solver"] in _TO_OPTIMUM:
            tol = 1e-6 if rows > 200 else 1e-10  # on few rows the last digits cost next to nothing
            return {"rate": 0.0, "batch_size": rows, "epochs": 10_000, "tol": tol}
        if given["solver"] == "sgd":
            return {"rate": 1 / _curvature_bound(problem.data), "batch_size": rows, "epochs": 1000}
        width = (source.entries_per_row or source.inputs) + 1
        schedule = "constant" if "rate" in given else "linear"
        epochs = max(20, 64_000 // max(rows, 32))
        return {"rate": 0.03 / width**0.5, "schedule": schedule, "batch_size": 32, "epochs": epochs}

    def _train(
        self, problem: Problem, recipe: Recipe, start: State, tell: Callback | None
    ) -> State:
        if recipe.solver not in _TO_OPTIMUM:
            return training.train(problem, recipe, start, tell)
        state = linear.solve(problem, recipe, start, tell)
        if (
            state.stop_reason == "max_iter"
            and checks.is_auto(self.max_iter)
            and not self.max_updates
        ):
            warnings.warn(
                f"The optimum was not reached in {recipe.epochs:,} iterations. "
                "Raise alpha or max_iter.",
                ConvergenceWarning,
                stacklevel=5,
            )
        return state


def _curvature_bound(data: Dataset) -> float:
    """Twice the mean square of a prepared row's length. Sparse columns keep their means."""
    source, square = data.source, float(data.source.inputs)
    if source.is_sparse and source.encoding.scales is not None:
        sizes = column_moments(source.matrix, data.targets.weights).root_mean_squares
        square = max(square, float(np.sum((sizes * source.encoding.scales) ** 2)))
    return 2 * (square + 1)


def _initial(name: str, values: Any, shape: tuple[int, ...]) -> Array:
    if values is None:
        return np.zeros(shape)
    array = checks.numeric(name, values)
    fits = array.squeeze().shape == tuple(size for size in shape if size != 1)
    return checks.floats(name, array.reshape(shape) if fits else array, shape)


@dataclass(eq=False, repr=False, kw_only=True)
class LinearRegressor(Regression, Linear):
    __doc__ = f"""`y = intercept_ + X·coef_`, or its exponential for `loss="poisson"`.

    Parameters
    ----------
    {REGRESSION_DOC}
    {_LINEAR_DOC}
    {PARAMETERS_DOC}

    Examples
    --------
    >>> model = LinearRegressor().fit([[1], [2], [3]], [5, 7, 9])
    >>> model.coef_.round(6), round(model.intercept_, 6)
    (array([2.]), 3.0)
    """

    solver: str = "auto"

    def _shaped(self, values: Array) -> Any:
        values = super()._shaped(values)
        if not self._model.coding.is_flat:  # type: ignore[union-attr]
            return values
        return values[0] if values.ndim == 2 else values.item()


@dataclass(eq=False, repr=False, kw_only=True)
class LinearClassifier(Classification, Linear):
    __doc__ = f"""Logistic regression; with more than two classes, softmax regression.

    Parameters
    ----------
    {CLASSIFICATION_DOC}
    {_LINEAR_DOC}
    {PARAMETERS_DOC}

    Examples
    --------
    >>> model = LinearClassifier().fit([[1], [2], [3], [4]], ["no", "no", "yes", "yes"])
    >>> model.explain([[4]]).reasons()[0].favours
    'yes'
    """

    solver: str = "auto"
    alpha: float = 1e-4

    def _rival_classes(self) -> Array | None:
        return self.classes_ if self._labels.indicator is None else None
