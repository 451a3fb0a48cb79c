"""Exports as people have them: each is read as the clean one would be, or refused by its cause."""

import datetime
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from series_cases import Repeat, daily, generated

from fastml import Forecaster
from fastml.errors import TooLargeError


def repeater(lags=1, **options):
    return Forecaster(Repeat(), lags, **({"preprocess": None} | options))


def export(days=40):
    return daily(np.arange(days) + 100.0).rename_axis("date").reset_index()


def assert_same_windows(frame, clean):
    for found, expected in zip(repeater(3).windows(frame), repeater(3).windows(clean), strict=True):
        np.testing.assert_array_equal(found, expected)


@given(
    st.sets(st.integers(0, 59), max_size=8),
    st.sets(st.integers(1, 9), min_size=1, max_size=4),
    st.permutations(range(60)),
)
def test_windows_equal_ones_built_by_hand(missing, lags, order):
    frame, lags = export(60), sorted(lags)
    kept = [day for day in order if day not in missing]
    targets = [t for t in range(60) if all(t - lag in kept for lag in [0, *lags])]
    X, y, _, times = repeater(lags).windows(frame.iloc[kept + kept[:5]])
    assert X.tolist() == [[100 + t - lag for lag in lags] for t in targets]
    assert y.tolist() == [100 + t for t in targets]
    np.testing.assert_array_equal(times, frame["date"].to_numpy()[targets])


def test_windows_never_cross_from_one_series_to_another():
    frame = pd.concat([export(5).assign(id="b"), export(4).assign(id="a", views=[1.0, 2, 3, 4])])
    X, y, series, _ = repeater(3, series="id").windows(frame)
    assert X.tolist() == [[3, 2, 1], [102, 101, 100], [103, 102, 101]]
    assert (y.tolist(), series.tolist()) == ([4, 103, 104], ["a", "b", "b"])


@pytest.mark.parametrize("as_row", [True, False])
def test_windows_that_touch_a_gap_are_counted(as_row):
    frame = export()
    frame.loc[20, "views"] = np.nan
    model = repeater(3).fit(frame if as_row else frame.dropna())
    assert (model.n_windows_, model.n_windows_skipped_) == (33, 4)


SPELLINGS = {
    "ISO text": lambda f: f.assign(date=f["date"].dt.strftime("%Y-%m-%d")),
    "padded text": lambda f: f.assign(date=f["date"].dt.strftime(" %Y-%m-%d ")),
    "text with midnight": lambda f: f.assign(date=f["date"].dt.strftime("%Y-%m-%dT00:00:00Z")),
    "date objects": lambda f: f.assign(date=f["date"].dt.date),
    "categorical text": lambda f: f.assign(date=f["date"].astype(str).astype("category")),
    "nanoseconds": lambda f: f.astype({"date": "M8[ns]"}),
    "periods": lambda f: f.assign(date=f["date"].dt.to_period("D")),
    "a time zone": lambda f: f.assign(date=f["date"].dt.tz_localize("Asia/Taipei")),
    "nullable": lambda f: f.convert_dtypes(),
    "Arrow": lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda f: f.astype({"views": object}),
    "newest first": lambda f: f[::-1],
    "twice over": lambda f: pd.concat([f, f]),
    "blank rows": lambda f: f.reindex(range(-2, 45)),
    "a column of notes": lambda f: f.assign(note="none"),
    "an empty column": lambda f: f.assign(unnamed=np.nan),
    "indexed": lambda f: f.set_index("date"),
    "Polars": pl.from_pandas,
    "Polars dates": lambda f: pl.from_pandas(f).cast({"date": pl.Date, "views": pl.UInt8}),
    "Polars text": lambda f: pl.read_csv(io.StringIO(f.to_csv(index=False))),
    "Polars lazy": lambda f: pl.from_pandas(f).lazy(),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_other_spellings_read_alike(spell):
    assert_same_windows(spell(export()), export())
    forecast = repeater().fit(spell(export())).predict(2)
    assert list(forecast["views"]) == [139, 139]


def with_cell(column, value, row=5):
    frame = export().astype({"date": str}).astype({column: object})
    frame.loc[row, column] = value
    return frame


def with_dates(pattern):
    return export().assign(date=export()["date"].dt.strftime(pattern))


REFUSALS = {
    r"conflicting rows for 2024-01-06 .* 105 and 7": pd.concat(
        [export(), export()[5:6].assign(views=7)]
    ),
    r"'01/01/2024' at row 0.*pandas\.to_datetime": with_dates("%d/%m/%Y"),
    r"'Jan 01, 2024'.*pandas\.to_datetime": with_dates("%b %d, %Y"),
    r"'Total' at row 5": with_cell("date", "Total"),
    r"'Total' at row 0": with_cell("date", "Total", 0),
    r"'2024-02-30' at row 5": with_cell("date", "2024-02-30"),
    r"'date' of data is missing at row 5": with_cell("date", None),
    r"2024-01-06 13:00 falls between": with_cell("date", "2024-01-06 13:00"),
    r"'1,234'.*thousands=": with_cell("views", "1,234"),
    r"inf": with_cell("views", np.inf),
    r"beyond 1e\+150": with_cell("views", 1e200),
    r"Name the value column.*'views', 'likes'": export().assign(likes=1),
    r"Name the time column": export().assign(seen=export()["date"]),
    r"no rows": export(0).astype(object),
    r"no column of dates.*time=": export().assign(date=np.arange(45_292, 45_332)),
    r"no column of values.*sep=": pd.read_csv(io.StringIO(export().to_csv(index=False, sep=";"))),
    r"needs 4 steps, but the series is too short: it has 3": export(3),
    r"all 37 touch a missing value": export().assign(views=[1, 2, np.nan, 4] * 10),
    r"numbers out of order": export()["views"][::-1],
    r"got shape \(4, 2, 2\)": np.ones((4, 2, 2)),
    r"got shape \(0,\)": [],
}


@pytest.mark.parametrize(("message", "data"), REFUSALS.items(), ids=REFUSALS)
def test_refusals_name_the_cause(message, data):
    with pytest.raises(ValueError, match=message):
        repeater(3).fit(data)


def test_dates_packed_into_numbers_are_not_steps():
    with pytest.raises(ValueError, match="format='%Y%m%d'"):
        repeater(time="date").fit(with_dates("%Y%m%d").astype({"date": int}))


def test_a_misspelt_column_gets_a_hint():
    with pytest.raises(ValueError, match="Did you mean 'views'"):
        repeater(value="Views ").fit(export())


def test_a_stray_date_is_refused_before_memory_is_spent():
    times = pd.date_range("2024-01-01", periods=50, freq="s").append(pd.to_datetime(["1970-01-01"]))
    with pytest.raises(TooLargeError, match="from 1970-01-01"):
        repeater().fit(pd.Series(1.0, times))


def test_namibia_needs_the_remedy_that_the_message_gives():
    text = pd.concat([export().assign(id="NA"), export().assign(id="TW")]).to_csv(index=False)
    with pytest.raises(ValueError, match=r"in 40 rows.*keep_default_na=False, na_values=\[''\]"):
        repeater(series="id").fit(pd.read_csv(io.StringIO(text)))
    frame = pd.read_csv(io.StringIO(text), keep_default_na=False, na_values=[""])
    assert repeater(series="id").fit(frame).series_ == ["NA", "TW"]


def test_several_series_without_their_id_suggest_it():
    with pytest.raises(ValueError, match=r"conflicting rows for 2021-01-01.*series="):
        repeater().fit(generated(2, 20))


def test_the_short_series_is_named():
    frame = pd.concat([export().assign(id="long"), export(3).assign(id="brief")])
    with pytest.raises(ValueError, match="series 'brief' is too short: it has 3"):
        repeater(7, series="id").fit(frame)


FREQUENCIES = {
    "250ms": ("250 milliseconds", 240),
    "15min": ("15 minutes", 96),
    "h": ("hour", 24),
    "D": ("day", 7),
    "2D": ("2 days", 1),
    "B": ("working day", 5),
    "W-WED": ("week", 52),
    "MS": ("month", 12),
    "ME": ("month", 12),
    "BMS": ("month", 12),
    "BME": ("month", 12),
    "QE": ("quarter", 4),
    "YS": ("year", 1),
}


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
@pytest.mark.parametrize("frequency", FREQUENCIES)
def test_forecasts_continue_the_calendar(frequency, zone):
    times = pd.date_range(
        "2024-03-30", periods=70, freq=frequency, tz=zone
    )  # clocks change next day
    model = repeater().fit(pd.Series(np.arange(60.0), times[:60]).drop(times[[11, 30]]))
    assert model.predict(10).index.equals(times[60:])
    assert (model.frequency_, model.backtest(horizon=1).season) == FREQUENCIES[frequency]
    assert model.n_windows_skipped_ == 4


def test_the_hour_that_comes_twice_is_two_steps():
    times = pd.date_range("2024-10-26", periods=60, freq="h", tz="Europe/Paris")
    frame = pd.DataFrame({"time": [time.isoformat() for time in times], "load": np.arange(60.0)})
    X, y, _, _ = repeater().windows(frame)
    assert (X[:, 0].tolist(), y.tolist()) == (list(range(59)), list(range(1, 60)))


def test_months_as_text_and_years_as_numbers():
    months = pd.DataFrame({"month": ["2023-10", "2023-11", "2023-12"], "sales": [1, 2, 3]})
    assert repeater().fit(months).predict(1)["month"][0] == datetime.datetime(2024, 1, 1)
    assert list(repeater().fit(pd.Series([1, 2, 3], [2000, 2005, 2010])).predict(2).index) == [
        2015,
        2020,
    ]


def test_arrays_come_back_as_arrays():
    model = repeater().fit(np.arange(80))
    assert model.predict(2).tolist() == [79, 79]
    assert model.predict(2, level=0.5).tolist() == [[79, 78, 80], [79, 77, 81]]
    assert model.predict_total(2) == 158
    model = repeater().fit(np.arange(160).reshape(80, 2))
    assert model.predict(3).tolist() == [[158, 159]] * 3
    assert model.predict(3, level=0.5).shape == (3, 2, 3)
    assert model.predict_total(3).tolist() == [474, 477]


def test_a_series_comes_back_as_a_series():
    views = daily(np.arange(80.0))
    expected = pd.Series(79.0, pd.to_datetime(["2024-03-21", "2024-03-22"]), name="views")
    pd.testing.assert_series_equal(repeater().fit(views).predict(2), expected)
    assert list(repeater().fit(views).predict(2, level=0.5)) == ["views", "lower", "upper"]
    assert repeater().fit(pl.Series("v", [1, 2, 3])).predict(1).equals(pl.Series("v", [3.0]))


def test_frames_come_back_with_their_library_names_and_index():
    frame = pd.concat([export().assign(id=7), export(39).assign(id=3)])
    days = [datetime.date(2024, 2, 9), datetime.date(2024, 2, 10)]
    expected = pl.DataFrame({"id": [3, 7], "date": days, "views": [138.0, 139.0]})
    model = repeater(series="id")
    assert model.fit(pl.from_pandas(frame).cast({"date": pl.Date})).predict(1).equals(expected)
    expected = expected.to_pandas().astype({"date": frame["date"].dtype})
    pd.testing.assert_frame_equal(model.fit(frame).predict(1), expected)
    stacked, expected = (part.set_index(["id", "date"])["views"] for part in (frame, expected))
    pd.testing.assert_series_equal(model.fit(stacked).predict(1), expected)
    assert model.fit(frame).predict_total(2).to_dict("list") == {"id": [3, 7], "views": [276, 278]}


ID_TYPES = {
    "pandas categories": lambda f: f.astype({"id": "category"}),
    "pandas int32": lambda f: f.assign(id=f["id"].str[1:].astype("int32")),
    "Polars categories": lambda f: pl.from_pandas(f).cast({"id": pl.Categorical}),
}


@pytest.mark.parametrize("convert", ID_TYPES.values(), ids=ID_TYPES)
def test_ids_keep_their_values(convert):
    frame = convert(generated(3, 10))
    assert list(repeater(series="id").fit(frame).predict(1)["id"]) == list(frame["id"])[::10]


def test_the_data_are_neither_changed_nor_kept():
    values, frame = np.arange(40.0), export()[::-1].copy()
    models, before = [repeater().fit(values), repeater().fit(frame)], frame.copy()
    pd.testing.assert_frame_equal(frame, before)
    values[:], frame.iloc[:, 1] = 0, 0
    assert (models[0].predict(1)[0], models[1].predict(1)["views"][0]) == (39, 139)
