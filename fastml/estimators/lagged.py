"""Fit the regressor inside a Forecaster."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.signal
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from fastml import checks
from fastml.checks import Array
from fastml.estimators.linear import LinearRegressor
from fastml.estimators.mlp import MLPRegressor
from fastml.estimators.neural import Call, NetworkEstimator

_LINEAR_WINDOWS = 20_000  # more no longer improve a few dozen weights
_NETWORK_FROM, _NETWORK_WINDOWS = 200_000, 300_000
_NETWORK_NUMBERS = 30_000_000  # in all its windows, which bounds the memory of many lags
_NETWORK_UPDATES = 6000
_LAGS_FOR_LEVEL = 7  # the mean of fewer is no level, and taking it out would cost too much
_RETRIES = 8  # of the default, each with four times the penalty
_BOOSTING_STOPS_FROM = 10_000  # rows, above which scikit-learn's early_stopping="auto" is on


class Learner(NamedTuple):
    """How to fit a model, and what the options left at "auto" mean for it."""

    fit: Callable[[Array, Array, Array], Any]
    max_windows: int | None
    is_relative: bool


def choose(model: Any, lags: Array, windows: int, seed: int | None) -> Learner:
    """A network cannot follow a series to a level that it never saw, so it learns differences."""
    has_level = len(lags) >= _LAGS_FOR_LEVEL
    if model is not None:
        _check_regressor(model)
        is_relative = isinstance(model, MLPRegressor) and not needs_positive_targets(model)
        return Learner(functools.partial(_fit_copy, model, seed), None, is_relative and has_level)
    if windows < _NETWORK_FROM or not has_level:
        return Learner(functools.partial(_fit_line, lags), _LINEAR_WINDOWS, False)
    network = MLPRegressor(
        (64, 32),
        "relu",
        loss="absolute_error",
        preprocess=None,
        learning_rate_init=5e-3,
        learning_rate="linear",
        batch_size=256,
        max_updates=_NETWORK_UPDATES,
    )
    limit = min(_NETWORK_WINDOWS, max(_LINEAR_WINDOWS, _NETWORK_NUMBERS // len(lags)))
    return Learner(functools.partial(_fit_copy, network, seed or 0), limit, True)


def _check_regressor(model: Any) -> None:
    if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "predict")):
        raise ValueError(f"model must be a regressor, such as LinearRegressor(); got {model!r}.")
    if isinstance(model, BaseEstimator) and is_classifier(model):
        raise ValueError(f"model must be a regressor, but {type(model).__name__} is a classifier.")


def needs_positive_targets(model: Any) -> bool:
    if getattr(model, "loss", None) in ("poisson", "gamma"):
        return True
    return isinstance(model, BaseEstimator) and get_tags(model).target_tags.positive_only


def _fit_line(lags: Array, X: Array, y: Array, positions: Array) -> LinearRegressor:
    """Least absolute error, penalised more where windows are few, and until it is stable."""
    alpha = min(3 + 40 * X.shape[1] / len(y), 100) / len(y)
    for retry in range(_RETRIES):
        # A tighter `tol` takes ten times as long to move the loss in its fifth digit.
        model = LinearRegressor(
            loss="absolute_error", alpha=alpha * 4**retry, tol=3e-3, max_iter=500
        )
        if _is_stable(lags, model.fit(X, y).coef_[: len(lags)]):
            break
    return model


def _is_stable(lags: Array, weights: Array) -> bool:
    """Whether the echo of one shock grows no faster than a straight trend's."""
    steps, feedback = max(1000, 4 * lags[-1]), np.zeros(lags[-1] + 1)
    feedback[0], feedback[lags] = 1, -weights
    echo = scipy.signal.lfilter([1.0], feedback, scipy.signal.unit_impulse(steps))
    return bool((np.abs(echo) <= 2 * steps).all())


def _fit_copy(model: Any, random_state: Any, X: Array, y: Array, positions: Array) -> Any:
    """Rows come in time order."""
    model = clone(model, safe=False)
    if random_state is not None and isinstance(model, BaseEstimator):
        unset = [
            k for k, v in model.get_params().items() if k.endswith("random_state") and v is None
        ]
        model.set_params(**dict.fromkeys(unset, checks.seed(random_state) % 2**32))
    if cut := _validation_start(model, positions):
        model.fit(X[:cut], y[:cut], X_val=X[cut:], y_val=y[cut:])
    elif type(model) is MLPRegressor:  # its trial for overfitting holds rows out too
        model._fit(Call(X, y, is_in_time_order=True))
    else:
        model.fit(X, y)
    return model


def _validation_start(model: Any, positions: Array) -> int:
    """A model that would validate on random rows gets the latest ones instead; else 0."""
    stops, rows = getattr(model, "early_stopping", False), len(positions)
    share = getattr(model, "validation_fraction", None)
    if checks.is_auto(stops):
        stops = not isinstance(model, NetworkEstimator) and rows > _BOOSTING_STOPS_FROM
    if not (stops and share and has_fit_parameter(model, "X_val")):
        return 0
    held = share if share >= 1 else max(1, round(share * rows))
    return int(np.searchsorted(positions, positions[max(0, rows - int(held))]))
