"""Column statistics agree with the reference, at any scale."""

import numpy as np
import pytest
import scipy.sparse
from engine_cases import assert_close, random_source
from hypothesis import given
from hypothesis import strategies as st

from fastml import moments, reference, threads
from fastml.linear.gram import mean_products

SHAPES = {"rows": st.integers(1, 300), "columns": st.integers(1, 40), "seed": st.integers(0, 99)}


def random_weights(rng, rows):
    return np.append(5.0, rng.choice([0, 1, 30.0], rows - 1))


def assert_moments(found, X, weights):
    expected = reference.moments.column_moments(X, weights)
    for part, wanted in zip((found.weights, found.means, found.deviations), expected, strict=True):
        assert_close(part, wanted, "float64", 1)


@given(**SHAPES)
def test_columns_with_gaps(rows, columns, seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(rows, columns)), random_weights(rng, rows)
    X[rng.random(X.shape) < 0.2] = np.nan
    found = moments.column_moments(X, weights)
    assert_moments(found, X, weights)
    assert_close(found.missing, weights @ np.isnan(X), "float64")


@given(**SHAPES)
def test_sparse_columns(rows, columns, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < 0.3)
    weights = random_weights(rng, rows)
    assert_moments(moments.column_moments(scipy.sparse.csr_array(X), weights), X, weights)


def test_merging_two_parts_gives_the_whole():
    X = np.random.default_rng(0).normal(3, 2, (100, 4))
    X[:30, 0] = X[30:, 1] = X[:, 2] = np.nan
    merged = moments.column_moments(X[:30]).merged(moments.column_moments(X[30:]))
    assert_moments(merged, X, np.ones(100))


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_any_scale_and_offset(form):
    x = np.random.default_rng(0).integers(-99, 99, (1000, 1))
    scales = 2.0 ** np.array([0, -900, -600, -300, 300, 600, 900, 0, 0])
    offsets = np.array([0, 0, 0, 0, 0, 0, 0, 1e9, -1e15])
    found = moments.column_moments(form(x * scales + offsets))
    np.testing.assert_allclose(found.means, x.mean() * scales + offsets, rtol=1e-11)
    np.testing.assert_allclose(found.deviations, x.std() * scales, rtol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_constant_column_has_no_spread_at_all(form):
    rng = np.random.default_rng(0)
    X, weights = np.tile([0.1, 0, -1e200, 1e-200, 7.3], (333, 1)), random_weights(rng, 333)
    X[weights == 0] = 3
    found = moments.column_moments(form(X), weights)
    np.testing.assert_allclose(found.means, X[0], rtol=1e-15)
    assert not found.deviations.any()


def test_a_column_whose_first_rows_are_missing_or_far_out():
    X = 1e9 + np.random.default_rng(0).normal(size=(6400, 2))
    X[::101, 0], X[0, 1] = np.nan, 2e9
    np.testing.assert_allclose(moments.column_moments(X).deviations, np.nanstd(X, 0), rtol=1e-9)


def test_infinity_is_refused():
    with pytest.raises(ValueError, match="X contains infinity at row 1, column 0"):
        moments.column_moments(np.array([[1.0], [np.inf]]))


@given(
    **SHAPES,
    kind=st.sampled_from(["dense", "scaled", "sparse", "expanded"]),
    outputs=st.integers(0, 3),
)
def test_gram(rows, columns, seed, kind, outputs):
    rng = np.random.default_rng(seed)
    source, X = random_source(rng, kind, rows, columns)
    y, weights = rng.normal(size=(rows, outputs)), random_weights(rng, rows)
    expected = reference.moments.gram(X, y, weights)
    assert_close(mean_products(source, weights, y, None), expected, "float64")


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_long_table_is_summed_in_blocks(monkeypatch, is_weighted):
    monkeypatch.setattr(threads, "WORK_PER_CALL", 1e5)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 3)) + np.linspace(0, 9, 5000)[:, None]
    X[:2000, 1], X[:, 2] = np.nan, 0.1
    weights = random_weights(rng, 5000) * (np.arange(5000) > 700) if is_weighted else None
    found = moments.column_moments(X, weights)
    assert_moments(found, X, weights if is_weighted else np.ones(5000))
    assert found.deviations[2] == 0


@pytest.mark.parametrize("work", [1e9, 1])
def test_a_span_past_float64_is_refused(monkeypatch, work):
    monkeypatch.setattr(threads, "WORK_PER_CALL", work)
    with pytest.raises(ValueError, match="spans more than float64"):
        moments.column_moments(np.array([[-1.5e308], [1.5e308]]))


@pytest.mark.parametrize("work", [1e9, 1e5])
@pytest.mark.parametrize("far_rows", [1, 1500])
def test_far_rows_of_next_to_no_weight(monkeypatch, far_rows, work):
    monkeypatch.setattr(threads, "WORK_PER_CALL", work)
    X, weights = 3 + np.random.default_rng(0).normal(size=(3000, 2)), np.ones(3000)
    X[:far_rows], weights[:far_rows] = [1e17, 1e25], 1e-40
    found, (_, means, deviations) = (
        moments.column_moments(X, weights),
        reference.moments.column_moments(X, weights),
    )
    np.testing.assert_allclose([found.means, found.deviations], [means, deviations], rtol=1e-10)


def test_a_table_without_columns():
    assert moments.column_moments(np.zeros((3, 0))).means.shape == (0,)
