"""Networks and linear models in the one form that a landscape needs."""

import re
from typing import Any

import numpy as np

from fastml import checks, losses
from fastml.architecture import Architecture
from fastml.checks import Array
from fastml.estimators import targets
from fastml.estimators.explanation import LinearTerms, in_prepared_units, in_user_units
from fastml.estimators.linear import Linear
from fastml.estimators.model import score_units
from fastml.estimators.neural import NetworkEstimator
from fastml.inference import Inference, Link
from fastml.kernels.prediction import SCORE
from fastml.losses import Loss, Targets
from fastml.network import Network
from fastml.source import Source
from fastml.surfaces.planes import random_directions
from fastml.surfaces.points import ZERO_ONE
from fastml.sweep import Dataset

_INDEXED = re.compile(r"(\w+)((?:\[[-\d, ]+\])*)")


def subject_of(name: str, model: Any) -> "Subject":
    kinds = [
        (Network, Subject),
        (Linear, LinearSubject),
        (NetworkEstimator, EstimatorSubject),
        (LinearTerms, HalfspaceSubject),
    ]
    for kind, subject in kinds:
        if isinstance(model, kind):
            return subject(model)
    raise TypeError(
        f"{name} must be a fastml network, linear model or perceptron; got {type(model).__name__}."
    )


class Subject:
    """A `Network`. `theta` and directions are in the units that the user sees."""

    example = "'weights[0][2, 1]' or 'biases[1][0]'"

    def __init__(self, model: Any) -> None:
        self.model, network = model, self._network(model)
        self.architecture, self.loss = network.architecture, network.objective
        self.engine_theta = checks.finite("theta", network.theta.astype(np.float64))

    def _network(self, model: Any) -> Network:
        return model

    @property
    def theta(self) -> Array:
        return self.engine_theta

    def path(self) -> Array | None:
        """(points, parameters)"""
        return None

    def dataset(self, X: Any, y: Any, sample_weight: Any) -> Dataset:
        source, outputs = self.model._source(X), self.architecture.sizes[-1]
        values = losses.check_targets(y, self.loss, (source.rows, outputs), self.architecture.dtype)
        weights = checks.sample_weight(sample_weight, source.rows)
        return Dataset(source, Targets(values, np.ones(outputs), weights))

    def for_engine(self, direction: Array) -> Array:
        return direction

    def random_directions(self, count: int, seed: int) -> Array:
        return random_directions(self.architecture, self.engine_theta, count, seed)

    def meaning(self) -> list[Any]:
        """What must agree for another model's parameters to mean the same."""
        return [self.architecture.sizes, self.architecture.activations]

    def reach(self, place: int, source: Source) -> float:
        """How far to vary one parameter: past zero, and as far as its layer's weights spread."""
        ends = np.cumsum([(inputs + 1) * units for inputs, units in self.architecture.shapes])
        layer = np.split(self.theta, ends)[np.searchsorted(ends, place, side="right")]
        return max(1.5 * abs(float(self.theta[place])), 3 * _root_mean_square(layer)) or 1.0

    def place_of(self, parameter: Any) -> int:
        """The position in θ of a parameter, named as the model's attributes index it."""
        if not isinstance(parameter, str):
            return checks.integer("Each of parameters", parameter, 0, len(self.engine_theta) - 1)
        try:
            match: Any = _INDEXED.fullmatch(parameter)
            found, indices = self._places()[match[1]], re.findall(r"-?\d+", match[2])
            for index in indices:
                found = found[int(index)]
            return int(np.asarray(found).item())
        except (TypeError, LookupError, ValueError):
            raise ValueError(
                f"{parameter!r} is not one parameter of this model, whose layers have the sizes "
                f"{list(self.architecture.sizes)}. Write, for example, {self.example}."
            ) from None

    def _places(self) -> dict[str, Any]:
        weights, biases = self.architecture.split(np.arange(len(self.engine_theta)))
        return {"weights": weights, "biases": biases, "coefs_": weights, "intercepts_": biases}


class EstimatorSubject(Subject):
    """An MLP. Its θ acts on the prepared columns."""

    example = "'coefs_[0][2, 1]' or 'intercepts_[1][0]'"

    def _network(self, model: Any) -> Network:
        return model.network_

    def path(self) -> Array | None:
        return None if self.model.path_ is None else self.model.path_.thetas

    def dataset(self, X: Any, y: Any, sample_weight: Any) -> Dataset:
        return self.model._dataset(X, y, sample_weight)

    def meaning(self) -> list[Any]:
        encoding, coding = self.model.preprocessor_.encoding, self.model._model.coding
        scaling = [encoding.centres, encoding.scales, getattr(encoding.features, "curves", None)]
        return [*super().meaning(), *self._names(), *scaling, coding.offsets, coding.scales]

    def _names(self) -> list[Any]:
        return [
            self.model.preprocessor_.get_feature_names_out(),
            getattr(self.model, "classes_", 0),
        ]


class LinearSubject(EstimatorSubject):
    """θ holds `coef_`, feature by feature, and then `intercept_`: both in the user's units."""

    example = "'coef_[0]', 'coef_[2, 0]' with several outputs, 'intercept_' or one of coef_names_"

    def _units(self) -> tuple[Array, Array]:
        return score_units(self.model._model.coding, self.loss.name)

    def _for_user(self, vector: Array, is_point: bool = True) -> Array:
        ([weights], [biases]), (factors, shifts) = self.architecture.split(vector), self._units()
        terms = weights * factors, biases * factors + shifts * is_point
        coef, intercept = in_user_units(self.model.preprocessor_, *terms)
        return np.append(coef.T, intercept)

    @property
    def theta(self) -> Array:
        return self._for_user(self.engine_theta)

    def path(self) -> Array | None:
        thetas = super().path()
        return None if thetas is None else np.array([self._for_user(theta) for theta in thetas])

    def for_engine(self, direction: Array) -> Array:
        [weights], [biases] = self.architecture.split(direction)
        prepared = in_prepared_units(self.model.preprocessor_, weights.T, biases)
        return (prepared / self._units()[0]).ravel()

    def random_directions(self, count: int, seed: int) -> Array:
        """Drawn for the prepared columns, so that no column's unit makes it dominate."""
        drawn = super().random_directions(count, seed)
        return np.array([self._for_user(direction, is_point=False) for direction in drawn])

    def meaning(self) -> list[Any]:
        return [*Subject.meaning(self), *self._names(), self.loss.name == "poisson"]

    def reach(self, place: int, source: Source) -> float:
        """Far enough to change the scores by more than their own size."""

        def size_of_scores(theta: Array) -> float:
            held = Network.from_parts(self.architecture, self.loss, theta).theta
            scores = Inference(self.architecture, held).predict(source, Link(SCORE), None)
            return _root_mean_square(scores)

        effect = size_of_scores(self.for_engine(np.eye(1, len(self.engine_theta), place)[0]))
        return 1.5 * max(size_of_scores(self.engine_theta), 1.0) / effect if effect else 1.0

    def place_of(self, parameter: Any) -> int:
        names = self.model.coef_names_.tolist()
        if not (isinstance(parameter, str) and parameter in names):
            return super().place_of(parameter)
        if self.architecture.sizes[-1] > 1:
            raise ValueError(
                f"{parameter!r} has a coefficient for each output; "
                f"name one, such as 'coef_[0, {names.index(parameter)}]'."
            )
        return names.index(parameter)

    def _places(self) -> dict[str, Any]:
        [weights], [biases] = self.architecture.split(np.arange(len(self.engine_theta)))
        coef = weights.T.reshape(self.model.coef_.shape)
        return {"coef_": coef, "intercept_": biases, "w": coef, "b": biases}


class HalfspaceSubject(LinearSubject):
    """A perceptron or a pocket, whose loss is the 0/1 error."""

    def _network(self, model: LinearTerms) -> Network:
        weights, biases = model._terms()
        architecture = Architecture(weights.shape, (), np.dtype(np.float64))
        return Network.from_parts(architecture, Loss(ZERO_ONE), np.append(weights, biases))

    def _units(self) -> tuple[Array, Array]:
        labels = self.model._model.labels
        return labels.scales, labels.offsets

    def path(self) -> Array | None:
        """With more than two classes each walks alone, so there is no one path."""
        path = self.model.path_
        is_single = path is not None and self.architecture.sizes[-1] == 1
        return np.column_stack([path.coefs, path.intercepts]) if is_single else None

    def dataset(self, X: Any, y: Any, sample_weight: Any) -> Dataset:
        source, labels = self.model.preprocessor_.checked_source(X), self.model._model.labels
        codes = labels.codes("y", *targets.read_labels("y", y, source.rows))
        weights = checks.sample_weight(sample_weight, source.rows)
        weights = targets.row_weights(self.model.class_weight, labels, codes, weights)
        values = codes[:, None] if labels.outputs == 1 else codes
        return Dataset(source, Targets(values, labels.scales, weights))


def _root_mean_square(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))
