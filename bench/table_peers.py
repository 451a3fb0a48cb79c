"""scikit-learn's default models, given what they need in order to read a raw table."""

import numpy as np
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

NUMBERS = make_column_selector(dtype_include="number")
TEXT = make_column_selector(dtype_exclude="number")


def mlp(classifies, seed):
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    text = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    prepare = ColumnTransformer([("numbers", numbers, NUMBERS), ("text", text, TEXT)])
    if classifies:
        return make_pipeline(prepare, MLPClassifier(random_state=seed))
    model = make_pipeline(prepare, MLPRegressor(random_state=seed))
    return TransformedTargetRegressor(model, transformer=StandardScaler())


def boosting(classifies, seed, X):
    """Text columns are its native categories."""
    text = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    prepare = ColumnTransformer([("text", text, TEXT)], remainder="passthrough")
    kind = HistGradientBoostingClassifier if classifies else HistGradientBoostingRegressor
    categories = list(range(len(TEXT(X)))) or None
    return make_pipeline(prepare, kind(categorical_features=categories, random_state=seed))


def scores(model, X, y, classifies):
    """The error rate or the RMSE, and the log loss if there is one."""
    if not classifies:
        return root_mean_squared_error(y, model.predict(X)), np.nan
    chances = model.predict_proba(X)
    return np.mean(model.predict(X) != y), log_loss(y, chances, labels=model.classes_)
