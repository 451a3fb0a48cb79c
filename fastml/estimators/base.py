"""What every estimator shares: one fitted record, and the names of its columns."""

from typing import Any, Generic, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from fastml import checks
from fastml.checks import Array
from fastml.preprocessing import Preprocessor

Record = TypeVar("Record")


class Estimator(BaseEstimator, Generic[Record]):
    """All that a fit learns is one record, `_fitted`; public attributes are views of it.

    A fit assigns the record last, so one that fails leaves the estimator as it was.
    """

    _fitted: Record

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    @property
    def _model(self) -> Record:
        try:
            return self._fitted
        except AttributeError:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet: call fit first."
            ) from None


class TableEstimator(Estimator[Record]):
    """Learns from a table. Its record has a `preprocessor`."""

    preprocess: str | None

    @property
    def _prepares(self) -> bool:
        return checks.option("preprocess", self.preprocess, ("auto", None)) is not None

    @property
    def preprocessor_(self) -> Preprocessor:
        return self._model.preprocessor  # type: ignore[attr-defined]

    @property
    def n_features_in_(self) -> int:
        return self.preprocessor_.schema.width

    @property
    def feature_names_in_(self) -> Array:
        names = self.preprocessor_.schema.names
        if names is None:
            raise AttributeError(f"This {type(self).__name__} was fitted without column names.")
        return np.array(names, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.preprocess is not None
        return tags
