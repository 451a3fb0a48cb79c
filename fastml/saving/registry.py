"""The types that a file may name.

A name here, and the names of its fields, are part of the format and never change. When a class
moves, only its home does. A field that a record gains needs a default, for the files without it.
"""

import importlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastml.saving import soundness

FLOAT_TYPES = {"float": float, "float32": np.float32, "float64": np.float64}


class Record(NamedTuple):
    """A dataclass. Its own `__post_init__` may check more."""

    home: str  # module.Class within fastml, imported only when a file needs it
    arrays: Mapping[str, str] = {}  # the form of every array: see `fields`
    is_sound: Callable[[Any], Any] = lambda _: True


class Estimator(NamedTuple):
    home: str
    record: str
    is_sound: Callable[[Any], Any] = lambda _: True  # of the record, for this estimator


def _alike(form: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), form)


RECORDS = {
    "Architecture": Record("architecture.Architecture", {}, soundness.architecture),
    "Loss": Record("losses.Loss", {}, soundness.loss),
    "Moments": Record(
        "moments.Moments", _alike("f8 n", "weights means deviations missing"), soundness.moments
    ),
    "Features": Record(
        "source.Features", {"groups": "i8 groups 4", "curves": "f8 4 n"}, soundness.features
    ),
    "Encoding": Record("source.Encoding", _alike("f8 n", "centres scales"), soundness.encoding),
    "Categories": Record("preprocessing.categories.Categories", {"rare": "u4 n"}),
    "Schema": Record("preprocessing.schema.Schema", {}, soundness.schema),
    "Summary": Record(
        "preprocessing.summary.Summary",
        {"numeric_keys": "i8 n", "nonzero": "f8 n", "flag_keys": "i8 k", "flag_weights": "f8 k"},
        soundness.summary,
    ),
    "Preprocessor": Record(
        "preprocessing.preprocessor.Preprocessor", {"feature_keys": "i8 n"}, soundness.preprocessor
    ),
    "Scaling": Record(
        "estimators.targets.Scaling", _alike("f8 n", "offsets scales"), soundness.scaling
    ),
    "Labels": Record("estimators.targets.Labels", {"classes": "* n"}, soundness.labels),
    "TrainingPath": Record(
        "path.TrainingPath", {"updates": "i8 points", "thetas": "f points n"}, soundness.path
    ),
    "NetworkState": Record(
        "training.State",
        _alike("f n", "theta first_moments second_moments best_theta"),
        soundness.network_state,
    ),
    "NetworkModel": Record("estimators.model.Model", {}, soundness.network_model),
    "PerceptronState": Record(
        "perceptrons.walking.State",
        _alike("f8 walks n", "weights sums") | {"counters": "i8 walks counters"},
        soundness.perceptron_state,
    ),
    "Halfspaces": Record(
        "estimators.halfspace.Halfspaces", {"pockets": "f8 walks n"}, soundness.halfspaces
    ),
    "Chain": Record("tagging.Chain", {"table": "f8 rows tags"}),
    "Tagger": Record("estimators.structured.Tagger"),
    "Ids": Record("factorization.ids.Ids", {"known": "i8 n"}),
    "Side": Record("factorization.model.Side", {"factors": "f4 n width", "biases": "f4 n"}),
    "Catalogue": Record(
        "estimators.factorization.Catalogue",
        {"rated": "i ratings", "rated_starts": "i8 n"},
        soundness.catalogue,
    ),
    "Clusters": Record(
        "estimators.kmeans.Clusters", {"centres": "f clusters n", "labels": "i rows"}
    ),
    "Dice": Record("reinforce.Dice", {}, soundness.dice),
    "Agent": Record("estimators.policy.Agent", {}, soundness.agent),
    "Calendar": Record("forecasting.calendars.Calendar", {}, soundness.calendar),
    "Panel": Record(
        "forecasting.panel.Panel",
        _alike("i8 n", "starts lengths") | {"values": "f8? cells", "known": "f8? cells known"},
        soundness.panel,
    ),
    "Roles": Record("forecasting.containers.Roles"),
    "Form": Record("forecasting.containers.Form", {}, soundness.form),
    "History": Record("forecasting.reading.History", {}, soundness.history),
    "SeriesScaling": Record(
        "forecasting.scaling.Scaling",
        _alike("b1 n", "is_log is_floored")
        | _alike("f8 n", "centres spreads sizes changes")
        | {"constants": "f8? n", "counts": "* n"},
        lambda record: np.all(record.spreads > 0),
    ),
    "KnownInputs": Record(
        "forecasting.known.KnownInputs",
        _alike("i8 n", "sources codes") | _alike("f8 n", "centres spreads"),
        lambda record: np.all(record.spreads > 0),
    ),
    "StepPredictor": Record(
        "forecasting.recursion.Predictor", {"lags": "i8 n"}, soundness.step_predictor
    ),
    "Rehearsal": Record("forecasting.intervals.Rehearsal"),
    "ForecasterFit": Record("estimators.forecaster.Fit", {}, soundness.forecaster_fit),
    "Surface": Record(
        "surfaces.surface.Surface",
        _alike("f8? ...", "values axes path explained_variance_ratio")
        | {"origin": "f n", "directions": "f axes n"},
    ),
}

ESTIMATORS = {
    "MLPRegressor": Estimator("estimators.mlp.MLPRegressor", "NetworkModel", soundness.regresses),
    "MLPClassifier": Estimator(
        "estimators.mlp.MLPClassifier", "NetworkModel", soundness.classifies
    ),
    "LinearRegressor": Estimator(
        "estimators.linear.LinearRegressor",
        "NetworkModel",
        lambda model: soundness.regresses(model) and not model.network.activation,
    ),
    "LinearClassifier": Estimator(
        "estimators.linear.LinearClassifier",
        "NetworkModel",
        lambda model: soundness.classifies(model) and not model.network.activation,
    ),
    "Perceptron": Estimator(
        "estimators.perceptron.Perceptron", "Halfspaces", lambda model: model.pockets is None
    ),
    "Pocket": Estimator(
        "estimators.perceptron.Pocket", "Halfspaces", lambda model: model.pockets is not None
    ),
    "StructuredPerceptron": Estimator("estimators.structured.StructuredPerceptron", "Tagger"),
    "MatrixFactorization": Estimator("estimators.factorization.MatrixFactorization", "Catalogue"),
    "KMeans": Estimator("estimators.kmeans.KMeans", "Clusters"),
    "Autoencoder": Estimator(
        "estimators.autoencoder.Autoencoder", "NetworkModel", soundness.reconstructs
    ),
    "PolicyGradient": Estimator("estimators.policy.PolicyGradient", "Agent"),
    "Forecaster": Estimator("estimators.forecaster.Forecaster", "ForecasterFit"),
}

PUBLIC = {*ESTIMATORS, "Network", "Surface"}

_HOMES = {name: RECORDS[name].home for name in RECORDS} | {"Network": "network.Network"}
_HOMES |= {name: ESTIMATORS[name].home for name in ESTIMATORS}
_NAMES = {f"fastml.{home}": name for name, home in _HOMES.items()}


def name_of(value: object) -> str | None:
    """None for every type that is not registered, subclasses included."""
    return _NAMES.get(f"{type(value).__module__}.{type(value).__qualname__}")


def resolve(home: str) -> Any:
    module, _, name = home.rpartition(".")
    return getattr(importlib.import_module(f"fastml.{module}"), name)
