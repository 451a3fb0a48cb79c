"""The plot methods of networks and linear models."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastml import checks, matrices, plots, stages
from fastml.checks import Array
from fastml.estimators import targets
from fastml.estimators.model import Model, score_units
from fastml.estimators.targets import Labels
from fastml.plots.curves import CurveArtists
from fastml.plots.units import UnitArtists
from fastml.preprocessing import Table
from fastml.source import Source

_CURVE_POINTS = 400


class Pictures:
    """For estimators whose fitted record is a `Model`."""

    if TYPE_CHECKING:

        @property
        def _model(self) -> Model: ...

    def plot_curves(self, ax: Any = None, *, log: bool | str = "auto") -> CurveArtists:
        """Draw the training and the validation loss of each epoch, and mark the best epoch."""
        model, state = self._model, self._model.state
        if not state.losses:
            raise ValueError("This fit took no epochs, so there is no curve: use solver='sgd'.")
        validation = state.validation_losses[-len(state.losses) :]
        return plots.plot_curves(state.losses, validation, loss=model.network.loss, log=log, ax=ax)

    def plot_units(self, X: Any, y: Any = None, ax: Any = None, *, output: int = 0) -> UnitArtists:
        """Draw a model of one numeric column as a constant plus its last hidden layer's units.

        The curves span the range of X. They are in the units of y; a classifier's add up to its
        logit, and those for `loss="poisson"` to the logarithm of the prediction, beside which
        y is not drawn. `output` picks one of several outputs or classes.
        """
        model, schema = self._model, self._model.preprocessor.schema
        if schema.width != 1 or not schema.is_numeric:
            raise ValueError("plot_units draws a model that was fitted on one column of numbers.")
        checks.integer("output", output, 0, model.coding.outputs - 1)
        x = _only_column(model, X)
        along = np.linspace(np.nanmin(x), np.nanmax(x), _CURVE_POINTS)
        height, data = "logit" if isinstance(model.coding, Labels) else "log of the mean", None
        if not isinstance(model.coding, Labels) and model.network.loss != "poisson":
            height = str(getattr(y, "name", None) or "y")
            if y is not None:
                values = targets.read_quantities("y", y, len(x))
                data = x, model.coding._columns("y", values)[:, output]
        names = (schema.names[0] if schema.names else "x", height)
        return plots.plot_units(along, *_parts(model, along, output), data=data, names=names, ax=ax)


def _only_column(model: Model, X: Any) -> Array:
    model.preprocessor.checked_source(X)
    table = Table(X)
    if matrices.is_sparse(table.matrix):
        return X.toarray().ravel()
    (place,) = table.places_of(model.preprocessor.schema.names, 1, "the model")
    x = checks.numeric("X", table.column(place).read(slice(None))).astype(np.float64)
    if np.isnan(x).all():
        raise ValueError("X holds only missing values, so there is no range to draw.")
    return x


def _parts(model: Model, x: Array, output: int) -> tuple[Array, float]:
    """What each unit adds to the score at each x, and the constant, in the user's units."""
    network, source = model.network, Source(x[:, None], model.preprocessor.encoding)
    hidden = stages.hidden_activations(network.architecture, network.theta, source)
    units = hidden[-1] if hidden else stages.encoded(source, network.dtype)
    factor, shift = (each[output] for each in score_units(model.coding, network.loss))
    weights, bias = network.weights[-1][:, output], float(network.biases[-1][output])
    return units * (weights.astype(np.float64) * factor), float(bias * factor + shift)
