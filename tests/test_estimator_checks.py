"""scikit-learn's own checks, on the networks and the linear models."""

from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastml import LinearClassifier, LinearRegressor, MLPClassifier, MLPRegressor

ESTIMATORS = [
    MLPRegressor(),
    MLPClassifier(),
    MLPRegressor((16,), solver="lbfgs", max_iter=10, dtype="float64"),
    MLPClassifier((16,), solver="lbfgs", max_iter=10, dtype="float64"),
    LinearRegressor(),
    LinearRegressor(loss="huber"),
    LinearRegressor(loss="absolute_error"),
    LinearRegressor(solver="sgd"),
    LinearRegressor(fit_intercept=False),
    LinearClassifier(),
    MLPRegressor((16,), preprocess=None),
    LinearRegressor(preprocess=None),
    LinearClassifier(preprocess=None),
    LinearClassifier(solver="sgd"),
]


def expected_failures(estimator):
    if estimator.solver != "adam":
        return {}
    reason = "repeating a row changes the batches"
    return {
        f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")
    }


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures, xfail_strict=False)
def test_scikit_learn_check(estimator, check):
    check(estimator)


def test_no_tag_excuses_a_check():
    for tags in map(get_tags, ESTIMATORS):
        assert not (
            tags.non_deterministic or (tags.classifier_tags or tags.regressor_tags).poor_score
        )
