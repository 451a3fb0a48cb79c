"""Raw tables, as people really have them, through the estimators."""

import datetime
import decimal
import io
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from fastml import LinearClassifier, LinearRegressor, MLPClassifier, MLPRegressor
from fastml.preprocessing import UnseenCategoryWarning

pytestmark = pytest.mark.filterwarnings("error::fastml.preprocessing.UnseenCategoryWarning")
ROWS = 400


def quick_mlp():
    return MLPRegressor(max_iter=30, random_state=0)


both_families = pytest.mark.parametrize("make", [LinearRegressor, quick_mlp])


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 80, ROWS),
            "income": rng.normal(5e4, 1e4, ROWS),
            "city": rng.choice(["Taipei", "Tainan", "Hsinchu"], ROWS),
            "owner": rng.random(ROWS) < 0.4,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 999, ROWS), "D"),
        }
    )
    days = (frame["joined"] - pd.Timestamp("1970-01-01")).dt.days
    bonus = frame["city"].map({"Taipei": 30.0, "Tainan": 0.0, "Hsinchu": 10.0})
    return frame, 2 * frame["age"] + frame["income"] / 1e3 + bonus - 7 * frame["owner"] + days / 50


def test_linear_coefficients_are_named_and_in_the_users_units(people):
    model = LinearRegressor().fit(*people)
    coef = dict(zip(model.coef_names_, model.coef_, strict=True))
    assert_allclose([coef[n] for n in ("age", "income", "owner", "joined")], [2, 1e-3, -7, 1 / 50])
    assert coef["city=Taipei"] - coef["city=Tainan"] == pytest.approx(30)
    assert_allclose(model.predict(people[0]), people[1])
    assert model.feature_names_in_.tolist() == list(people[0])


def test_linear_models_stay_linear_far_from_the_data(people):
    frame, y = people
    far = frame.assign(age=frame["age"] + 1e6)
    assert_allclose(LinearRegressor().fit(frame, y).predict(far), y + 2e6)


SAME_TABLE = {
    "polars": pl.from_pandas,
    "polars categories": lambda f: pl.from_pandas(f).cast({"city": pl.Categorical}),
    "polars dates": lambda f: pl.from_pandas(f).cast({"joined": pl.Date}),
    "nullable": lambda f: f.convert_dtypes(),
    "arrow": lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda f: f.astype(object),
    "categorical": lambda f: f.astype({"city": "category"}),
    "decimals": lambda f: f.assign(age=[decimal.Decimal(int(age)) for age in f["age"]]),
    "python dates": lambda f: f.assign(joined=f["joined"].dt.date),
    "seconds": lambda f: f.astype({"joined": "datetime64[s]"}),
    "shuffled index": lambda f: f.set_axis(f.index[::-1]),
    "spaces": lambda f: f.assign(city=" " + f["city"] + "\t"),
    "object array": lambda f: f.to_numpy(object),
    "lists": lambda f: f.to_numpy(object).tolist(),
}


@both_families
@pytest.mark.parametrize("convert", SAME_TABLE.values(), ids=SAME_TABLE)
def test_every_container_gives_the_same_model(people, make, convert):
    frame, y = people
    model = make().fit(frame, y)
    expected = model.predict(frame)
    assert_allclose(make().fit(convert(frame), y).predict(frame), expected, rtol=1e-9)
    assert_allclose(model.predict(convert(frame)), expected, rtol=1e-9)


@both_families
def test_every_kind_of_missing_value_is_the_same(people, make):
    frame, y = people
    gaps = np.arange(ROWS) % 7 == 0
    holed = frame.astype({"owner": object}).mask(np.tile(gaps[:, None], 5))
    expected = make().fit(holed, y).predict(holed)
    nones = holed.astype(object).where(holed.notna(), None)
    blanks = holed.assign(city=holed["city"].fillna(" "))
    for same in (holed.convert_dtypes(), pl.from_pandas(holed), nones, blanks):
        assert_allclose(make().fit(same, y).predict(same), expected, rtol=1e-9)


@both_families
def test_being_missing_is_something_to_learn_from(make):
    x = np.random.default_rng(0).normal(size=(ROWS, 1))
    y = 5.0 * (np.arange(ROWS) % 3 == 0)
    x[y > 0] = np.nan
    assert_allclose(make().fit(x, y).predict([[np.nan], [0.0]]), [5, 0], atol=0.2)


@both_families
def test_a_first_missing_value_at_prediction_reads_as_typical(people, make):
    frame, y = people
    model = make().fit(frame, y)
    typical = model.predict(frame.assign(income=frame["income"].mean()))
    assert_allclose(model.predict(frame.assign(income=None)), typical, atol=2)


@both_families
def test_columns_are_matched_by_name(people, make):
    frame, y = people
    model = make().fit(frame, y)
    assert_array_equal(model.predict(frame.iloc[:, ::-1].assign(id="x")), model.predict(frame))
    with pytest.raises(ValueError, match=r"lacks 1 .*'income'. It has 'Income '"):
        model.predict(frame.rename(columns={"income": "Income "}))


def test_repeated_column_names_are_refused(people):
    with pytest.raises(ValueError, match="age"):
        LinearRegressor().fit(pd.concat([people[0]] * 2, axis=1), people[1])


@both_families
def test_case_and_outer_spaces_do_not_make_a_new_category(people, make):
    frame, y = people
    model = make().fit(frame, y)
    retyped = frame.assign(city=frame["city"].str.upper() + " ")
    assert_array_equal(model.predict(retyped), model.predict(frame))


def test_short_codes_that_differ_by_case_stay_apart():
    frame = pd.DataFrame({"grade": ["a", "A"] * 20})
    assert_allclose(LinearRegressor().fit(frame, [0, 1] * 20).predict(frame[:2]), [0, 1], atol=1e-9)


@both_families
def test_an_unseen_category_is_named(people, make):
    frame, y = people
    model = make().fit(frame, y)
    known = [model.predict(frame[:1].assign(city=city))[0] for city in ("Tainan", "Taipei")]
    with pytest.warns(UnseenCategoryWarning, match="'city'.*'Keelung'"):
        (unseen,) = model.predict(frame[:1].assign(city="Keelung"))
    assert known[0] < unseen < known[1]


def test_very_many_categories_keep_the_common_ones():
    rng = np.random.default_rng(0)
    common = rng.choice(["north", "south"], 20_000)
    labels = np.where(rng.random(20_000) < 0.5, common, [f"id{i}" for i in range(20_000)])
    frame = pd.DataFrame({"place": labels})
    model = LinearRegressor().fit(frame, labels == "north")
    assert sorted(model.coef_names_) == ["place is other", "place=north", "place=south"]
    assert_allclose(model.predict(frame), labels == "north", atol=1e-9)  # and without a warning


@pytest.mark.parametrize(
    ("values", "culprit"),
    [
        (["1,234", "56", "7,890"], "1,234"),
        (["3,5", "2,25", "4"], "3,5"),
        (["1.5", "?", "2.5"], r"\?"),
        ([1.5, 2.5, "?"], r"\?"),
        (["$5", "$6.50", "$7"], r"\$5"),
        (["5%", "6%", "n/a"], "5%"),
        (["1 234", "2 345", "12"], "1 234"),
    ],
)
def test_text_that_is_mostly_numbers_is_refused(values, culprit):
    frame, y = pd.DataFrame({"price": values * 10}), np.arange(30)
    with pytest.raises(ValueError, match=rf"'price'.*mostly numbers.*'{culprit}'.*na_values"):
        MLPRegressor().fit(frame, y)
    meant = LinearRegressor().fit(frame.astype(str).astype("category"), y)
    assert len(meant.coef_names_) == 3


def test_an_object_column_is_judged_by_all_its_values():
    column = np.arange(5000).astype(object)
    column[-1] = "unknown"
    with pytest.raises(ValueError, match="mostly numbers; it holds 'unknown'"):
        LinearRegressor().fit(pd.DataFrame({"n": column}), np.arange(5000))


@pytest.mark.parametrize("text", ["2021-03-04", "03/04/2021", "4 Mar 2021", "2021-03-04 10:00"])
def test_dates_as_text_are_refused(text):
    with pytest.raises(ValueError, match=r"'day'.*pandas.to_datetime"):
        LinearRegressor().fit(pd.DataFrame({"day": [text] * 4}), np.arange(4))


def test_a_column_may_not_change_its_kind(people):
    frame, y = people
    model = LinearRegressor().fit(frame, y)
    with pytest.raises(ValueError, match=r"'income' of X must hold numbers.*'1,234'"):
        model.predict(frame.assign(income="1,234"))
    with pytest.raises(ValueError, match="'joined' of X must hold dates"):
        model.predict(frame.assign(joined=frame["joined"].dt.tz_localize("UTC")))


def test_categories_survive_a_trip_through_csv():
    """Codes that are numbers come back as integers, or as floats beside a missing one."""
    frame = pd.DataFrame({"zone": pd.Categorical(["1", "2", "3", None] * 5), "x": 0})
    model = LinearRegressor().fit(frame, [5, 1, 9, 3] * 5)
    reread = pd.read_csv(io.StringIO(frame.to_csv(index=False)))
    assert_allclose(model.predict(reread[:4]), [5, 1, 9, 3])


def test_time_zones_name_the_same_instant():
    frame = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=50, freq="h", tz="UTC")})
    model = LinearRegressor().fit(frame, np.arange(50))
    local = frame.assign(
        at=frame["at"].dt.tz_convert(datetime.timezone(datetime.timedelta(hours=8)))
    )
    assert_allclose(model.predict(local), np.arange(50), atol=1e-6)


def test_a_network_sees_the_weekday():
    days = pd.DataFrame({"day": pd.date_range("2022-01-01", periods=800)})
    y = days["day"].dt.day_of_week >= 5
    assert MLPClassifier(random_state=0).fit(days[:700], y[:700]).score(days[700:], y[700:]) == 1


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, ""])
def test_a_missing_target_is_refused(missing):
    X = np.arange(4.0)[:, None]
    with pytest.raises(ValueError, match=r"missing value.* row 2"):
        MLPClassifier().fit(X, ["a", "b", missing, "a"])
    with pytest.raises(ValueError, match=r"missing value.* row 2"):
        MLPRegressor().fit(X, pd.Series([1.0, 2.0, missing, 3.0], dtype=object))


def test_targets_that_would_be_misread_are_refused():
    X = np.arange(4.0)[:, None]
    with pytest.raises(ValueError, match="'1,200'"):
        MLPRegressor().fit(X, ["900", "1,200", "3", "4"])
    for other in (" yes", "Yes"):
        with pytest.raises(ValueError, match=f"both 'yes' and '{other}'"):
            MLPClassifier().fit(X, ["yes", "no", other, "no"])


@both_families
def test_infinity_is_refused_by_name(people, make):
    frame, y = people
    bad = frame.assign(income=frame["income"].mask(frame.index == 3, np.inf))
    with pytest.raises(ValueError, match="'income' of X contains infinity at row 3"):
        make().fit(bad, y)
    with pytest.raises(ValueError, match="'income' of X contains infinity at row 3"):
        make().fit(frame, y).predict(bad)


@both_families
def test_constant_and_empty_columns_are_ignored(people, make):
    frame, y = people
    model = make().fit(frame.assign(one=0.1, none=np.nan), y)
    expected = model.predict(frame.assign(one=0.1, none=np.nan))
    assert_allclose(model.predict(frame.assign(one=1e6, none=np.nan)), expected)
    assert model.score(frame.assign(one=0.1, none=5.0), y) > 0.98


@pytest.mark.parametrize("as_frame", [False, True])
@pytest.mark.parametrize("wild", [1e6, 1e30])
def test_a_wild_outlier_does_not_hurt_a_network(as_frame, wild):
    X = np.random.default_rng(0).normal(size=(ROWS, 2))
    y, spoilt = X @ [1, 2], X.copy()
    spoilt[0, 0] = wild
    spoilt = pd.DataFrame(spoilt) if as_frame else spoilt
    model = quick_mlp().fit(spoilt, y)
    assert model.score(X, y) > 0.98
    assert np.abs(model.predict(spoilt)).max() < 20


@both_families
@pytest.mark.parametrize(("factor", "shift"), [(1e6, 0), (1e-6, 0), (1, 1e9)])
def test_units_do_not_matter(make, factor, shift):
    X = np.random.default_rng(0).normal(size=(ROWS, 3))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
    score = make().fit(X, y).score(X, y)
    moved = X * [factor, 1, 1] + [shift, 0, 0]
    assert make().fit(moved, y).score(moved, y) == pytest.approx(score, abs=1e-4)
    y = y * factor + shift
    assert make().fit(X, y).score(X, y) == pytest.approx(score, abs=1e-4)


@pytest.mark.parametrize("model", [LinearClassifier(), MLPClassifier(8, max_iter=5)], ids=str)
def test_sparse_rows_are_never_made_dense(model):
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((4000, 20_000), density=5e-4, format="csr", rng=rng)
    y = X @ rng.normal(size=20_000) > 0
    model.fit(X[:100], y[:100]).predict(X[:100])  # compiles
    tracemalloc.start()
    score = model.fit(X, y).score(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score > 0.9
    assert peak < 4000 * 20_000 * 4 / 10


@both_families
def test_a_dense_model_reads_sparse_rows_and_the_reverse(make):
    X = scipy.sparse.random_array((ROWS, 6), density=0.3, rng=0, format="csr")
    for given in (X, X.toarray()):
        model = make().fit(given, X @ np.arange(6.0))
        assert_allclose(model.predict(X), model.predict(X.toarray()), atol=1e-4)


def test_the_networks_weights_act_on_the_named_features(people):
    frame, _ = people
    model = MLPClassifier(max_iter=3).fit(frame, frame["age"] // 10 % 2)
    features, names = (
        model.preprocessor_.transform(frame),
        model.preprocessor_.get_feature_names_out(),
    )
    assert len(set(names)) == features.shape[1] == len(model.coefs_[0])
    assert {"age", "age ramp 1", "city=Taipei", "joined weekday"} <= set(names)
    assert_allclose(
        model.network_.forward(features)[:, 0], model.decision_function(frame), atol=1e-5
    )


def test_contributions_add_up_to_the_score(people):
    frame, y = people
    regressor = LinearRegressor().fit(frame, y)
    parts = regressor.explain(frame)
    assert parts.columns == list(frame)
    assert_allclose(parts.baseline + parts.values.sum(axis=1), y)
    assert_allclose(parts.values[:, 0], 2 * (frame["age"] - frame["age"].mean()))

    classifier = LinearClassifier().fit(frame, np.where(y > y.median(), "high", "low"))
    parts = classifier.explain(frame)
    assert_allclose(parts.baseline + parts.values.sum(axis=1), classifier.decision_function(frame))
    oldest = parts.reasons(frame["age"].argmax())[0]
    assert (oldest.column, oldest.favours) == ("age", "high")


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_contributions_weigh_the_winner_against_the_runner_up(container):
    X = container(np.random.default_rng(0).normal(size=(90, 4)))
    model = LinearClassifier().fit(X, np.array(["a", "b", "c"])[X[:, :3].argmax(axis=1)])
    parts, scores = model.explain(X), np.sort(model.decision_function(X))
    assert_array_equal(parts.favours, model.predict(X))
    assert_allclose(parts.baseline + parts.values.sum(axis=1), scores[:, -1] - scores[:, -2])
    assert {reason.favours for reason in parts.reasons(0)} <= {parts.favours[0], parts.against[0]}
