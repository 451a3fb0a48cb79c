"""The fitted record of a network or a linear model."""

import functools
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from fastml.checks import Array
from fastml.estimators.targets import Labels, Scaling
from fastml.inference import Inference, Link
from fastml.network import Network
from fastml.preprocessing import Preprocessor
from fastml.training import State


@dataclass(frozen=True, eq=False)
class Model:
    """Raw rows pass through `preprocessor`, `network` and `coding` in turn."""

    preprocessor: Preprocessor
    network: Network
    coding: Scaling | Labels
    state: State

    def __post_init__(self) -> None:
        sizes = self.network.sizes
        if (sizes[0], sizes[-1]) != (self.preprocessor.feature_count, self.coding.outputs):
            raise ValueError("The network does not fit the columns and the targets.")

    def __reduce__(self) -> tuple[Any, ...]:  # leaves out `inference`, which holds addresses
        return Model, tuple(getattr(self, field.name) for field in fields(self))

    @functools.cached_property
    def inference(self) -> Inference:
        network, coding = self.network, self.coding
        return Inference(network.architecture, network.theta, coding.offsets, coding.scales)

    def predict(self, X: Any, link: Link, n_jobs: Any) -> Array:
        inference = self.inference
        result = inference.try_shortcut(X, link)
        if result is not None:
            return result
        preprocessor = self.preprocessor
        parts = [inference.predict(source, link, n_jobs) for source in preprocessor.sources(X)]
        if preprocessor.schema.is_numeric:
            inference.add_shortcut(X, preprocessor.encoding, link)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def resumed(self, preprocessor: Preprocessor) -> State:
        """The state to go on from. Features that `preprocessor` has gained start at zero."""
        state, theta = self.state, self.network.theta
        if not np.array_equal(theta, state.result):  # the user has edited the weights
            state = replace(state, theta=theta.copy(), best_theta=None, best_epoch=0)
        if np.array_equal(preprocessor.feature_keys, self.preprocessor.feature_keys):
            return state
        inputs, units = self.network.sizes[:2]

        def widened(vector: Array) -> Array:
            first, rest = np.split(vector, [inputs * units])
            carried = preprocessor.carry(self.preprocessor, first.reshape(inputs, units))
            return np.concatenate([carried.ravel(), rest])

        names = ("theta", "best_theta", "first_moments", "second_moments")
        vectors = {name: getattr(state, name) for name in names}
        grown: dict[str, Any] = {n: widened(v) for n, v in vectors.items() if v is not None}
        return replace(state, path=None, **grown)


def score_units(coding: Scaling | Labels, loss: str) -> tuple[Array, Array]:
    """(factors, shifts) from the network's scores to the user's."""
    if loss == "poisson":
        return np.ones(coding.outputs), np.log(coding.scales)
    return coding.scales, coding.offsets
