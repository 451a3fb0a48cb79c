"""Perceptron and Pocket against their NumPy twins, the homework's answers and the theory."""

import itertools
import pickle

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


@pytest.mark.parametrize("eta0", [1, 0.1, 2.0**53 / 7 // 1])
@pytest.mark.parametrize("value", [1, 0.1])
def test_sparse_flags_take_the_same_steps_whether_or_not_sums_round(eta0, value):
    X, y = integers(0, 200, 45)
    X = (X > 0) * value
    model = textbook(Perceptron, eta0=eta0, max_updates=600).fit(scipy.sparse.csr_array(X), y)
    last = twin_steps(X, y, "shuffled", 600, rates=eta0)[-1].weights
    np.testing.assert_array_equal(weights_of(model)[0], last)
    assert model.n_mistakes_ == twin.cost(X, y, last)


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


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("preprocess", ["auto", None])
@pytest.mark.parametrize("form", [np.asarray, np.uint8, scipy.sparse.csr_array])
def test_threads_share_out_the_classes_and_change_no_bit(order, preprocess, form, monkeypatch):
    X, y = integers(0, 900, 70)[0] + 2, np.arange(900) % 7
    X[y == 3, 0] = 60  # this class ends early
    options = {"order": order, "preprocess": preprocess, "average": True, "max_iter": 20}
    alone = textbook(Perceptron, n_jobs=None, **options).fit(form(X), y)
    asked = []
    monkeypatch.setattr(
        "fastml.threads.thread_count", lambda _, work, most=1: asked.append(most) or min(most, 3)
    )
    shared = textbook(Perceptron, **options).fit(form(X), y)
    assert 7 in asked and same_weights(shared, alone) and shared.n_updates_ == alone.n_updates_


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


def along(path):
    return np.column_stack([path.coefs, path.intercepts])


def plain_pocket(X, y, options, sample_weight=None):
    """Every step of the walk, and its cost from scoring every row."""
    path = textbook(Perceptron, record_path=True, **options).fit(X, y, sample_weight).path_
    assert path.updates.tolist() == list(range(options["max_updates"] + 1))
    costs = np.ones(len(y)) if sample_weight is None else sample_weight
    dense = np.asfortranarray(X.toarray() if scipy.sparse.issparse(X) else X)
    return along(path), np.array([costs @ twin.is_wrong(dense, y, w) for w in along(path)])


def tenths(rows, columns):
    """Many scores are zero but for rounding, so the screen cannot settle them."""
    X, y = noisy(rows, columns, flipped=0.1)
    return X.round() / 10, y


def words(rows, columns, flags=False):
    """Tenths in a few common columns and many rare ones, so most weights stay as they are."""
    rng = np.random.default_rng(0)
    places = rng.permutation(columns)[rng.zipf(1.3, (rows, 12)) % columns]
    X = np.zeros((rows, columns))
    np.put_along_axis(X, places, 1 if flags else rng.integers(-2, 3, places.shape) / 10, axis=1)
    y = np.where(X @ rng.normal(size=columns) > rng.normal(size=rows), 1, -1)
    X[1], y[1] = X[2], -y[2]  # so that no line separates them
    return scipy.sparse.csr_array(X), y


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        lambda: noisy(9000, 20),
        lambda: tenths(9000, 5),
        lambda: (scipy.sparse.csr_array(tenths(5000, 13)[0]), tenths(5000, 13)[1]),
        lambda: (noisy(5000, 6)[0] * [1e12, 1, 1e-12, 1, 1e6, 1], noisy(5000, 6)[1]),
        lambda: (noisy(5000, 3)[0] * 1e145, noisy(5000, 3)[1]),
        lambda: (noisy(5000, 3)[0] * 1e-160, noisy(5000, 3)[1]),
        lambda: words(150, 1100),
        lambda: words(150, 1100, flags=True),
    ],
    ids=["normal", "tenths", "sparse", "unlike columns", "huge", "tiny", "words", "flags"],
)
def test_screening_finds_the_plain_algorithms_winner(make, is_weighted, monkeypatch):
    X, y = make()
    options = {"order": "random", "max_iter": None, "max_updates": 200}
    sample_weight = np.arange(len(y)) % 4 / 2 if is_weighted else None
    steps, costs = plain_pocket(X, y, options, sample_weight)
    for batch in 1024, 70:
        monkeypatch.setattr("fastml.perceptrons.candidates._MOST_CANDIDATES", batch)
        for records in False, True:
            model = textbook(Pocket, record_path=records, **options).fit(X, y, sample_weight)
            assert model.best_update_ == costs.argmin()
            np.testing.assert_array_equal(weights_of(model)[0], steps[costs.argmin()])
            assert is_weighted or model.n_mistakes_ == costs.min()
        # At no time is the pocket worse than any weights passed so far.
        assert model.path_.best.tolist() == [costs[: t + 1].argmin() for t in range(len(costs))]


@pytest.mark.parametrize("dtype", ["f8", "f4", "u1"])
@pytest.mark.parametrize("preprocess", ["auto", None])
@pytest.mark.parametrize("eta0", [1e-3, 1, 1e6])
def test_folding_constant_columns_changes_no_winner(dtype, preprocess, eta0, monkeypatch):
    X, y = words(4200, 1100, flags=dtype == "u1")
    options = {"preprocess": preprocess, "eta0": eta0, "max_updates": 400, "record_path": True}
    paths = []
    for cells in 20_000, 2**30:  # many folded batches; no folding
        monkeypatch.setattr("fastml.perceptrons.candidates._FOLDED_CELLS", cells)
        paths.append(textbook(Pocket, **options).fit(X.astype(dtype), y).path_)
    np.testing.assert_equal(vars(paths[0]), vars(paths[1]))


def test_the_winner_on_a9a_is_the_plain_algorithms():
    X, y = real_data.a9a()
    X, y = X[:5000] * 0.1, y[:5000]
    _, costs = plain_pocket(X, y, {"order": "random", "max_iter": None, "max_updates": 300})
    for rows in X, X.toarray():
        model = textbook(Pocket, max_updates=300).fit(rows, y)
        assert (model.best_update_, model.n_mistakes_) == (costs.argmin(), costs.min())


@pytest.mark.parametrize("kind", [Perceptron, Pocket])
def test_a_long_path_is_thinned_and_in_the_users_units(kind):
    X, y = noisy(500, 2)
    X = X * [1, 1000] + [50, 0]
    options = {"max_iter": None, "max_updates": 3001, "random_state": 0}
    model = kind(record_path=True, **options).fit(X, y)
    assert same_weights(model, kind(**options).fit(X, y))
    path = model.path_
    assert len(path.updates) < 1100 and path.updates[[0, -1]].tolist() == [0, 3001]
    final = -1 if kind is Perceptron else path.best[-1]
    np.testing.assert_allclose(along(path)[final], weights_of(model)[0], rtol=1e-12)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("limit", ["max_iter", "max_updates"])
@pytest.mark.parametrize(
    ("kind", "options"), [(Perceptron, {}), (Perceptron, {"average": True}), (Pocket, {})]
)
def test_warm_starts_equal_one_fit(order, limit, kind, options):
    X, y = noisy(90, 4)
    y[::7] = 0
    options = options | {"order": order, "max_iter": None, "max_updates": None, "random_state": 0}
    stepped = kind(warm_start=True, **options | {limit: 7})
    for _ in range(4):
        stepped = pickle.loads(pickle.dumps(stepped.fit(X, y)))
    whole = kind(**options | {limit: 28}).fit(X, y)
    assert same_weights(stepped, whole)
    assert (stepped.n_updates_, stepped.n_iter_) == (whole.n_updates_, whole.n_iter_)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("size", [1, 7, 60])
def test_chunks_in_order_equal_one_pass(average, size):
    X, y = noisy(60, 4)
    online, whole = (textbook(Perceptron, order="cyclic", average=average) for _ in range(2))
    for start in range(0, 60, size):
        online.partial_fit(X[start : start + size], y[start : start + size], classes=[-1, 1])
    assert same_weights(online, whole.set_params(max_iter=1).fit(X, y))


def test_learning_online_from_raw_columns():
    X, y, _ = separable(3000, 3, margin=0.3)
    X, model = X * [1, 1e4, 1e-3] + [40, 5e4, 0], Perceptron(random_state=0)
    for rows in np.split(np.arange(2000), 20):
        model.partial_fit(X[rows], y[rows], classes=[-1, 1])
    assert model.score(X[2000:], y[2000:]) > 0.99
