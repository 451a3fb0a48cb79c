"""What `fit` promises for networks and linear models alike."""

import pickle
from functools import partial

import numpy as np
import pytest
import scipy.sparse
from sklearn import metrics
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

from fastml import (
    DivergenceError,
    LinearClassifier,
    LinearRegressor,
    MLPClassifier,
    MLPRegressor,
    TooLargeError,
    reference,
)

RNG = np.random.default_rng(0)
X = RNG.integers(100, size=(300, 4)).astype(float)
Y = 500 + X @ [3, -2, 1, 0] + 40 * RNG.normal(size=300)
CLASSES = np.digitize(Y, np.quantile(Y, [0.6, 0.9]))

NETWORKS = [partial(kind, (16,), random_state=0) for kind in (MLPRegressor, MLPClassifier)]
LINEAR = [partial(kind, random_state=0) for kind in (LinearRegressor, LinearClassifier)]


def each_of(makers):
    return pytest.mark.parametrize("make", makers, ids=lambda make: make.func.__name__)


every_kind = each_of(NETWORKS + LINEAR)


def targets(model):
    return CLASSES if is_classifier(model) else Y


def fit(model, rows=slice(None), **arguments):
    return model.fit(X[rows], targets(model)[rows], **arguments)


def true_loss(model, rows=slice(None), weights=None):
    if is_classifier(model):
        return metrics.log_loss(CLASSES[rows], model.predict_proba(X[rows]), sample_weight=weights)
    return metrics.mean_squared_error(Y[rows], model.predict(X[rows]), sample_weight=weights)


def assert_same_model(first, second):
    np.testing.assert_array_equal(first.network_.theta, second.network_.theta)
    assert first.loss_curve_ == second.loss_curve_


def test_without_preprocessing_a_fit_is_the_reference_algorithm():
    options = {"learning_rate_init": 0.01, "batch_size": 32, "alpha": 0.1, "dropout": 0.2}
    inputs, y = X / 100, Y[:, None] / 500
    model = MLPRegressor((7, 5), ["tanh", "logistic"], max_iter=3, random_state=4, **options)
    model.set_params(preprocess=None, dtype="float64").fit(inputs, y)
    losses, optimiser = reference.losses, reference.optimisers.Adam()
    settings = reference.training.Settings(
        losses.squared_error, 0.01, 32, 3, optimiser, alpha=0.1, dropout=0.2, seed=4
    )
    shape = reference.network.Model((4, 7, 5, 1), ["tanh", "sigmoid"])
    start = model.network_.architecture.initial_theta(4)
    theta, curve = reference.training.train(shape, start, inputs, y, settings)
    np.testing.assert_allclose(model.network_.theta, theta, atol=1e-12)
    np.testing.assert_allclose(model.loss_curve_, curve, rtol=1e-12)
    actual = [*model.hidden_activations(inputs), model.predict(inputs)]
    for layer, expected in zip(
        actual, reference.network.forward(shape, theta, inputs).a[1:], strict=True
    ):
        np.testing.assert_allclose(layer, expected, atol=1e-12)


@every_kind
@pytest.mark.parametrize(
    "options",
    [
        {"solver": "adam", "learning_rate": "constant"},
        {"solver": "adam", "learning_rate_init": 1e-3, "preprocess": None},
        {"solver": "sgd", "momentum": 0.9, "batch_size": 7, "learning_rate_init": 1e-3},
        {"solver": "adam", "learning_rate_init": 0.01, "early_stopping": True},
    ],
)
def test_ten_warm_starts_equal_one_fit(make, options):
    stepped = make(max_iter=1, warm_start=True, **options)
    for _ in range(10):
        stepped = pickle.loads(pickle.dumps(fit(stepped)))
    whole = fit(make(max_iter=10, **options))
    assert_same_model(stepped, whole)
    assert stepped.n_iter_ == 10 and stepped.validation_curve_ == whole.validation_curve_


@every_kind
def test_the_seed_decides_the_fit(make):
    first, again, other = (fit(make(solver="adam", max_iter=2, random_state=n)) for n in (1, 1, 2))
    assert_same_model(first, again)
    assert first.loss_curve_ != other.loss_curve_


@every_kind
def test_limits_on_epochs_and_updates(make):
    def outcome(**limits):
        model = fit(make(solver="adam", batch_size=64, early_stopping=False, **limits))
        return model.stop_reason_, model.n_iter_, model.n_updates_

    assert outcome(max_iter=3) == outcome(max_iter=3, max_updates=99) == ("max_iter", 3, 15)
    assert outcome(max_updates=7) == outcome(max_iter=3, max_updates=7) == ("max_updates", 2, 7)


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_the_limit_on_iterations_holds_for_losses_solved_in_rounds(loss):
    model = fit(LinearRegressor(loss=loss, max_iter=3))
    assert (model.stop_reason_, model.n_iter_) == ("max_iter", 3)


@every_kind
def test_a_vanishing_gradient_stops_the_fit(make):
    model = fit(make(solver="sgd", batch_size=None, tol=0.02, max_iter=100_000))
    assert model.stop_reason_ == "gradient" and 1 < model.n_iter_ < 100_000


@every_kind
def test_validation_rows_stop_the_fit_and_the_best_weights_are_kept(make):
    model = make(solver="adam", learning_rate_init=0.03, max_iter=2000, n_iter_no_change=5)
    fit(model, slice(40), X_val=X[40:], y_val=targets(model)[40:])
    curve = model.validation_curve_
    assert model.stop_reason_ == "validation"
    assert model.best_iter_ == np.argmin(curve) + 1 == len(curve) - 5 == model.n_iter_ - 5
    assert true_loss(model, slice(40, None)) == pytest.approx(min(curve), rel=1e-5)


@every_kind
def test_a_split_of_its_own_is_not_trained_on(make):
    options = {"early_stopping": True, "validation_fraction": 0.25, "batch_size": 1}
    model = fit(make(solver="adam", max_iter=2, **options))
    assert model.n_updates_ == 2 * 225 and len(model.validation_curve_) == 2


@every_kind
@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_a_callback_sees_each_epoch_and_can_stop_the_fit(make, solver):
    epochs = []
    model = make(solver=solver, early_stopping=False)
    if isinstance(model, LinearRegressor):
        model.set_params(loss="huber")  # least squares would be done in two steps
    fit(model, callback=lambda epoch: epochs.append(epoch) or epoch.number == 3)
    assert model.stop_reason_ == "callback"
    assert [(epoch.number, epoch.loss) for epoch in epochs] == [*enumerate(model.loss_curve_, 1)]
    np.testing.assert_array_equal(epochs[-1].theta, model.network_.theta)


@every_kind
@pytest.mark.parametrize("solver", ["sgd", "lbfgs"])
def test_the_curve_is_in_the_users_units_without_the_penalty(make, solver):
    weights = np.arange(300) % 4
    model = make(solver=solver, batch_size=None, alpha=0.1, max_iter=5, warm_start=True)
    expected = true_loss(fit(model, sample_weight=weights), weights=weights)
    if solver == "sgd":  # a batch's loss is taken before its update
        fit(model.set_params(max_iter=1), sample_weight=weights)
    assert model.loss_curve_[-1] == pytest.approx(expected, rel=1e-5)


def test_the_progress_bar(capsys):
    fit(MLPRegressor(max_iter=3))
    assert capsys.readouterr() == ("", "")
    fit(MLPRegressor(max_iter=3, verbose=True))
    shown = capsys.readouterr().err
    assert "3/3" in shown and "loss=" in shown


@every_kind
@pytest.mark.parametrize("solver", ["sgd", "lbfgs"])
def test_on_full_batches_a_weight_is_a_repeat(make, solver):
    counts = np.arange(300) % 3
    options = {"solver": solver, "batch_size": None, "max_iter": 10, "dtype": "float64"}
    weighted = fit(make(**options), sample_weight=counts / 7)
    repeated = fit(make(**options), np.repeat(np.arange(300), counts))
    np.testing.assert_allclose(weighted.loss_curve_, repeated.loss_curve_, rtol=1e-8)
    assert true_loss(weighted) == pytest.approx(true_loss(repeated), rel=1e-8)


@each_of([NETWORKS[1], LINEAR[1]])
@pytest.mark.parametrize(
    ("class_weight", "factors"), [({2: 8}, [1, 1, 8]), ("balanced", [1 / 180, 1 / 90, 1 / 30])]
)
def test_class_weights_are_sample_weights(make, class_weight, factors):
    options = {"preprocess": None, "max_iter": 5, "dtype": "float64"}
    by_class = fit(make(class_weight=class_weight, **options))
    by_row = fit(make(**options), sample_weight=np.array(factors)[CLASSES])
    np.testing.assert_allclose(by_class.predict_proba(X), by_row.predict_proba(X), atol=1e-9)


@each_of([NETWORKS[0], LINEAR[0]])
def test_each_loss_finds_its_own_middle_of_skewed_targets(make):
    x, y = np.zeros((2000, 1)), 1e6 * np.random.default_rng(0).exponential(size=2000)
    middles = {"squared_error": y.mean(), "poisson": y.mean(), "quantile": np.quantile(y, 0.9)}
    middles |= dict.fromkeys(["absolute_error", "huber"], np.median(y))
    for loss, middle in middles.items():
        model = make(loss=loss, quantile=0.9, early_stopping=False).fit(x, y)
        assert model.predict(x[:1]) == pytest.approx(middle, rel=0.02), loss


@each_of([NETWORKS[0], LINEAR[0]])
def test_several_outputs_of_unlike_scales(make):
    y = np.column_stack([1e6 * X[:, 0], 1e-6 * X[:, 1] + 1])
    assert metrics.r2_score(y, make().fit(X, y).predict(X), multioutput="raw_values").min() > 0.99


@each_of([NETWORKS[1], LINEAR[1]])
def test_several_labels(make):
    y = X[:, :3] > 50
    model = make().fit(X, y)
    assert np.mean(model.predict(X) == y) > 0.97
    np.testing.assert_array_equal(model.predict_proba(X) > 0.5, model.predict(X))


@every_kind
@pytest.mark.parametrize("preprocess", ["auto", None])
@pytest.mark.parametrize(
    "convert",
    [np.copy, np.asfortranarray, partial(np.asarray, dtype=int), lambda a: a[::-1].copy()[::-1]],
    ids=["plain", "fortran", "integer", "strided"],
)
def test_the_callers_arrays_are_only_read(make, preprocess, convert):
    model = make(preprocess=preprocess, max_iter=3)
    plain = [X, targets(model).round(), np.arange(300.0) % 3]
    given = [convert(array) for array in plain]
    model.fit(*given).predict(given[0])
    np.testing.assert_equal(given, plain)  # kernels would not heed a read-only flag
    for array in given:
        array.flags.writeable = False
    assert_same_model(model.fit(*given), make(preprocess=preprocess, max_iter=3).fit(*plain))


@every_kind
@pytest.mark.parametrize("preprocess", ["auto", None])
def test_the_callers_sparse_matrix_is_only_read(make, preprocess):
    given, model = scipy.sparse.csr_array(X), make(preprocess=preprocess, max_iter=3)
    model.fit(given, targets(model), np.arange(300) % 3).predict(given)
    np.testing.assert_array_equal(given.toarray(), X)


@every_kind
def test_a_row_predicts_the_same_alone_as_in_a_batch(make):
    model = fit(make(max_iter=3))
    predict = model.predict_proba if is_classifier(model) else model.predict
    np.testing.assert_array_equal([predict(row[None])[0] for row in X], predict(X))


@each_of([NETWORKS[0], LINEAR[0]])
@pytest.mark.parametrize("max_iter", [1, 200], ids=["huge", "nan"])
def test_divergence_names_the_remedy_and_keeps_the_earlier_fit(make, max_iter):
    model = fit(make(max_iter=3))
    before = model.predict(X)
    model.set_params(solver="sgd", learning_rate_init=0.1, preprocess=None, max_iter=max_iter)
    with pytest.raises(DivergenceError, match=r"Lower learning_rate_init.*preprocess='auto'"):
        fit(model)
    np.testing.assert_array_equal(model.predict(X), before)


IMPOSSIBLE = {
    "activation": ["gelu", ["relu"] * 5],
    "alpha": [-1, np.nan, "auto"],
    "batch_size": [0, 1.5, "all"],
    "beta_1": [1],
    "beta_2": [-0.1],
    "class_weight": ["even", {0: -1}, {7: 1}, dict.fromkeys(range(3), 0)],
    "dropout": [1, -0.1],
    "dtype": ["float16", None],
    "early_stopping": ["yes"],
    "epsilon": [0],
    "fit_intercept": ["no"],
    "hidden_layer_sizes": [(0,), (4, -1), (2.5,), "8", None],
    "huber_delta": [0],
    "label_smoothing": [1],
    "learning_rate": ["fast", 0.1],
    "learning_rate_init": [0, np.inf, None],
    "loss": ["hinge", "multilabel_log_loss"],
    "max_iter": [0, 2.5, None, 10**30],
    "max_updates": [0, "auto"],
    "momentum": [1],
    "n_iter_no_change": [0],
    "n_jobs": [0, "all", 1.5],
    "nesterovs_momentum": [None],
    "power_t": [-1],
    "preprocess": [True, "scale"],
    "quantile": [1],
    "random_state": [-1, "seed"],
    "record_path": ["yes"],
    "shuffle": [None],
    "solver": ["newton", None],
    "tol": [-1],
    "validation_fraction": [0, 1],
    "warm_start": ["yes"],
    "weight_decay": [-1],
}


@every_kind
def test_impossible_parameters(make):
    for name in sorted(make().get_params().keys() & IMPOSSIBLE.keys()):
        for value in IMPOSSIBLE[name]:
            with pytest.raises(ValueError, match=name):
                fit(make().set_params(**{name: value}))


def spoiled(array, value):
    array = array.astype(float)
    array.flat[7] = value
    return array


@every_kind
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": spoiled(X, np.nan)}, "NaN.*row 1, column 3"),
        ({"X": spoiled(X, np.inf)}, "infinity.*row 1, column 3"),
        ({"X": X[:0], "y": CLASSES[:0]}, "X has no rows"),
        ({"X": X[:, :0]}, "X has no columns"),
        ({"X": X[:, 0]}, "X must be 2-D"),
        ({"y": CLASSES[1:]}, "X and y have inconsistent numbers of samples"),
        ({"y": spoiled(CLASSES, np.nan)}, "y contains NaN.*row 7"),
        ({"y": spoiled(CLASSES, np.inf)}, "y contains infinity at row 7"),
        ({"y": None}, "y is None"),
        ({"y": np.zeros((300, 2, 2))}, "y must be 1-D"),
        ({"sample_weight": CLASSES - 1}, "sample_weight is negative"),
        ({"sample_weight": CLASSES[1:]}, "sample_weight must have shape"),
        ({"sample_weight": 0 * CLASSES}, "sample_weight is zero"),
        ({"X_val": X}, "X_val and y_val must be passed together"),
        ({"X_val": X[:, :3], "y_val": CLASSES}, "X_val.*3 features"),
        ({"X_val": spoiled(X, np.nan), "y_val": CLASSES}, "X_val.*NaN"),
        ({"X_val": X, "y_val": CLASSES[1:]}, "y_val have inconsistent"),
        ({"callback": "print"}, "callback must be a function"),
    ],
)
def test_bad_data(make, arguments, message):
    model = make(preprocess=None)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": CLASSES} | arguments)
    with pytest.raises(NotFittedError):
        model.predict(X)


@every_kind
def test_bad_data_to_predict_from(make):
    model = fit(make(preprocess=None, max_iter=1))
    model.predict(X[:2])  # opens the shortcut
    for rows, message in [
        (X[:2, :3], "3 features"),
        (spoiled(X[:2], np.nan), "NaN"),
        (X[0], "2-D"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(rows)


@each_of([NETWORKS[1], LINEAR[1]])
def test_bad_classes(make):
    for y, message in [(0 * CLASSES, "only one class"), (Y, "use a regressor")]:
        with pytest.raises(ValueError, match=message):
            make().fit(X, y)
    with pytest.raises(ValueError, match="y_val holds the class 3"):
        fit(make(), X_val=X, y_val=CLASSES + 1)


@pytest.mark.parametrize("start", [{"coef_init": [1, 2]}, {"intercept_init": np.nan}])
def test_a_bad_starting_point(start):
    with pytest.raises(ValueError, match=next(iter(start))):
        fit(LinearRegressor(solver="sgd"), **start)


def test_a_network_too_large_for_memory():
    with pytest.raises(TooLargeError, match=r"hidden_layer_sizes.*GiB"):
        fit(MLPRegressor((10**6, 10**6)))


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_the_moments_of_a_dead_unit_never_become_denormal(solver):
    X = np.random.default_rng(0).normal(size=(20, 3))
    settings = {"learning_rate_init": 1e-3, "momentum": 0.9, "batch_size": 1, "preprocess": None}
    model = MLPRegressor(4, "relu", solver=solver, max_iter=1, warm_start=True, **settings)
    model.set_params(random_state=0).fit(X, X[:, 0]).intercepts_[0][0] = -1e3
    for _ in range(60):
        moments = np.abs(model.fit(X, X[:, 0])._model.state.first_moments)
        assert not np.any((moments > 0) & (moments < np.finfo(np.float32).tiny))
    assert moments[0] == 0
