"""Losses by name, and targets in the form that the kernels take."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml import checks
from fastml.checks import Array
from fastml.kernels import losses as kernels

REGRESSION_LOSSES = ("squared_error", "absolute_error", "huber", "quantile", "poisson")
LOSSES = (*REGRESSION_LOSSES, "log_loss", "multilabel_log_loss")


@dataclass(frozen=True)
class Loss:
    """A loss and its settings. Regression losses are means over the outputs."""

    name: str
    huber_delta: float = 1.0
    quantile: float = 0.5
    rounding: float = 0.0  # the width to which the corner of an absolute or quantile loss is eased

    @classmethod
    def checked(cls, name: Any, huber_delta: Any, quantile: Any, known: Any = LOSSES) -> "Loss":
        return cls(
            checks.option("loss", name, known),
            checks.number("huber_delta", huber_delta, "(0, inf)"),
            checks.number("quantile", quantile, "(0, 1)"),
        )

    @property
    def has_corner(self) -> bool:
        return self.name in ("absolute_error", "quantile")

    def is_softmax(self, outputs: int) -> bool:
        return self.name == "log_loss" and outputs > 1

    def record(
        self, dtype: np.dtype[Any], scales: Array, smoothing: float = 0.0
    ) -> tuple[kernels.Loss, float]:
        """For targets that were divided by `scales`, one an output.

        Also returns the factor that turns the kernel's sums into the user's units.
        """
        outputs = len(scales)
        if self.name not in REGRESSION_LOSSES:
            kind = kernels.SOFTMAX if self.is_softmax(outputs) else kernels.LOGISTIC
            ones = np.ones(outputs)
            return kernels.Loss(
                kind=kind, outputs=outputs, gain=1.0, units=ones, smoothing=smoothing
            ), 1.0
        power = 2 if self.name in ("squared_error", "huber") else 1
        largest = float(scales.max())
        stiffness, low, high = self._slope(dtype, scales)
        record = kernels.Loss(
            kind=kernels.POISSON if self.name == "poisson" else kernels.RESIDUAL,
            outputs=outputs,
            gain=1 / outputs,
            units=(scales / largest) ** power,
            stiffness=stiffness,
            lows=np.full(outputs, low),
            highs=np.full(outputs, high),
        )
        return record, math.prod([largest] * power) / outputs

    def _slope(self, dtype: np.dtype[Any], scales: Array) -> tuple[float, Any, Any]:
        """(k, low, high) such that the slope is clip(k * residual, low, high)."""
        sharp = 1 / self.rounding if self.rounding else 1e30 if dtype == np.float32 else 1e290
        if self.name == "absolute_error":
            return sharp, -1.0, 1.0
        if self.name == "quantile":
            return sharp, -self.quantile, 1 - self.quantile
        if self.name == "huber":
            return 1.0, -self.huber_delta / scales, self.huber_delta / scales
        return 2.0, -math.inf, math.inf


@dataclass(frozen=True, eq=False)
class Targets:
    """What each row should give, checked and scaled."""

    values: Array  # (rows, outputs) floats of the network's dtype, or (rows,) int32 classes
    scales: Array  # (outputs,): what the user's targets were divided by
    weights: Array | None = None  # (rows,) float64, at any scale
    are_inputs: bool = False  # each row should give its own dense inputs; `values` is only a shape

    def record(self, dtype: np.dtype[Any], unit_weight: float) -> kernels.Targets:
        weights = None if self.weights is None else (self.weights / unit_weight).astype(dtype)
        if self.are_inputs:
            return kernels.Targets(are_inputs=1, weights=weights)
        if self.values.ndim == 1:
            return kernels.Targets(labels=self.values, weights=weights)
        return kernels.Targets(values=np.ascontiguousarray(self.values, dtype), weights=weights)


def check_targets(y: Any, loss: Loss, shape: tuple[int, int], dtype: np.dtype[Any]) -> Array:
    """The `values` of `Targets` for a network whose output has this shape."""
    rows, outputs = shape
    values = checks.finite("y", np.atleast_1d(checks.numeric("y", y)))
    if loss.is_softmax(outputs) and values.shape == (rows,):
        if values.min() < 0 or values.max() >= outputs or np.any(values % 1):
            raise ValueError(f"y must hold class numbers from 0 to {outputs - 1}.")
        return values.astype(np.int32)
    if values.shape != shape and not (outputs == 1 and values.shape == (rows,)):
        raise ValueError(f"y must have shape {shape}, a row for each of X; got {values.shape}.")
    if loss.name == "poisson" and values.min() < 0:
        raise ValueError(f"y must not be negative for loss='poisson'; it holds {values.min()}.")
    if loss.name not in REGRESSION_LOSSES and (values.min() < 0 or values.max() > 1):
        raise ValueError(f"y must lie between 0 and 1 for loss={loss.name!r}.")
    if loss.is_softmax(outputs) and np.abs(values.sum(axis=1) - 1).max() > 1e-4:
        raise ValueError(
            "Each row of y must sum to 1 for loss='log_loss'. "
            "For labels that are independent, use loss='multilabel_log_loss'."
        )
    return checks.narrowed("y", values.reshape(shape), dtype)
