"""An autoencoder: a network that must pass its own input through a narrow layer."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from fastml import checks, matrices, stages
from fastml.architecture import MAX_WIDTH, Architecture, check_activations, check_sizes
from fastml.checks import Array
from fastml.estimators import defaults
from fastml.estimators.embedding import Flow
from fastml.estimators.model import Model
from fastml.estimators.neural import Body, Call, Coding, NetworkEstimator
from fastml.estimators.recipes import DECAYING, PARAMETERS_DOC
from fastml.estimators.targets import Scaling
from fastml.estimators.units import standardises
from fastml.gradient import mean_loss
from fastml.inference import Inference, Link
from fastml.kernels.prediction import SCORE
from fastml.losses import Loss, Targets
from fastml.moments import inverse
from fastml.network import Network
from fastml.preprocessing import LINEAR, RAW, Preprocessor, Table
from fastml.source import Source
from fastml.sweep import Dataset
from fastml.training import Callback, Problem, State

_VALUES = Link(SCORE)
_RATE, _BATCH, _LEAST_EPOCHS, _LEAST_UPDATES = 0.1, 128, 10, 1500


@dataclass(eq=False, repr=False)
class Autoencoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NetworkEstimator):
    __doc__ = f"""Learns a few features from which the rows can be rebuilt: a PCA that bends.

    With `preprocess="auto"`, a table of numbers is centred and scaled as a whole, so the error is
    in its own units, as for PCA. A table with text or dates has each column standardised, and
    `preprocess="standardize"` does that to any table.

    Parameters
    ----------
    n_components : int
        The width of the middle layer, which is linear.
    hidden_layer_sizes : sequence of int
        The encoder's layers before it. The decoder mirrors them.
    activation : str or sequence of str
        As for `MLPRegressor`.
    dtype : "float32" or "float64"
    solver : "adam", "sgd" or "lbfgs"
    {PARAMETERS_DOC}

    Examples
    --------
    >>> t = np.linspace(-1, 1, 200)
    >>> X = np.column_stack([t, t**2])
    >>> model = Autoencoder(1, random_state=0).fit(X)
    >>> model.inverse_transform(model.transform([[0.7, 0.49]])).round(1)
    array([[0.7, 0.5]])
    """

    n_components: int = 2
    hidden_layer_sizes: Sequence[int] | int = (128,)
    activation: str | Sequence[str] = "silu"
    _: KW_ONLY
    dtype: Any = "float32"

    _solvers: ClassVar[tuple[str, ...]] = ("adam", "sgd", "lbfgs")

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        callback: Callback | None = None,
    ) -> Self:
        """Learn from a frame, an array or a sparse matrix, which is made dense. `y` is ignored."""
        return self._fit(Call(X, None, sample_weight, X_val, X_val, callback))

    def transform(self, X: Any) -> Array:
        """(rows, n_components) features."""
        encoder = Inference(*self._half(is_decoder=False))
        parts = [
            encoder.predict(rows, _VALUES, self.n_jobs) for rows in self.preprocessor_.sources(X)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def inverse_transform(self, X: Any) -> Array:
        """Rows in the user's units; `preprocessor_.get_feature_names_out()` names their columns."""
        coding = self._model.coding
        decoder = Inference(*self._half(is_decoder=True), coding.offsets, coding.scales)
        codes = matrices.as_matrix("X", X)
        matrices.check_finite("X", codes)
        return decoder.predict(Source(codes), _VALUES, self.n_jobs)

    def reconstruction_error(self, X: Any) -> Array:
        """Each row's mean squared error: large for rows unlike those of the fit."""
        model, errors = self._model, []
        for source in model.preprocessor.sources(X):
            rows = _dense(stages.encoded(source, model.network.dtype))
            with np.errstate(over="ignore"):
                misses = (model.network.forward(rows) - rows) * _error_units(model.preprocessor)
                errors.append(np.vecdot(misses, misses) / rows.shape[1])
        return checks.finite("The squared error of X", np.concatenate(errors))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the mean of `reconstruction_error`."""
        network, data = self.network_, self._dataset(X, y, sample_weight)
        return -mean_loss(network.architecture, network.theta, network.objective, data, self.n_jobs)

    def _half(self, is_decoder: bool) -> tuple[Architecture, Array]:
        network = self.network_
        sizes, names, middle = network.sizes, network.activation, len(network.sizes) // 2
        encoder = Architecture(sizes[: middle + 1], names[: middle - 1], network.dtype)
        if is_decoder:
            decoder = Architecture(sizes[middle:], names[middle:], network.dtype)
            return decoder, network.theta[encoder.parameter_count :]
        return encoder, network.theta[: encoder.parameter_count]

    def _flow(self) -> Flow:
        architecture, theta = self._half(is_decoder=False)
        encoder = Network.from_parts(architecture, self._checked_loss(), theta)
        return Flow(self.preprocessor_, encoder, Scaling.identity(np.zeros((1, encoder.sizes[-1]))))

    @property
    def _n_features_out(self) -> int:
        return self.network_.sizes[len(self.network_.sizes) // 2]

    # What `NetworkEstimator` leaves open.

    def _checked_loss(self) -> Loss:
        return Loss("squared_error")

    def _body(self) -> Body:
        widths = check_sizes("hidden_layer_sizes", self.hidden_layer_sizes)
        names = check_activations(self.activation, len(widths))
        middle = checks.integer("n_components", self.n_components, high=MAX_WIDTH)
        return Body(
            (*widths, middle, *widths[::-1]),
            (*names, "identity", *names[::-1]),
            checks.float_dtype(self.dtype),
            RAW if self.preprocess is None else LINEAR,
        )

    def _first_theta(self, given: dict[str, Any], architecture: Architecture, seed: int) -> Array:
        return architecture.initial_theta(seed)

    def _automatic(self, given: dict[str, Any], problem: Problem, state: State) -> dict[str, Any]:
        if not defaults.is_tuned(given, self.preprocess is not None):
            return defaults.textbook(given)
        batches = math.ceil(problem.data.rows / given.get("batch_size", _BATCH))
        rate = _RATE if given.get("schedule", "linear") in DECAYING else _RATE / 5
        return {
            "rates": tuple(rate / math.sqrt(inputs) for inputs, _ in problem.architecture.shapes),
            "schedule": "linear",
            "batch_size": _BATCH,
            "epochs": max(_LEAST_EPOCHS, math.ceil(_LEAST_UPDATES / batches)),
            "beta_2": 0.99,
        }

    def _prepare(
        self, call: Call, body: Body, earlier: Model | None
    ) -> tuple[Preprocessor, Coding, Dataset]:
        table = Table(
            _dense(matrices.as_matrix("X", call.X)) if matrices.is_sparse(call.X) else call.X
        )
        weights = checks.sample_weight(call.sample_weight, table.shape[0])
        preprocessor = earlier.preprocessor if earlier else self._preprocessor(table, body, weights)
        offsets, factors = preprocessor.affine()
        coding = Scaling(offsets, inverse(factors), is_flat=False)
        if not matrices.is_mapped(table.matrix):
            return preprocessor, coding, _own_targets(preprocessor, table, weights)
        source = preprocessor.checked_source(table)
        shape = np.broadcast_to(0.0, (source.rows, source.inputs))
        targets = Targets(shape, _error_units(preprocessor), weights, are_inputs=True)
        return preprocessor, coding, Dataset(source, targets)

    def _preprocessor(self, table: Table, body: Body, weights: Array | None) -> Preprocessor:
        each_apart = standardises(self.preprocess, table)
        fitted, _ = Preprocessor.fit(
            table, body.style, body.dtype, weights, owner="Autoencoder", in_place=True
        )
        if each_apart or (scales := fitted.encoding.scales) is None or not scales.any():
            return fitted
        if scales[scales > 0].min() < 1e-150:
            raise ValueError(
                "X spreads too far for its squared errors to fit in float64: rescale it, "
                "or use preprocess='standardize'."
            )
        common = np.sqrt(len(scales)) / np.hypot.reduce(inverse(scales))
        return replace(
            fitted, encoding=replace(fitted.encoding, scales=np.full(len(scales), common))
        )

    def _held_out(self, call: Call, preprocessor: Preprocessor, coding: Coding) -> Dataset:
        return _own_targets(preprocessor, call.X_val, None)

    def _dataset(self, X: Any, y: Any = None, sample_weight: Any = None) -> Dataset:
        table = Table(X)
        weights = checks.sample_weight(sample_weight, table.shape[0])
        return _own_targets(self.preprocessor_, table, weights)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags


def _dense(matrix: Any) -> Array:
    if not matrices.is_sparse(matrix):
        return matrix
    checks.memory(16.0 * math.prod(matrix.shape), "X as dense rows")
    return matrix.toarray()


def _error_units(preprocessor: Preprocessor) -> Array:
    """The user's unit if all columns were scaled alike; if not, each one's deviation counts 1."""
    scales = preprocessor.encoding.scales
    shared = np.unique([] if scales is None else scales[scales > 0])
    is_shared = len(shared) == 1 and preprocessor.schema.is_numeric
    return np.full(preprocessor.feature_count, 1 / shared[0] if is_shared else 1.0)


def _own_targets(preprocessor: Preprocessor, X: Any, weights: Array | None) -> Dataset:
    rows = _dense(preprocessor.transform(X))
    return Dataset(Source(rows), Targets(rows, _error_units(preprocessor), weights))
