"""A fitted model as a part of someone else's computation."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastml import checks
from fastml.checks import Array
from fastml.estimators.targets import Labels, Scaling
from fastml.inference import Inference, Link
from fastml.kernels.prediction import BINARY, CHANCE, CLASS, EXPONENTIAL, SCORE, SOFTMAX
from fastml.network import Network
from fastml.preprocessing import Preprocessor
from fastml.source import Source

if TYPE_CHECKING:
    from fastml.row_predictor import RowPredictor


class Flow(NamedTuple):
    """All that lies between a raw row and its prediction."""

    preprocessor: Preprocessor
    network: Network
    coding: Scaling | Labels

    @classmethod
    def of_scores(
        cls, preprocessor: Preprocessor, weights: Array, biases: Array, labels: Labels
    ) -> "Flow":
        """For a linear classifier's (features, outputs) weights."""
        network = Network(weights.shape, loss="log_loss", dtype=np.float64, random_state=0)
        network.theta = np.append(weights, biases)
        return cls(preprocessor, network, labels)

    @property
    def links(self) -> dict[str, Link]:
        """By the names that an estimator may have for them."""
        coding = self.coding
        if isinstance(coding, Scaling):
            code = EXPONENTIAL if self.network.loss == "poisson" else SCORE
            return dict.fromkeys(("predict", "transform"), Link(code, coding.is_flat))
        links = {"decision_function": Link(SCORE, flat=True)}
        if coding.indicator is not None:
            return links | {"predict_proba": Link(CHANCE)}
        chances = Link(BINARY if self.network.sizes[-1] == 1 else SOFTMAX)
        return {"predict": Link(CLASS, flat=True), **links, "predict_proba": chances}


class Embeddable:
    """For estimators that predict through a network, with or without hidden layers."""

    def _flow(self) -> Flow:
        model = self._model  # type: ignore[attr-defined]
        return Flow(model.preprocessor, model.network, model.coding)

    def _links(self, flow: Flow) -> dict[str, Link]:
        return {method: link for method, link in flow.links.items() if hasattr(self, method)}

    def njit_predictor(self, method: str | None = None) -> "RowPredictor":
        """A copy of the model whose `.predict(row)` your own `@njit` functions can call.

        It gives what `method` gives for one row, preprocessing included: by default "predict", or
        an autoencoder's "transform". A class comes as its place in `classes_`.
        """
        from fastml.row_predictor import RowPredictor

        preprocessor, network, coding = flow = self._flow()
        link = _chosen(method, self._links(flow))
        return RowPredictor(preprocessor, network, coding.offsets, coding.scales, link)

    def input_gradient(self, X: Any, method: str | None = None) -> Array:
        """The derivative of `method(X)` by each column that the model was fitted on, in its units.

        `method` is "predict" for a regressor, and "decision_function" (the default) or
        "predict_proba" for a classifier. The result has the shape of `method(X)`, then an axis of
        columns. Dates count in days. Categories and missing values get 0.
        """
        from fastml.sensitivity import score_gradients

        preprocessor, network, coding = flow = self._flow()
        links = {name: link for name, link in self._links(flow).items() if link.code != CLASS}
        link, cells = _chosen(method, links), preprocessor.cells(X)
        with np.errstate(over="ignore", invalid="ignore"):
            gradients = score_gradients(preprocessor, network, cells) * coding.scales[:, None]
            if link.code != SCORE:
                inference = Inference(network.architecture, network.theta)
                values = inference.predict(Source(cells, preprocessor.encoding), link, None)
                gradients = _through_link(link.code, values, gradients)
        checks.finite("The gradient", gradients)
        return gradients[:, 0] if link.flat and gradients.shape[1] == 1 else gradients


def _chosen(method: str | None, links: dict[str, Link]) -> Link:
    return links[next(iter(links)) if method is None else checks.option("method", method, links)]


def _through_link(code: int, values: Array, gradients: Array) -> Array:
    """From the gradients of the scores to those of `values`, which the link made of them."""
    values = values.reshape(len(values), -1, 1)
    if code == BINARY:
        return gradients * values.prod(axis=1, keepdims=True) * [[-1], [1]]
    if code == SOFTMAX:
        return values * (gradients - np.sum(values * gradients, axis=1, keepdims=True))
    return gradients * (values * (1 - values) if code == CHANCE else values)
