"""The estimators inside scikit-learn's own tools, with sample weights routed to them."""

import numpy as np
import pytest
import sklearn
from joblib.externals.loky import get_reusable_executor
from model_zoo import AMOUNT, CASES, unconverged
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, BaggingRegressor
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import fastml

X = np.random.default_rng(0).normal(size=(300, 3))
# Most rows say the opposite of the truth, and weigh nothing: a lost weight flips every answer.
IS_TRUE = np.arange(300) % 3 == 0
WEIGHTS, TRUTH = IS_TRUE * 1.0, X[:, 0] + 0.3 * X[:, 1]
MODELS = [
    fastml.MLPRegressor(8, max_iter=60, random_state=0),
    fastml.MLPClassifier(8, max_iter=60, random_state=0),
    fastml.LinearRegressor(),
    fastml.LinearClassifier(),
    fastml.Perceptron(random_state=0),
    fastml.Pocket(max_updates=100, random_state=0),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


@pytest.fixture(autouse=True)
def routing():
    with sklearn.config_context(enable_metadata_routing=True), unconverged():
        yield


@pytest.fixture(scope="module", autouse=True)
def workers_end_with_the_module():
    yield
    get_reusable_executor(reuse=True).shutdown()


def weighted(model):
    return clone(model).set_fit_request(sample_weight=True).set_score_request(sample_weight=True)


def targets(model):
    y = np.where(IS_TRUE, TRUTH, -TRUTH)
    return y > 0 if is_classifier(model) else y


def assert_learnt_the_truth(model):
    assert model.score(X[IS_TRUE], targets(model)[IS_TRUE]) > 0.9


@each_model
def test_a_pipeline_in_a_parallel_grid_search(model):
    pipeline = make_pipeline(FunctionTransformer(np.negative), weighted(model))
    grid = {f"{pipeline.steps[1][0]}__preprocess": ["auto", None]}
    serial, parallel = (
        GridSearchCV(pipeline, grid, cv=KFold(2), n_jobs=n_jobs, error_score="raise").fit(
            X, targets(model), sample_weight=WEIGHTS
        )
        for n_jobs in (1, 2)
    )
    assert_array_equal(*(search.cv_results_["mean_test_score"] for search in (serial, parallel)))
    assert parallel.best_score_ > 0.85


@pytest.mark.parametrize("model", [model for model in MODELS if is_classifier(model)])
def test_calibration(model):
    calibrated = CalibratedClassifierCV(weighted(model), cv=KFold(2))
    assert_learnt_the_truth(calibrated.fit(X, targets(model), sample_weight=WEIGHTS))


@each_model
def test_bagging(model):
    bag = (BaggingClassifier if is_classifier(model) else BaggingRegressor)(weighted(model), 3)
    bag.set_params(random_state=0).fit(X, targets(model), sample_weight=WEIGHTS)
    assert_learnt_the_truth(bag)


@each_model
def test_importance_and_partial_dependence(model):
    model = weighted(model).fit(X, targets(model), sample_weight=WEIGHTS)
    found = permutation_importance(model, X, targets(model), sample_weight=WEIGHTS, random_state=0)
    assert found.importances_mean.argsort().tolist() == [2, 1, 0]
    curve = partial_dependence(model, X, [0], sample_weight=WEIGHTS, grid_resolution=3)
    assert np.all(np.diff(curve["average"][0]) > 0)


def test_partial_dependence_on_a_category_of_a_raw_frame():
    frame = CASES["linear"].data[0].dropna(subset="city")
    model = fastml.LinearRegressor().fit(frame, AMOUNT[frame.index])
    curve = partial_dependence(model, frame, ["city"], categorical_features=["city"])
    expected = [model.predict(frame.assign(city=city)).mean() for city in curve["grid_values"][0]]
    assert_allclose(curve["average"][0], expected)


@pytest.mark.parametrize("name", ["factors", "kmeans", "autoencoder"])
@pytest.mark.filterwarnings("ignore::fastml.preprocessing.UnseenCategoryWarning")
def test_the_other_models_cross_validate_in_a_pipeline(name):
    case, first, second = CASES[name], slice(30), slice(30, None)
    found = cross_val_score(make_pipeline(case.new()), *case.data, cv=KFold(2))
    model = case.new().fit(*(part[first] for part in case.data))
    assert found[1] == model.score(*(part[second] for part in case.data))
