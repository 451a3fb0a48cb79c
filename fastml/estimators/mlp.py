"""Multi-layer perceptrons."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from fastml import checks, stages
from fastml.architecture import Architecture, check_activations, check_sizes
from fastml.checks import Array
from fastml.estimators import defaults
from fastml.estimators.neural import Body, NetworkEstimator
from fastml.estimators.recipes import PARAMETERS_DOC
from fastml.estimators.tasks import CLASSIFICATION_DOC, REGRESSION_DOC, Classification, Regression
from fastml.preprocessing import NETWORK, RAW, Prepared, Preprocessor
from fastml.training import Problem, State

_MLP_DOC = """hidden_layer_sizes : sequence of int or "auto"
        "auto" is two layers of 64 units, or of 128 for eight outputs or more.
    activation : str or sequence of str
        "identity", "sigmoid" (or "logistic"), "hard_sigmoid", "relu", "tanh" or "silu";
        one for all hidden layers, or one each.
    dropout : float or "auto"
        The share of hidden units left out of each update.
    dtype : "float32" or "float64"
    solver : "adam", "sgd" or "lbfgs\""""


@dataclass(eq=False, repr=False)
class MLP(NetworkEstimator):
    hidden_layer_sizes: Sequence[int] | int | str = "auto"
    activation: str | Sequence[str] = "silu"
    _: KW_ONLY
    dropout: float | str = "auto"
    dtype: Any = "float32"

    _solvers: ClassVar[tuple[str, ...]] = ("adam", "sgd", "lbfgs")

    @property
    def coefs_(self) -> list[np.ndarray[Any, Any]]:
        """Each layer's (inputs, units) weights, as views. They act on the prepared columns."""
        return list(self.network_.weights)

    @property
    def intercepts_(self) -> list[np.ndarray[Any, Any]]:
        return list(self.network_.biases)

    def hidden_activations(self, X: Any) -> list[Array]:
        """One (rows, units) array for each hidden layer."""
        architecture, theta = self.network_.architecture, self.network_.theta
        sources = self.preprocessor_.sources(X)
        parts = [stages.hidden_activations(architecture, theta, source) for source in sources]
        return [np.concatenate(layer) for layer in zip(*parts, strict=True)]

    def _body(self) -> Body:
        sizes = self.hidden_layer_sizes
        widths = None if checks.is_auto(sizes) else check_sizes("hidden_layer_sizes", sizes)
        activations = check_activations(
            self.activation, len(defaults.widths(1) if widths is None else widths)
        )
        style = NETWORK if self._prepares else RAW
        return Body(widths, activations, checks.float_dtype(self.dtype), style)

    def _automatic(self, given: dict[str, Any], problem: Problem, state: State) -> dict[str, Any]:
        if defaults.is_tuned(given, self._prepares):
            return defaults.tuned(given, problem, state)
        return defaults.textbook(given)

    def _narrowed(
        self, given: dict[str, Any], preprocessor: Preprocessor, problem: Problem
    ) -> tuple[Preprocessor, Problem]:
        plain, source = Prepared(preprocessor, problem.data.source).without_ramps()
        is_open = plain is not preprocessor and defaults.is_tuned(given, self._prepares)
        if not (is_open and defaults.is_smooth(problem, source, given["n_jobs"])):
            return preprocessor, problem
        sizes = (source.inputs, *problem.architecture.sizes[1:])
        architecture = replace(problem.architecture, sizes=sizes)
        data = replace(problem.data, source=source)
        return plain, replace(problem, architecture=architecture, data=data)

    def _first_theta(self, given: dict[str, Any], architecture: Architecture, seed: int) -> Array:
        if defaults.is_tuned(given, self._prepares):
            return defaults.tuned_start(architecture, seed)
        return architecture.initial_theta(seed)


@dataclass(eq=False, repr=False, kw_only=True)
class MLPRegressor(Regression, MLP):
    __doc__ = f"""A neural network that predicts one or several quantities from a raw table.

    Parameters
    ----------
    {_MLP_DOC}
    {REGRESSION_DOC}
    {PARAMETERS_DOC}

    Examples
    --------
    >>> X = np.linspace(-3, 3, 200)[:, None]
    >>> model = MLPRegressor(random_state=0).fit(X, np.sin(X[:, 0]))
    >>> model.predict([[np.pi / 2]]).round(1)
    array([1.])
    """


@dataclass(eq=False, repr=False, kw_only=True)
class MLPClassifier(Classification, MLP):
    __doc__ = f"""A neural network that predicts classes from a raw table.

    Parameters
    ----------
    {_MLP_DOC}
    {CLASSIFICATION_DOC}
    label_smoothing : float or "auto"
        The share of each target that is spread over all classes.
    {PARAMETERS_DOC}

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "differ", "differ", "same"]
    >>> MLPClassifier(random_state=0).fit(X, y).predict([[1, 0]]).tolist()
    ['differ']
    """

    label_smoothing: float | str = "auto"
