"""What Perceptron and Pocket make of input in every form, and of bad input."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from perceptron_cases import ORDERS, noisy, same_weights, textbook
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks
from test_memory_safety import fenced

from fastml import DivergenceError, MLPClassifier, Perceptron, Pocket

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
both_kinds = pytest.mark.parametrize("kind", [Perceptron, Pocket])
either_preprocess = pytest.mark.parametrize("preprocess", ["auto", None])

X, Y = noisy(300, 11)
X = np.clip(np.round(3 * X), -1, 9) + 1  # whole numbers that fit any dtype, many of them zero


def repeats_are_not_weights(estimator):
    names = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
    return dict.fromkeys(names, "a weight scales one correction; a repeat is another visit")


@parametrize_with_checks(
    [Perceptron(max_iter=50), Perceptron(max_iter=50, average=True, preprocess=None), Pocket()],
    expected_failed_checks=repeats_are_not_weights,
    xfail_strict=False,
)
def test_scikit_learn_check(estimator, check):
    check(estimator)


def unsorted_with_repeats(X):
    """Each entry is stored as two halves, and columns run backwards."""
    halves = scipy.sparse.csr_array(np.hstack([X[:, ::-1], X[:, ::-1]]) / 2)
    columns = X.shape[1] - 1 - halves.indices % X.shape[1]
    return scipy.sparse.csr_array((halves.data, columns, halves.indptr), X.shape)


def long_indices(X):
    csr = scipy.sparse.csr_array(X)
    csr.indices, csr.indptr = csr.indices.astype(np.int64), csr.indptr.astype(np.int64)
    return csr


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


FORMS = {
    **{dtype: lambda X, dtype=dtype: X.astype(dtype) for dtype in ["f2", "f4", ">f8", "u1", "i8"]},
    "lists": np.ndarray.tolist,
    "frame": pd.DataFrame,
    "fortran": np.asfortranarray,
    "rows backwards": lambda X: X[::-1].copy()[::-1],
    "every other column": lambda X: X.repeat(2, axis=1)[:, ::2],
    "unaligned": unaligned,
    "csr": scipy.sparse.csr_matrix,
    "csr f4": lambda X: scipy.sparse.csr_array(X, dtype="f4"),
    "csr u1": lambda X: scipy.sparse.csr_array(X, dtype="u1"),
    "csr i8": lambda X: scipy.sparse.csr_array(X, dtype="i8"),
    "csr long indices": long_indices,
    "csr unsorted": unsorted_with_repeats,
    "csc": scipy.sparse.csc_array,
    "coo": scipy.sparse.coo_array,
}


@both_kinds
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rows", [X, (X > 2) * 1.0], ids=["counts", "flags"])
def test_every_form_of_the_rows_gives_one_model(kind, form, rows):
    given, expected = FORMS[form](rows), textbook(kind, max_iter=3).fit(rows, Y)
    model = textbook(kind, max_iter=3).fit(given, Y)
    assert same_weights(model, expected) and model.n_mistakes_ == expected.n_mistakes_
    np.testing.assert_array_equal(model.decision_function(given), model.decision_function(rows))
    np.testing.assert_array_equal(scipy.sparse.csr_array(given, dtype=float).toarray(), rows)


@both_kinds
@either_preprocess
@pytest.mark.parametrize("order", ORDERS)
def test_rows_converted_in_blocks_give_the_same_model(kind, preprocess, order, monkeypatch):
    options = {"order": order, "max_iter": 3, "preprocess": preprocess, "random_state": 0}
    given = np.asfortranarray(X)
    expected = kind(**options).fit(given, Y)
    monkeypatch.setattr("fastml.perceptrons.inputs.Inputs._copy_fits", lambda _: False)
    monkeypatch.setattr("fastml.perceptrons.inputs._BLOCK_CELLS", 500)
    assert same_weights(kind(**options).fit(given, Y), expected)


@both_kinds
@pytest.mark.parametrize("dtype", ["f8", "f4", "u1"])
@pytest.mark.parametrize("columns", [1, 3, 4, 7, 11])
def test_nothing_is_read_past_the_callers_arrays(kind, dtype, columns):
    rows = X[:, :columns].astype(dtype)
    sparse = scipy.sparse.csr_array(rows)
    sparse.data, sparse.indices, sparse.indptr = map(
        fenced, (sparse.data, sparse.indices, sparse.indptr)
    )
    expected = textbook(kind, max_iter=2).fit(rows, Y)
    for given in fenced(rows), sparse:
        assert same_weights(textbook(kind, max_iter=2).fit(given, Y, fenced(Y * Y)), expected)


@both_kinds
@pytest.mark.parametrize("rows", [np.zeros((6, 2000)), scipy.sparse.csr_array((6, 2000))])
def test_rows_of_zeros_leave_only_the_intercept(kind, rows):
    model = textbook(kind, max_updates=50).fit(rows, [0, 1, 1, 1, 1, 1])
    assert not model.coef_.any() and not model.converged_
    assert model.n_mistakes_ == (1 if model.intercept_ > 0 else 5)


@both_kinds
@pytest.mark.parametrize("classes", [(False, True), (3, 70), (-2.0, 0.0), ("no", "yes")])
def test_any_labels(kind, classes):
    labels = np.array(classes)[(Y > 0).astype(int)]
    model, expected = (textbook(kind, max_iter=3).fit(X, y) for y in (labels, Y))
    assert same_weights(model, expected) and tuple(model.classes_) == classes
    np.testing.assert_array_equal(model.predict(X) == classes[1], expected.predict(X) > 0)


def applicants(rows=400):
    """Those whose income, plus 1,000 for each year of age, passes 95,000 are approved."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"age": rng.integers(18, 70, rows), "income": rng.normal(5e4, 2e4, rows).round()}
    )
    surplus = frame.income + 1000 * frame.age - 95_000
    return frame[abs(surplus) > 2000], surplus[abs(surplus) > 2000] > 0


@both_kinds
def test_age_and_income_just_work_and_coef_is_in_their_units(kind):
    frame, approved = applicants()
    assert not textbook(kind).fit(frame, approved).converged_
    model = kind(random_state=0).fit(frame, approved)
    assert model.converged_ and model.score(frame, approved) == 1
    [[per_year, per_dollar]], [intercept] = model.coef_, model.intercept_
    assert [per_year / per_dollar, intercept / per_dollar] == pytest.approx([1e3, -95e3], rel=0.15)
    scores = frame.to_numpy() @ model.coef_[0] + intercept
    np.testing.assert_allclose(model.decision_function(frame), scores, atol=1e-9)


@both_kinds
@pytest.mark.parametrize("dtype", ["f8", "f4", "u1"])
@pytest.mark.parametrize("rows", [X, X > 2], ids=["counts", "flags"])
def test_sparse_rows_are_scaled_as_transform_scales_them(kind, dtype, rows):
    rows = scipy.sparse.csr_array(rows, dtype=dtype)
    model = kind(max_iter=3, random_state=0).fit(rows, Y)
    scaled = model.preprocessor_.transform(rows)
    expected = textbook(kind, max_iter=3).fit(scaled, Y).decision_function(scaled)
    np.testing.assert_array_equal(model.decision_function(rows), expected)


def messy_frame():
    frame = pd.DataFrame(X[:, :4] * [1, 1e6, 1e-6, 0.1] + [0, 0, 0, 1e9], columns=list("abcd"))
    return frame.assign(
        a=frame.a.mask(X[:, 4] > 5), kind=np.array(list("xyz"))[X[:, 5].astype(int) % 3]
    )


@both_kinds
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("rows", "preprocess"),
    [
        *(
            (rows, how)
            for rows in (X / 10, scipy.sparse.csr_array(X / 10))
            for how in ("auto", None)
        ),
        ((X / 10).astype("f4"), "auto"),
        (np.where(X == 3, np.nan, X), "auto"),
        (messy_frame(), "auto"),
    ],
)
def test_n_mistakes_counts_the_errors_of_predict(kind, classes, rows, preprocess):
    y = np.where(np.arange(len(Y)) % 5, Y, classes - 1)
    for options in {}, {"fit_intercept": False}, {"class_weight": "balanced"}:
        model = kind(max_iter=4, preprocess=preprocess, random_state=0, **options).fit(rows, y)
        assert model.n_mistakes_ == np.sum(model.predict(rows) != y) > 0


def spoiled(array, value, place=7):
    array = array.astype(float)
    array.flat[place] = value
    return array


def malformed(part, place, value):
    csr = scipy.sparse.csr_array(X)
    assert csr.has_canonical_format  # SciPy remembers this, and must not be believed
    getattr(csr, part)[place] = value
    return csr


def shortened(part):
    csr = scipy.sparse.csr_array(X)
    setattr(csr, part, getattr(csr, part)[:-1])
    return csr


BAD_ROWS = [
    (spoiled(X, np.nan), "NaN.*row 0, column 7"),
    (spoiled(X, np.nan, -1), "NaN.*row 299, column 10"),
    (spoiled(X, -np.inf, -1), "infinity.*row 299, column 10"),
    (spoiled(X, np.inf).astype("f4"), "infinity.*row 0, column 7"),
    (scipy.sparse.csr_array(spoiled(X, np.nan, -1)), "NaN at row 299, column 10"),
    (scipy.sparse.csr_array(spoiled(X, np.inf)), "infinity at row 0, column 7"),
    (pd.DataFrame(spoiled(X, np.inf)), "infinity"),
    (X[:0], "X has no rows"),
    (X[:, :0], "X has no columns"),
    (X[:, 0], "X must be 2-D"),
    (X * 1j, "Complex"),
    *(
        (rows, "malformed sparse matrix")
        for rows in [
            malformed("indices", 5, 11),
            malformed("indices", -1, 11),
            malformed("indices", 0, -1),
            malformed("indices", 5, 2**31 - 1),
            malformed("indptr", 0, 1),
            malformed("indptr", 5, 0),
            malformed("indptr", 5, -3),
            malformed("indptr", 5, 10**6),
            malformed("indptr", -1, 10**6),
            *map(shortened, ["data", "indices", "indptr"]),
        ]
    ),
]


@both_kinds
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *(({"X": rows}, message) for rows, message in BAD_ROWS),
        ({"X": spoiled(X, np.nan), "sample_weight": np.arange(300)}, "NaN.*row 0, column 7"),
        ({"X": messy_frame()}, "preprocess=None takes only numbers"),
        ({"y": Y[1:]}, "X and y have inconsistent numbers of samples"),
        ({"y": spoiled(Y, np.nan)}, "y contains NaN.*row 7"),
        ({"y": spoiled(Y, 0.5)}, "use a regressor"),
        ({"y": None}, "y is None"),
        ({"y": 0 * Y}, "only one class"),
        ({"sample_weight": Y}, "sample_weight is negative"),
        ({"sample_weight": np.ones(5)}, "sample_weight must have shape"),
        ({"sample_weight": 0 * Y}, "sample_weight is zero"),
        ({"sample_weight": spoiled(Y * Y, np.inf)}, "sample_weight contains infinity"),
    ],
)
def test_bad_data_gets_the_networks_error(kind, arguments, message):
    arguments = {"X": X, "y": Y} | arguments
    with pytest.raises(ValueError, match=message) as networks:
        MLPClassifier(preprocess=None).fit(**arguments)
    for limit in {"max_updates": 1}, {"max_iter": 2}:  # the first walk never meets the fault
        model = textbook(kind, **limit)
        with pytest.raises(ValueError) as ours:
            model.fit(**arguments)
        assert str(ours.value) == str(networks.value)
        with pytest.raises(NotFittedError):
            model.predict(X)


@both_kinds
@pytest.mark.parametrize(("rows", "message"), [*BAD_ROWS, (X[:, :3], "3 features")])
def test_bad_rows_to_predict_from(kind, rows, message):
    model = textbook(kind, max_updates=5).fit(X, Y)
    with pytest.raises(ValueError, match=message):
        model.predict(rows)


@both_kinds
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array, pd.DataFrame])
def test_preprocessing_refuses_infinity_too(kind, form):
    rows = X * (np.arange(11) != 7)  # in a column that the model has no use for
    model = kind(max_updates=5).fit(form(rows), Y)
    for call in model.predict, lambda bad: model.fit(bad, Y):
        with pytest.raises(ValueError, match="infinity"):
            call(form(spoiled(rows, np.inf)))


@both_kinds
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("updates", [1, 200])
@pytest.mark.parametrize(
    ("scale", "eta0", "weight"), [(1e200, 1, None), (1, 1e308, None), (1, 1e200, 1e200)]
)
def test_overflow_names_the_remedy_and_keeps_the_earlier_fit(
    kind, form, updates, scale, eta0, weight
):
    model = textbook(kind, max_updates=5).fit(X, Y)
    before = model.decision_function(X)
    with pytest.raises(DivergenceError, match=r"overflowed.*preprocess='auto'.*eta0"):
        model.set_params(eta0=eta0, max_updates=updates).fit(form(X * scale), Y, weight)
    np.testing.assert_array_equal(model.decision_function(X), before)


IMPOSSIBLE = {
    "average": ["yes", 10],
    "class_weight": ["even", {1: -1}, {7: 1}, {-1: 0, 1: 0}],
    "eta0": [0, -1, np.inf, np.nan, None],
    "fit_intercept": ["no"],
    "max_iter": [0, 2.5, 10**30],
    "max_updates": [0, "auto"],
    "n_jobs": [0, "all", 1.5],
    "order": ["sorted", None],
    "preprocess": [True, "scale"],
    "random_state": [-1, "seed"],
    "record_path": ["yes"],
    "warm_start": ["yes"],
}


@both_kinds
def test_impossible_parameters(kind):
    for name in kind().get_params():
        for value in IMPOSSIBLE[name]:
            with pytest.raises(ValueError, match=name):
                kind(**{name: value}).fit(X, Y)
    with pytest.raises(ValueError, match="might never end"):
        kind(max_iter=None, max_updates=None).fit(X, Y)


@pytest.mark.parametrize(
    "change", [{"preprocess": "auto"}, {"average": True}, {"fit_intercept": False}]
)
def test_a_warm_start_refuses_another_kind_of_model(change):
    model = textbook(Perceptron, max_updates=1, warm_start=True).fit(X, Y)
    with pytest.raises(ValueError, match=f"{next(iter(change))}.* has changed"):
        model.set_params(**change).fit(X, Y)


def test_bad_chunks():
    model = Perceptron()
    with pytest.raises(ValueError, match="classes must be passed"):
        model.partial_fit(X, Y)
    before = model.partial_fit(X, Y, classes=[-1, 1]).decision_function(X)
    for chunk, message in [((X, Y + 1), "holds the class 0"), ((X[:, :3], Y), "3 features")]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*chunk)
    np.testing.assert_array_equal(model.decision_function(X), before)
