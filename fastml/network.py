"""A network's parameters, and the passes through it. Nothing here imports scikit-learn."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastml import checks, losses, matrices, stages
from fastml.architecture import Architecture, check_activations, check_sizes
from fastml.checks import Array
from fastml.errors import DivergenceError
from fastml.gradient import full_gradient
from fastml.inference import Inference, Link
from fastml.kernels.memory import aligned_zeros
from fastml.kernels.prediction import SCORE
from fastml.losses import Loss, Targets
from fastml.source import Source
from fastml.sweep import Dataset

_SCORES = Link(SCORE)


class Network:
    """A fully connected network: `a ← σ(a·W + b)` for each hidden layer, then `a·W + b`.

    Parameters
    ----------
    sizes : sequence of int
        Inputs, the width of each hidden layer, outputs.
    activation : str or sequence of str
        "identity", "sigmoid" (or "logistic"), "hard_sigmoid", "relu", "tanh" or "silu";
        one for all hidden layers, or one each.
    loss : str
        "squared_error", "absolute_error", "huber", "quantile" and "poisson" are means over
        rows and outputs; for "poisson" the output is the logarithm of the mean.
        "log_loss" is the cross-entropy of a sigmoid (one output) or of a softmax (several).
        "multilabel_log_loss" sums a sigmoid's cross-entropy over the outputs.
    dtype : "float32" or "float64"
    random_state : int, NumPy generator or None
    huber_delta, quantile : float
        The settings of the losses of those names.

    Examples
    --------
    >>> network = Network([1, 8, 1], "tanh", random_state=0)
    >>> X = np.linspace(-1, 1, 50)[:, None]
    >>> for _ in range(500):
    ...     loss, gradient = network.loss_and_gradient(X, X**2)
    ...     network.theta -= 0.2 * gradient
    >>> loss < 0.01
    True
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str | Sequence[str] = "relu",
        loss: str = "squared_error",
        dtype: Any = "float32",
        random_state: Any = None,
        *,
        huber_delta: float = 1.0,
        quantile: float = 0.5,
    ) -> None:
        widths = check_sizes("sizes", sizes)
        if len(widths) < 2:
            raise ValueError(f"sizes must list at least the inputs and the outputs; got {sizes!r}.")
        activations = check_activations(activation, len(widths) - 2)
        architecture = Architecture(widths, activations, checks.float_dtype(dtype))
        architecture.check_memory("sizes", copies=4)
        objective = Loss.checked(loss, huber_delta, quantile)
        self._adopt(architecture, objective, architecture.initial_theta(checks.seed(random_state)))

    @classmethod
    def from_parts(cls, architecture: Architecture, objective: Loss, theta: Array) -> "Network":
        network = cls.__new__(cls)
        network._adopt(architecture, objective, theta)
        return network

    def _adopt(self, architecture: Architecture, objective: Loss, theta: Array) -> None:
        self._architecture, self._objective = architecture, objective
        self._theta = aligned_zeros(architecture.parameter_count, architecture.dtype)
        self._theta[:] = theta
        self._inference = Inference(architecture, self._theta)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_parts, (self._architecture, self._objective, self._theta)

    def __repr__(self) -> str:
        return (
            f"Network({list(self.sizes)}, {list(self.activation)}, {self.loss!r}, '{self.dtype}')"
        )

    @property
    def architecture(self) -> Architecture:
        return self._architecture

    @property
    def objective(self) -> Loss:
        """The loss with its settings."""
        return self._objective

    @property
    def sizes(self) -> tuple[int, ...]:
        return self._architecture.sizes

    @property
    def activation(self) -> tuple[str, ...]:
        return self._architecture.activations

    @property
    def loss(self) -> str:
        return self._objective.name

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._architecture.dtype

    @property
    def theta(self) -> Array:
        """All parameters: each layer's W, row by row, then its b. Assigning copies into it."""
        return self._theta.view()

    @theta.setter
    def theta(self, values: Any) -> None:
        given = checks.floats("theta", values, self._theta.shape)
        self._theta[:] = checks.narrowed("theta", given, self.dtype)

    @property
    def weights(self) -> tuple[Array, ...]:
        """Views of θ, (inputs, units) for each layer."""
        return tuple(self._architecture.split(self._theta)[0])

    @property
    def biases(self) -> tuple[Array, ...]:
        """Views of θ, (units,) for each layer."""
        return tuple(self._architecture.split(self._theta)[1])

    def forward(self, X: Any) -> Array:
        """The last layer's (rows, outputs) scores in float64: logits, for a cross-entropy."""
        scores = self._inference.try_shortcut(X, _SCORES)
        if scores is None:
            source = self._source(X)
            scores = self._inference.predict(source, _SCORES, "auto")
            self._inference.add_shortcut(X, source.encoding, _SCORES)
        return scores

    def hidden_activations(self, X: Any) -> list[Array]:
        """One (rows, units) array for each hidden layer."""
        return stages.hidden_activations(self._architecture, self._checked_theta(), self._source(X))

    def loss_and_gradient(self, X: Any, y: Any, sample_weight: Any = None) -> tuple[float, Array]:
        """The weighted mean loss, and its gradient in the order of θ.

        For a softmax, `y` holds class numbers or one probability distribution a row.
        """
        source, outputs = self._source(X), self.sizes[-1]
        matrices.check_finite("X", source.matrix)
        values = losses.check_targets(y, self._objective, (source.rows, outputs), self.dtype)
        targets = Targets(
            values, np.ones(outputs), checks.sample_weight(sample_weight, source.rows)
        )
        data = Dataset(source, targets)
        with full_gradient(self._architecture, self._objective, data, "auto") as function:
            loss, gradient = function(self._checked_theta())
        if not (np.isfinite(loss) and np.isfinite(gradient).all()):
            checks.narrowed(
                "X", source.matrix.data if source.is_sparse else source.matrix, self.dtype
            )
            raise DivergenceError(
                f"The loss or its gradient overflows {self.dtype}: X, y or theta holds huge values."
            )
        return loss, gradient

    def backward(self, X: Any, output_gradient: Any) -> Array:
        """The gradient by the inputs, (rows, inputs), given the gradient by `forward(X)`."""
        source = self._source(X)
        if source.is_sparse:
            raise TypeError("X must be dense: its gradient is. Pass X.toarray().")
        given = checks.numeric("output_gradient", output_gradient)
        given = given[:, None] if given.ndim == 1 else given
        given = checks.floats("output_gradient", given, (source.rows, self.sizes[-1]))
        given, theta = checks.narrowed("output_gradient", given, self.dtype), self._checked_theta()
        result = np.empty(source.matrix.shape)
        for rows, chunk in stages.input_gradient_chunks(self._architecture, theta, source, given):
            result[rows] = chunk
        return checks.finite("The gradient", result)

    def _checked_theta(self) -> Array:
        return checks.finite("theta", self._theta)

    def _source(self, X: Any) -> Source:
        matrix = matrices.as_matrix("X", X)
        if matrix.shape[1] != self.sizes[0]:
            raise ValueError(
                f"X has {matrix.shape[1]} columns; this network takes {self.sizes[0]}."
            )
        if matrices.is_sparse(matrix):
            matrices.check_finite("X", matrix)
        return Source(matrix)
