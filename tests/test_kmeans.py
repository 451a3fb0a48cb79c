import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.cluster
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastml import KMeans, threads
from fastml.clustering import dense, geometry, lloyd
from fastml.reference import kmeans as reference

RANDOM_START = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "repeating rows changes which ones a seed picks",
)


def blobs(rows=600, columns=5, clusters=7):
    X = make_blobs(rows, columns, centers=4, cluster_std=3, random_state=0)[0]
    return X, X[:clusters] + 0.01


@parametrize_with_checks([KMeans(2)], expected_failed_checks=lambda _: RANDOM_START)
def test_scikit_learn(estimator, check):
    check(estimator)


@given(st.integers(1, 70), st.integers(1, 40), st.integers(1, 21), st.integers(0, 999))
def test_nearest_equals_the_reference_ties_included(rows, columns, clusters, seed):
    rng = np.random.default_rng(seed)
    X, centres = rng.integers(3, size=(rows, columns)), rng.integers(3, size=(clusters, columns))
    expected = reference.nearest(X, centres)
    for form in (X, X * 1.0, np.float32(X), np.asfortranarray(X * 1.0)):
        np.testing.assert_array_equal(lloyd.assigned(form, centres * 1.0).labels, expected)
        np.testing.assert_array_equal(lloyd.nearest(form, centres * 1.0), expected)


def test_margins_far_below_float32():
    rng = np.random.default_rng(0)
    centres, X = rng.normal(size=(2, 30)), rng.normal(size=(2000, 30))
    normal = (centres[1] - centres[0]) / np.linalg.norm(centres[1] - centres[0])
    sides = rng.choice([-1, 1], 2000) * 10 ** rng.uniform(-11, -3, 2000)
    X += np.outer(sides - (X - centres.mean(axis=0)) @ normal, normal)
    np.testing.assert_array_equal(lloyd.assigned(X, centres).labels, sides > 0)


@pytest.mark.parametrize("shape", [(600, 1, 3), (600, 2, 16), (500, 17, 7), (300, 128, 5)])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("limits", [{}, {"tol": 0}, {"tol": 0.05}, {"max_iter": 2}])
def test_same_result_as_scikit_learn_and_the_reference(shape, form, is_weighted, limits):
    X, start = blobs(*shape)
    weights = np.random.default_rng(0).uniform(0.1, 3, len(X)) if is_weighted else None
    ours = KMeans(len(start), init=start, **limits).fit(form(X), sample_weight=weights)
    theirs = sklearn.cluster.KMeans(len(start), init=start, **limits).fit(X, sample_weight=weights)
    assert (ours.n_iter_, ours.labels_.tolist()) == (theirs.n_iter_, theirs.labels_.tolist())
    for centres in (theirs.cluster_centers_, reference.lloyd(X, start, ours.n_iter_, weights)):
        np.testing.assert_allclose(ours.cluster_centers_, centres, atol=1e-10)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-12)
    assert ours.score(form(X), sample_weight=weights) == pytest.approx(-ours.inertia_, rel=1e-12)
    np.testing.assert_allclose(ours.transform(form(X)), theirs.transform(X), atol=1e-5)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_a_seed_gives_scikit_learns_start(init):
    X = load_digits().data[:500] + np.random.default_rng(0).normal(0, 0.01, (500, 64))
    ours, theirs = (
        kind(10, init=init, n_init=3, random_state=4).fit(X)
        for kind in (KMeans, sklearn.cluster.KMeans)
    )
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e10), (1e100, 0), (1e-100, 0), (1e-30, 1e-22)])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_any_scale_and_offset(scale, offset, form):
    X, _ = blobs()
    plain, moved = KMeans(random_state=0).fit(X), form(X * scale + offset)
    model = KMeans(random_state=0).fit(moved)
    np.testing.assert_array_equal(model.labels_, plain.labels_)
    np.testing.assert_array_equal(model.predict(moved), plain.labels_)
    np.testing.assert_allclose(model.transform(moved) / scale, plain.transform(X), atol=1e-4)
    assert model.inertia_ / scale**2 == pytest.approx(plain.inertia_, rel=1e-6)


@pytest.mark.parametrize("giant", [1e9, 1e18, 1e60])
def test_an_outlier_that_passes_through_a_cluster_leaves_no_trace(giant):
    X, start = blobs(clusters=4)
    X[-1] = giant
    model = KMeans(4, init=start, tol=0).fit(X)
    expected = reference.lloyd(X, start, model.n_iter_)
    np.testing.assert_allclose(model.cluster_centers_, expected, rtol=1e-10)
    np.testing.assert_array_equal(model.labels_, reference.nearest(X, expected))


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_empty_clusters_take_the_farthest_rows(form):
    X, start = blobs()
    start[[2, 5]] = 1e3
    model = KMeans(7, init=start).fit(form(X))
    np.testing.assert_allclose(model.cluster_centers_, reference.lloyd(X, start, model.n_iter_))


def test_fewer_distinct_rows_than_clusters():
    with pytest.warns(ConvergenceWarning, match="Only 2 of the 4"):
        model = KMeans(4, random_state=0).fit([[1.0], [2.0]] * 5)
    assert (model.inertia_, set(model.cluster_centers_.ravel())) == (0, {1, 2})


def test_rows_without_weight_move_no_centre():
    X, start = blobs()
    start[0], weights = 500, np.arange(len(X) + 1) < len(X)
    model = KMeans(7, init=start, tol=0).fit(np.vstack([X, start[0]]), sample_weight=weights)
    expected = KMeans(7, init=start, tol=0).fit(X).cluster_centers_
    np.testing.assert_allclose(model.cluster_centers_, expected)


def test_threads_and_the_copy_change_no_bit(monkeypatch):
    monkeypatch.setattr(threads, "WORK_PER_THREAD", 1e3)
    monkeypatch.setattr(dense, "_WORK_PER_PART", 1e3)
    monkeypatch.setattr(dense, "_MOST_LISTED", 100)
    X, start = blobs(3001)
    one = KMeans(7, init=start, n_jobs=1).fit(X)
    np.testing.assert_allclose(one.cluster_centers_, reference.lloyd(X, start, one.n_iter_))
    for most_copied in (dense._MOST_COPIED, 0):
        monkeypatch.setattr(dense, "_MOST_COPIED", most_copied)
        two = KMeans(7, init=start, n_jobs=2).fit(X)
        np.testing.assert_array_equal(one.cluster_centers_, two.cluster_centers_)
        assert one.inertia_ == two.inertia_


def test_a_large_table_is_seeded_from_a_sample(monkeypatch):
    monkeypatch.setattr(geometry, "SEEDING_CELLS", 100)
    X, groups = make_blobs(900, centers=[[0, 0], [50, 0], [0, 50]], random_state=0)
    assert len(set(zip(KMeans(3, random_state=0).fit_predict(X), groups, strict=True))) == 3


def test_a_table_with_text_is_standardised():
    frame = pd.DataFrame({"pay": [1e3, 2e3, np.nan, 9e3, 8e3, 7e3], "job": list("aaabbb")})
    model = KMeans(2, random_state=0).fit(frame)
    names = model.preprocessor_.get_feature_names_out()
    centres = pd.DataFrame(model.cluster_centers_, columns=names).iloc[model.labels_[-1]]
    assert (centres["pay"], centres["job=b"]) == pytest.approx((8e3, 1))
    again = KMeans(2, init=model.cluster_centers_).fit(frame)
    assert again.n_iter_ == 1
    np.testing.assert_array_equal(again.predict(frame), model.labels_)


@pytest.mark.parametrize("rows", [1, 5000])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "inf"), (1e200, "overf")])
def test_bad_values_are_named(rows, value, message):
    X, start = blobs(5000)
    model = KMeans(7, init=start).fit(X)
    X[0, 3] = value
    for call in (model.predict, model.transform, model.score):
        with pytest.raises(ValueError, match=message):
            call(X[:rows])
    for unfitted in (KMeans(), KMeans(7, init=start), KMeans(init="random")):
        with pytest.raises(ValueError, match=message):
            unfitted.fit(X[: rows + 20])


@pytest.mark.parametrize(
    "settings",
    [{"n_clusters": 601}, {"init": "best"}, {"init": [[1]]}, {"n_init": 0}, {"tol": -1}],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        KMeans(**settings).fit(blobs()[0])
