"""Regression and classification over a network: what y means, and what is predicted."""

from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from fastml.checks import Array
from fastml.estimators import targets
from fastml.estimators.neural import Body, Call, NetworkEstimator
from fastml.estimators.targets import Labels, Scaling
from fastml.inference import Link
from fastml.kernels.prediction import BINARY, CHANCE, CLASS, EXPONENTIAL, SCORE, SOFTMAX
from fastml.losses import REGRESSION_LOSSES, Loss, Targets
from fastml.preprocessing import RAW, UNCENTRED

_SCORES, _CLASS, _BINARY = Link(SCORE, flat=True), Link(CLASS, flat=True), Link(BINARY)
_QUANTITIES = {
    (is_count, is_flat): Link(EXPONENTIAL if is_count else SCORE, is_flat)
    for is_count in (False, True)
    for is_flat in (False, True)
}

REGRESSION_DOC = """loss : "squared_error", "absolute_error", "huber", "quantile" or "poisson"
    huber_delta : float
        Where the Huber loss turns from square to straight, in the units of y.
    quantile : float
        The quantile that `loss="quantile"` predicts."""

CLASSIFICATION_DOC = """loss : "log_loss"
        Cross-entropy. A 2-D y of zeros and ones is a multilabel target.
    class_weight : dict, "balanced" or None"""


@dataclass(eq=False, repr=False, kw_only=True)
class Regression(RegressorMixin, NetworkEstimator):
    loss: str = "squared_error"
    huber_delta: float = 1.0
    quantile: float = 0.5

    @available_if(NetworkEstimator._can_stream)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One epoch over a chunk. Scaling rests on the mean and deviation of all chunks so far."""
        return self._fit(Call(X, y, sample_weight, is_stream=True))

    def predict(self, X: Any) -> Array:
        """In float64 and the units of y, with as many dimensions as y had."""
        model = self._model
        is_flat = model.coding.is_flat  # type: ignore[union-attr]
        return model.predict(X, _QUANTITIES[model.network.loss == "poisson", is_flat], self.n_jobs)

    def _checked_loss(self) -> Loss:
        return Loss.checked(self.loss, self.huber_delta, self.quantile, REGRESSION_LOSSES)

    def _learn_targets(
        self, call: Call, body: Body, rows: int, weights: Array | None, earlier: Scaling | None
    ) -> tuple[Scaling, Targets]:
        y, is_count = self._read("y", call.y, rows), self.loss == "poisson"
        if earlier and is_count != (self.network_.loss == "poisson"):
            raise ValueError("loss cannot change to or from 'poisson' when training goes on.")
        scaling, has_intercept = earlier or Scaling.identity(y), body.style != UNCENTRED
        # Under a logarithmic link the scale is itself an intercept.
        if (
            body.style != RAW
            and (not earlier or earlier.stream)
            and (has_intercept or not is_count)
        ):
            scaling = scaling.learnt(
                y,
                weights,
                centred=has_intercept and not is_count,
                robust=self.loss not in ("squared_error", "poisson"),
                is_stream=call.is_stream or earlier is not None,
            )
        return scaling, Targets(scaling.encode("y", y, body.dtype), scaling.scales, weights)

    def _targets(
        self, name: str, y: Any, rows: int, weights: Array | None, coding: Scaling
    ) -> Targets:
        values = coding.encode(name, self._read(name, y, rows), self._body().dtype)
        return Targets(values, coding.scales, weights)

    def _read(self, name: str, y: Any, rows: int) -> Array:
        values = targets.read_quantities(name, y, rows)
        if self.loss == "poisson" and values.min() < 0:
            raise ValueError(f"{name} holds {values.min()}; loss='poisson' takes nothing negative.")
        return values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class Classification(ClassifierMixin, NetworkEstimator):
    loss: str = "log_loss"
    class_weight: dict[Any, float] | str | None = None

    @available_if(NetworkEstimator._can_stream)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One epoch over a chunk; the first call lists all `classes`.

        Scaling rests on the mean and deviation of all chunks so far.
        """
        targets.require_classes(classes, not self.__sklearn_is_fitted__())
        return self._fit(Call(X, y, sample_weight, is_stream=True, classes=classes))

    @property
    def _labels(self) -> Labels:
        return cast(Labels, self._model.coding)

    @property
    def classes_(self) -> Array:
        return self._labels.classes

    def decision_function(self, X: Any) -> Array:
        """Logits: one a class, or for two classes a single one that favours the second."""
        return self._model.predict(X, _SCORES, self.n_jobs)

    def predict(self, X: Any) -> Array:
        labels = self._labels
        if labels.indicator is not None:
            return (self.decision_function(X) > 0).astype(labels.indicator)
        return labels.classes[self._model.predict(X, _CLASS, self.n_jobs)]

    def predict_proba(self, X: Any) -> Array:
        """(rows, classes) probabilities."""
        labels = self._labels
        if labels.indicator is not None:
            return self._model.predict(X, Link(CHANCE), self.n_jobs)
        link = _BINARY if len(labels.classes) == 2 else Link(SOFTMAX)
        return self._model.predict(X, link, self.n_jobs)

    def predict_log_proba(self, X: Any) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _checked_loss(self) -> Loss:
        return Loss.checked(self.loss, 1.0, 0.5, ("log_loss",))

    def _learn_targets(
        self, call: Call, body: Body, rows: int, weights: Array | None, earlier: Labels | None
    ) -> tuple[Labels, Targets]:
        labels, codes = targets.learn_labels(call.y, rows, earlier, call.classes, multilabel=True)
        return labels, self._encoded(labels, codes, weights, call.is_stream)

    def _targets(
        self, name: str, y: Any, rows: int, weights: Array | None, coding: Labels
    ) -> Targets:
        codes = coding.codes(name, *targets.read_labels(name, y, rows, multilabel=True))
        return self._encoded(coding, codes, weights, is_stream=False)

    def _encoded(
        self, labels: Labels, codes: Array, weights: Array | None, is_stream: bool
    ) -> Targets:
        weights = targets.row_weights(self.class_weight, labels, codes, weights, is_stream)
        if labels.indicator is not None or labels.outputs == 1:
            codes = np.ascontiguousarray(codes.reshape(len(codes), -1), self._body().dtype)
        return Targets(codes, labels.scales, weights)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
