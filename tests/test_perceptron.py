"""Perceptron and Pocket against their NumPy twins, the homework's answers and the theory."""

import itertools

import numpy as np
import pytest
import real_data
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from perceptron_cases import (
    ORDERS,
    noisy,
    same_weights,
    separable,
    textbook,
    twin_steps,
    weights_of,
)
from scipy.stats import chisquare
from sklearn.exceptions import ConvergenceWarning

from fastml import Perceptron, Pocket
from fastml.reference import perceptron as twin

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def integers(seed, rows, columns):
    """Small whole numbers and random labels: full of ties and of zero scores."""
    rng = np.random.default_rng(seed)
    y = rng.choice([-1.0, 1.0], rows)
    y[:2] = 1, -1
    return rng.integers(-2, 3, (rows, columns)).astype(float), y


def test_homework_in_file_order():
    X, y = real_data.homework("hw1_15_train")
    model = textbook(Perceptron, order="cyclic").fit(X, y)
    assert (model.n_updates_, model.converged_, model.n_mistakes_) == (45, True, 0)
    known = [3.0841436, -1.583081, 2.391305, 4.5287635, -3]
    np.testing.assert_allclose(weights_of(model)[0], known, atol=5e-8)


def test_homework_in_random_cycles():
    X, y = real_data.homework("hw1_15_train")
    updates = [textbook(Perceptron, random_state=s).fit(X, y).n_updates_ for s in range(2000)]
    assert np.mean(updates) == pytest.approx(40, abs=1)


@pytest.mark.parametrize(
    ("kind", "updates", "error", "within"),
    [(Pocket, 50, 0.132, 0.003), (Pocket, 100, 0.116, 0.003), (Perceptron, 50, 0.357, 0.015)],
)
def test_homework_with_random_wrong_rows(kind, updates, error, within):
    (X, y), (X_test, y_test) = map(real_data.homework, ["hw1_18_train", "hw1_18_test"])
    models = (
        textbook(kind, order="random", max_updates=updates, random_state=s) for s in range(2000)
    )
    errors = [np.mean(model.fit(X, y).predict(X_test) != y_test) for model in models]
    assert np.mean(errors) == pytest.approx(error, abs=within)


@given(
    seed=st.integers(0, 2**32),
    rows=st.integers(2, 40),
    columns=st.integers(1, 19),
    order=st.sampled_from(ORDERS),
    scale=st.sampled_from([1.0, 0.1]),
    is_sparse=st.booleans(),
)
def test_same_steps_as_the_twin(seed, rows, columns, order, scale, is_sparse):
    X, y = integers(seed, rows, columns)
    X *= scale
    steps = twin_steps(X, y, order, 60, seed)
    given_X = scipy.sparse.csr_array(X) if is_sparse else X
    options = {"order": order, "max_updates": 60, "max_iter": None, "random_state": seed}
    for kind, expected in (Perceptron, steps[-1]), (Pocket, twin.pocket(X, y, steps)):
        recorded = textbook(kind, record_path=True, **options).fit(given_X, y)
        path = recorded.path_
        assert path.rows.tolist() == [step.row for step in steps]
        assert path.updates.tolist() == list(range(len(steps)))
        along = np.column_stack([path.coefs, path.intercepts])
        np.testing.assert_array_equal(along, [step.weights for step in steps])
        for model in recorded, textbook(kind, **options).fit(given_X, y):
            np.testing.assert_array_equal(weights_of(model)[0], expected.weights)
            assert model.n_mistakes_ == twin.cost(X, y, expected.weights)
            assert model.converged_ == (model.n_mistakes_ == 0)
            assert model.n_updates_ == len(steps) - 1


def test_a_random_order_picks_uniformly_among_the_wrong_rows():
    X, y = np.ones((12, 1)), np.array([1, -1, -1, 1, 1, -1, -1, -1, -1, 1, -1, 1])
    options = {"order": "random", "max_updates": 1, "record_path": True}
    picked = [
        textbook(Perceptron, random_state=s, **options).fit(X, y).path_.rows[1] for s in range(600)
    ]
    counts = np.bincount(picked, minlength=12)
    assert not counts[y < 0].any()
    assert chisquare(counts[y > 0]).pvalue > 0.01


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("seed", range(4))
def test_updates_stay_within_novikoffs_bound(order, seed):
    X, y, w = separable(300, 6, margin=0.2, seed=seed)
    radius, margin = np.sqrt(1 + (X**2).sum(axis=1).max()), np.min(y * (X @ w))
    model = textbook(Perceptron, order=order, random_state=seed).fit(X, y)
    assert model.converged_
    assert 0 < model.n_updates_ <= (radius / margin) ** 2
    assert np.array_equal(model.predict(X), y)


def test_a_plateau_does_not_stop_it_and_the_limit_warns():
    X, y = noisy(200, 3)
    with pytest.warns(ConvergenceWarning, match="Pocket"):
        model = Perceptron(max_iter=300).fit(X, y)
    assert (model.n_iter_, model.converged_) == (300, False)


@pytest.mark.filterwarnings("error")
def test_no_warning_if_the_last_allowed_update_solves_it():
    X, y, _ = separable(100, 3, margin=0.1)
    needed = textbook(Perceptron).fit(X, y).n_updates_
    assert textbook(Perceptron, max_updates=needed).fit(X, y).converged_
    assert not Pocket().fit(*noisy(200, 3)).converged_


@pytest.mark.parametrize("order", ORDERS)
def test_average_of_the_weights_after_each_visit(order):
    X, y = noisy(50, 5)
    model = textbook(Perceptron, order=order, average=True, max_iter=4, eta0=0.5).fit(X, y)
    steps = list(twin.pla(X, y, itertools.islice(twin.visits(order, 50), 200), 0.5))
    np.testing.assert_allclose(weights_of(model)[0], twin.average(steps, 200), rtol=1e-12)


@pytest.mark.parametrize("kind", [Perceptron, Pocket])
@pytest.mark.parametrize("order", ORDERS)
def test_several_classes_are_each_against_the_rest(kind, order):
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=150)
    X = rng.normal(size=(150, 5)) + np.eye(4, 5)[y] * [12, 1, 2, 3, 0]  # only the first separates
    names = np.array(["a", "b", "c", "d"])[y]
    model = textbook(kind, order=order, max_updates=130).fit(X, names)
    alone = [textbook(kind, order=order, max_updates=130).fit(X, y == k) for k in range(4)]
    np.testing.assert_array_equal(weights_of(model), np.vstack([weights_of(m) for m in alone]))
    assert [m.converged_ for m in [*alone[:2], model]] == [True, False, False]
    assert model.n_updates_ == sum(m.n_updates_ for m in alone)
    assert model.n_mistakes_ == np.sum(model.predict(X) != names)


def test_ties_go_to_the_first_class():
    for labels in ["z", "x"], ["z", "x", "y"]:
        model = textbook(Perceptron, fit_intercept=False).fit(np.eye(len(labels)), labels)
        assert not model.intercept_.any()
        assert model.predict(np.zeros((1, len(labels)))).tolist() == ["x"]


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("is_whole", [True, False])
def test_weights_scale_the_steps_and_the_mistakes(order, is_whole):
    X, y = integers(1, 80, 4)
    rng = np.random.default_rng(2)
    given_weights = rng.integers(0, 4, 80) * (1.0 if is_whole else rng.random(80))
    weights = given_weights * np.where(y > 0, 2, 1)
    kept = weights > 0  # the others are as good as absent
    steps = twin_steps(X[kept], y[kept], order, 70, rates=weights[kept])
    best = twin.pocket(X[kept], y[kept], steps, weights[kept])
    for kind, expected in (Perceptron, steps[-1]), (Pocket, best):
        model = textbook(kind, order=order, max_updates=70, class_weight={1: 2})
        model.fit(X, y, given_weights)
        np.testing.assert_array_equal(weights_of(model)[0], expected.weights)
        assert model.n_mistakes_ == np.sum(model.predict(X) != y)


@pytest.mark.parametrize("kind", [Perceptron, Pocket])
def test_dense_and_sparse_a9a_give_one_model(kind):
    X, y = real_data.a9a()
    X = X * 0.1
    models = [textbook(kind, max_iter=3).fit(each, y) for each in (X, X.toarray())]
    assert same_weights(*models)
    np.testing.assert_array_equal(
        models[0].decision_function(X), models[0].decision_function(X.toarray())
    )
    assert models[0].n_mistakes_ == models[1].n_mistakes_ == np.sum(models[0].predict(X) != y)
