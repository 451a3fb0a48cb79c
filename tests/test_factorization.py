import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import real_data
import scipy.sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, cross_val_score
from sklearn.utils import estimator_checks

from fastml import DivergenceError, MatrixFactorization, TooLargeError, threads
from fastml.factorization import training
from fastml.factorization.model import estimate
from fastml.reference import factorization as reference

rng = np.random.default_rng(0)
TRUTH = 3 + rng.normal(size=(80, 2)) @ rng.normal(size=(2, 50)) * 0.7 + rng.normal(size=50) * 0.3
IS_SEEN = rng.random(TRUTH.shape) < 0.5
X, y = np.argwhere(IS_SEEN), TRUTH[IS_SEEN]


def fitted(pairs=X, ratings=y, **settings):
    return MatrixFactorization(8, max_iter=60, random_state=0, **settings).fit(pairs, ratings)


@pytest.mark.parametrize(
    "name",
    ["no_attributes_set_in_init", "get_params_invariance", "set_params", "estimators_unfitted"],
)
def test_scikit_learn_checks_that_need_no_table_of_numbers(name):
    getattr(estimator_checks, f"check_{name}")("MatrixFactorization", MatrixFactorization())


@pytest.mark.parametrize("factors", [0, 3, 8, 37])
@pytest.mark.parametrize("work", [5e7, 2e4], ids=["one cell", "a grid"])
def test_training_equals_the_reference(factors, work, monkeypatch):
    monkeypatch.setattr(threads, "WORK_PER_THREAD", work)
    rng, settings = np.random.default_rng(0), training.Settings(factors, 2, 0.02, 0.1, 0.3, 2)
    users, items = (training.initial_side(count, settings, rng) for count in TRUTH.shape)
    parts = [(side.factors[:, :factors], side.biases) for side in (users, items)]
    twin = reference.Model(*(array.astype(float) for part in parts for array in part))
    ratings = training.Ratings(*X.T.astype(np.int32), np.float32(y - 3))
    grid = training.diagonals(ratings, factors, rng)
    visits = [visit for cells in grid for cell in cells for visit in zip(*cell, strict=True)]
    assert sorted(visits) == list(zip(*ratings, strict=True))
    assert (len(grid) > 1) == (work < 5e7)
    for cells, side in ((cells, side) for cells in grid for side in (0, 1)):
        owned = [set(cell[side]) for cell in cells]
        assert len(set.union(*owned)) == sum(map(len, owned))
    losses = [reference.descend(twin, visits, 0.02, 0.1) / len(y) for _ in range(2)]
    np.testing.assert_allclose(training.train(users, items, grid, settings), losses, rtol=1e-5)
    expected = reference.estimate(twin, *X.T)
    np.testing.assert_allclose(estimate(users, items, *X.T), expected, atol=1e-5)


def test_threads_change_no_bit(monkeypatch):
    monkeypatch.setattr(threads, "WORK_PER_THREAD", 5e4)
    one, two = fitted(n_jobs=1), fitted(n_jobs=2)
    np.testing.assert_array_equal(one.user_factors_, two.user_factors_)
    assert one.loss_curve_ == two.loss_curve_


def test_filmtrust():
    folds, scoring = KFold(5, shuffle=True, random_state=0), "neg_root_mean_squared_error"
    model = MatrixFactorization(random_state=0)
    assert -cross_val_score(model, *real_data.ratings(), cv=folds, scoring=scoring).mean() <= 0.80


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e6, 1e12), (1e-6, 0)])
def test_fills_in_the_matrix_on_any_scale(scale, offset):
    model = fitted(ratings=y * scale + offset)
    assert model.score(np.argwhere(~IS_SEEN), TRUTH[~IS_SEEN] * scale + offset) > 0.9
    whole = model.user_factors_ @ model.item_factors_.T + model.item_biases_ + model.intercept_
    whole = np.clip(whole + model.user_biases_[:, None], *np.sort(y * scale + offset)[[0, -1]])
    np.testing.assert_allclose(model.predict(X), whole[IS_SEEN], rtol=0, atol=1e-5 * scale)


@pytest.mark.parametrize(
    "form",
    [
        lambda X: X.astype(float),
        lambda X: X.astype(np.uint8),
        lambda X: X.astype(str),
        lambda X: X.tolist(),
        lambda X: X * 10**15 - 7,
        lambda X: [[2**62 + int(user), float(item)] for user, item in X],
        lambda X: pd.DataFrame({"user": X[:, 0] + 2**62, "item": X[:, 1] * 1.0}),
        lambda X: pd.DataFrame(X).astype({0: "category", 1: "Int64"}),
        lambda X: pl.DataFrame({"user": X[:, 0], "item": [f" {item}" for item in X[:, 1]]}),
    ],
)
def test_ids_in_any_form_give_one_model(form):
    np.testing.assert_array_equal(fitted(form(X)).predict(form(X)), fitted().predict(X))


def test_ids_and_columns_are_matched_across_forms():
    frame = pd.DataFrame(X, columns=["user", "item"])
    model = fitted(frame)
    for same in (frame.astype(str), frame.assign(other=1)[["other", "item", "user"]], X * 1.0):
        np.testing.assert_array_equal(model.predict(same), model.predict(frame))


def test_unknown_ids_have_no_bias_and_no_factors():
    model = fitted()
    expected = model.intercept_ + np.array([model.item_biases_[3], model.user_biases_[5], 0])
    for pairs in ([[999, 3], [5, -1], [999, 999]], [["new", 3], [5, "new"], ["new", "new"]]):
        np.testing.assert_allclose(model.predict(pairs), expected)
        np.testing.assert_allclose(model.predict(np.array(pairs)), expected)
    assert model.recommend("new", 5).items.tolist() == np.argsort(-model.item_biases_)[:5].tolist()


def test_recommends_the_best_items_not_yet_rated():
    model = fitted()
    items, ratings = model.recommend(7, n=1000)
    assert sorted(items) == np.flatnonzero(~IS_SEEN[7]).tolist()
    assert np.all(np.diff(ratings) <= 0)
    np.testing.assert_array_equal(ratings, model.predict([[7, item] for item in items]))
    assert model.recommend(7, n=3).items.tolist() == items[:3].tolist()
    assert len(model.recommend(7, n=1000, exclude_rated=False).items) == 50


@pytest.mark.parametrize("name", [0, 500, "newcomer"])
def test_a_new_user_without_refitting(name):
    is_other = X[:, 0] != 9
    model = fitted(X[is_other], y[is_other])
    before, others = model.predict(X[X[:, 0] > 9]), model.recommend(20, 99).items
    ratings = {item: TRUTH[9, item] for item in np.flatnonzero(IS_SEEN[9])} | {"unheard of": 1}
    offer = model.recommend(ratings=ratings, n=99)
    model = pickle.loads(pickle.dumps(model.add_user(name, ratings)))
    assert sorted(offer.items) == np.flatnonzero(~IS_SEEN[9]).tolist()
    assert model.score([[name, item] for item in offer.items], TRUTH[9, offer.items]) > 0.75
    np.testing.assert_array_equal(model.recommend(name, 99), offer)
    np.testing.assert_array_equal(model.predict(X[X[:, 0] > 9]), before)
    np.testing.assert_array_equal(model.recommend(20, 99).items, others)


def test_constant_ratings():
    np.testing.assert_array_equal(fitted(ratings=np.ones(len(X))).predict(X), 1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: fitted([[1, 2], [None, 2]], [1, 2]), ValueError, "user column.*row 1"),
        (lambda: fitted(np.array([[1, 2], [1, np.nan]]), [1, 2]), ValueError, "item column.*row 1"),
        (lambda: fitted(X + 2.0**53), ValueError, "neighbouring ids"),
        (lambda: fitted(np.float32(X + 2**24)), ValueError, "neighbouring ids"),
        (lambda: fitted(np.column_stack([X, y])), ValueError, "two columns"),
        (lambda: fitted(X[:0], y[:0]), ValueError, "no rows"),
        (lambda: fitted(scipy.sparse.csr_array(TRUTH)), TypeError, "pairs"),
        (lambda: fitted(ratings=y[1:]), ValueError, "inconsistent"),
        (lambda: fitted(ratings=y * np.nan), ValueError, "NaN"),
        (lambda: fitted(ratings=X), ValueError, "one number a row"),
        (lambda: fitted(learning_rate_init=5), DivergenceError, "learning_rate_init"),
        (lambda: MatrixFactorization(10**9).fit(X, y), TooLargeError, "n_factors"),
        (lambda: fitted([["007", 1]], [1]).predict([[7, 1]]), ValueError, "leading zeros"),
        (lambda: fitted().recommend([1, 2]), ValueError, "one id"),
        (lambda: fitted().recommend(1, ratings={1: 2}), ValueError, "not both"),
        (lambda: fitted().add_user(1, {"what": 2}), ValueError, "no item"),
        (lambda: fitted().add_user(1, [1, 2]), TypeError, "map items"),
        (lambda: MatrixFactorization().recommend(1), NotFittedError, "fit"),
        (lambda: replace(fitted()._model.users, biases=np.ones(3)), ValueError, "fit together"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
