import numpy as np
import pandas as pd
import pytest
import real_data
import scipy.sparse
from sklearn.decomposition import PCA
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastml import Autoencoder

T = np.linspace(-1, 1, 300)
CURVE = np.column_stack([T, T**2, np.full(300, 5.0)])


def error(model, X):
    return np.mean((model.inverse_transform(model.transform(X)) - np.asarray(X)) ** 2)


def small(**settings):
    return Autoencoder(
        **{"n_components": 1, "hidden_layer_sizes": 16, "random_state": 0} | settings
    )


@parametrize_with_checks([Autoencoder(2, 8, max_iter=5, dtype="float64")])
def test_scikit_learn(estimator, check):
    check(estimator)


def test_mnist_is_rebuilt_better_than_by_pca():
    X, _, X_test, _ = real_data.mnist()
    model = Autoencoder(8, 64, max_iter=8, random_state=0).fit(X[:8000])
    assert error(model, X_test[:2000]) < 0.9 * error(PCA(8).fit(X[:8000]), X_test[:2000])


def test_without_hidden_layers_it_finds_pcas_subspace():
    X = np.random.default_rng(0).normal(size=(500, 5)) * [5, 3, 1, 0.5, 0.1] + 100
    model = Autoencoder(2, (), random_state=0).fit(X)
    assert error(model, X) == pytest.approx(error(PCA(2).fit(X), X), rel=0.01)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e4, 1e12), (1e-9, 0)])
def test_errors_are_in_the_users_units(scale, offset):
    X = CURVE * scale + offset
    model = small().fit(X)
    assert error(model, X) < 0.05 * error(PCA(1, svd_solver="full").fit(X), X)
    for reported in (-model.score(X), model.reconstruction_error(X).mean(), model.loss_):
        assert reported / error(model, X) == pytest.approx(1, rel=0.05)


@pytest.mark.parametrize("settings", [{}, {"preprocess": None}, {"hidden_layer_sizes": (5, 3)}])
def test_the_halves_make_up_the_network(settings):
    model = small(max_iter=3, **settings).fit(CURVE)
    offsets, factors = model.preprocessor_.affine()
    rebuilt = (model.inverse_transform(model.transform(CURVE)) - offsets) * factors
    whole = model.network_.forward(model.preprocessor_.transform(CURVE))
    np.testing.assert_allclose(rebuilt, whole * (factors > 0), atol=1e-5)


@pytest.mark.parametrize("form", [pd.DataFrame, scipy.sparse.csr_array, np.ndarray.tolist])
def test_any_form_of_the_rows_gives_one_model(form):
    expected = small(max_iter=5).fit_transform(CURVE)
    np.testing.assert_allclose(small(max_iter=5).fit_transform(form(CURVE)), expected, atol=1e-5)


def test_a_row_off_the_curve_stands_out():
    errors = small().fit(CURVE).reconstruction_error([[0.5, 0.25, 5], [0, 1, 5], [0.5, 0.25, 9]])
    assert errors[1:].min() > 100 * errors[0]


def test_a_table_with_text_and_gaps():
    frame = pd.DataFrame({"pay": T * 1e4, "job": np.where(T > 0, "boss", "clerk")})
    frame.loc[5, "pay"] = np.nan
    model = small(n_components=2).set_output(transform="pandas").fit(frame)
    codes = model.transform(frame)
    assert list(codes) == ["autoencoder0", "autoencoder1"]
    names = model.preprocessor_.get_feature_names_out()
    last = dict(zip(names, model.inverse_transform(codes)[-20], strict=True))
    assert (last["pay"], last["job=boss"]) == pytest.approx((T[-20] * 1e4, 1), rel=0.05)


def test_validation_rows_and_warm_starts():
    model = small(max_iter=4, warm_start=True).fit(CURVE[::2], X_val=CURVE[1::2])
    assert min(model.validation_curve_) == pytest.approx(-model.score(CURVE[1::2]), rel=1e-4)
    assert model.fit(CURVE).n_iter_ == 8


def test_refusals():
    model = small(max_iter=1).fit(CURVE)
    with pytest.raises(ValueError, match="2 features; 1 are needed"):
        model.inverse_transform([[1, 2]])
    with pytest.raises(ValueError, match="NaN"):
        model.inverse_transform([[np.nan]])
    with pytest.raises(ValueError, match="n_components"):
        small(n_components=0).fit(CURVE)
