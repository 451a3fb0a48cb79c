"""One small case of every public model, for the tests that all must pass.

The data come from formulas, so that they stay the same for the files in tests/saved.
"""

import contextlib
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning

import fastml

ROWS = 60
_I = np.arange(ROWS)
NUMBERS = np.sin(np.outer(_I + 1, [1.1, 2.3, 0.7])) * [1, 10, 0.1] + [0, 50, 1]
SPARSE = scipy.sparse.csr_array(np.maximum(np.sin(np.outer(_I + 1, np.arange(1, 7) * 0.9)), 0))
FRAME = pd.DataFrame(
    {
        "size": NUMBERS[:, 0],
        "city": np.where(_I % 11, np.array(["Taipei", "Tainan", "臺中"])[_I % 3], None),
        "age": np.where(_I % 7, NUMBERS[:, 1], np.nan),
        "day": np.datetime64("1969-06-01T00", "us") + _I**2 * np.timedelta64(7, "h"),
        "rooms": _I % 5,
    }
)
AMOUNT = 100 + 20 * NUMBERS[:, 0] + NUMBERS[:, 1] + 3 * (_I % 3)
AMOUNTS = np.column_stack([AMOUNT, NUMBERS[:, 2] ** 2])
YES_NO = np.where(AMOUNT > 153, "yes", "no")
GRADE = np.digitize(AMOUNT, [145, 162]) * 10
FLAGS = (NUMBERS > [0, 50, 1]).astype(int)


@contextlib.contextmanager
def unconverged():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


class Case(NamedTuple):
    model: str
    parameters: dict
    data: tuple  # the arguments of fit
    ask: Callable | None = None  # gives a fitted model's answer, in numbers
    is_stream: bool = False

    def new(self, **changes):
        return getattr(fastml, self.model)(**{"random_state": 0} | self.parameters | changes)

    def fit(self, model=None):
        model = self.new() if model is None else model
        with unconverged():
            if hasattr(model, "learn"):
                return model.learn(*self.data)
            if self.is_stream:
                classes = {"classes": self.data[1]} if hasattr(model, "decision_function") else {}
                return model.partial_fit(*self.data, **classes)
            return model.fit(*self.data)

    def answer(self, model):
        if self.ask:
            return np.asarray(self.ask(model))
        methods = ("decision_function", "predict_proba", "predict", "transform")
        return next(getattr(model, name) for name in methods if hasattr(model, name))(self.data[0])


_SMALL = {"hidden_layer_sizes": (5, 3), "max_iter": 20}
FLOWS = {  # those that export, and have a predictor and a gradient
    "mlp": Case("MLPRegressor", _SMALL, (FRAME, AMOUNT)),
    "mlp_outputs": Case(
        "MLPRegressor",
        _SMALL | {"activation": ["tanh", "silu"], "dtype": np.float64, "early_stopping": True},
        (NUMBERS, AMOUNTS),
    ),
    "mlp_stream": Case("MLPRegressor", _SMALL, (FRAME, AMOUNT), is_stream=True),
    "mlp_classes": Case("MLPClassifier", _SMALL | {"class_weight": {10: 2}}, (FRAME, GRADE)),
    "mlp_labels": Case("MLPClassifier", _SMALL, (NUMBERS, FLAGS)),
    "linear": Case("LinearRegressor", {"alpha": 0.01}, (FRAME, AMOUNT)),
    "linear_counts": Case("LinearRegressor", {"loss": "poisson"}, (NUMBERS, AMOUNT.round())),
    "linear_raw": Case(
        "LinearRegressor",
        {"preprocess": None, "solver": "sgd", "max_iter": 5, "record_path": True},
        (SPARSE, AMOUNT),
    ),
    "logistic": Case("LinearClassifier", {"alpha": 0.1}, (FRAME, YES_NO)),
    "logistic_sparse": Case("LinearClassifier", {}, (SPARSE, GRADE), is_stream=True),
    "perceptron": Case("Perceptron", {"average": True, "max_iter": 5}, (FRAME, GRADE)),
    "perceptron_stream": Case("Perceptron", {}, (NUMBERS, YES_NO), is_stream=True),
    "pocket": Case("Pocket", {"max_updates": 9, "record_path": True}, (NUMBERS, YES_NO)),
    "autoencoder": Case("Autoencoder", _SMALL, (FRAME,)),
    "policy": Case(
        "PolicyGradient", {"hidden_layer_sizes": 5}, (NUMBERS, _I % 2, AMOUNT, [25, 35])
    ),
}
SALES = pd.DataFrame(
    {
        "day": np.datetime64("2024-01-01", "us") + _I // 2 * np.timedelta64(1, "D"),
        "shop": np.array(["north", "south"])[_I % 2],
        "sold": AMOUNT,
        "offer": np.array(["none", "some", "none"])[_I % 3],
    }
)
_OFFERS = pd.DataFrame({"day": pd.date_range("2024-01-31", periods=2), "offer": ["none", "some"]})
PAIRS = pd.DataFrame({"user": _I % 7, "film": [f"film {i % 11}" for i in _I]})
CASES = FLOWS | {
    "forecaster": Case(
        "Forecaster",
        {"lags": 3},
        (np.append(AMOUNT, AMOUNT + 1),),
        lambda model: model.predict(3, level=0.5),
    ),
    "forecaster_panel": Case(
        "Forecaster",
        {
            "model": fastml.MLPRegressor(**_SMALL),
            "lags": [1, 7],
            "series": "shop",
            "known": "offer",
        },
        (SALES,),
        lambda model: model.predict(2, future=_OFFERS).select_dtypes("float"),
    ),
    "tagger": Case(
        "StructuredPerceptron",
        {"max_iter": 3},
        (FRAME, GRADE, [20, 40]),
        lambda model: model.predict(FRAME, [30, 30]),
    ),
    "factors": Case(
        "MatrixFactorization",
        {"n_factors": 2},
        (PAIRS, AMOUNT),
        lambda model: np.append(model.predict(PAIRS), model.recommend(3).ratings),
    ),
    "kmeans": Case(
        "KMeans",
        {"n_clusters": 3},
        (FRAME,),
        lambda model: np.column_stack([model.predict(FRAME), model.transform(FRAME)]),
    ),
}
