"""Predict a channel's views from the days before, step by step as in Hung-yi Lee's course.

    python examples/daily_views.py                # a generated series
    python examples/daily_views.py export.csv     # a column of dates and one of values

Prints each model's mean absolute error for the next day, and draws the pictures. Needs pandas
and Matplotlib.
"""

import argparse
import io
import sys
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import fastml
from fastml import plots

LAGS, HORIZON, WIDTH, UPDATES, BATCH = 56, 14, 64, 1500, 32
FEWEST_WINDOWS = 40
SKIP_HINT = "If there are lines above the column names, pass --skip-rows."


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("csv", nargs="?", type=Path, help="one row a day, under a row of column names")
    add("--time", help="the column of dates, if there are several")
    add("--value", help="the column of values, if there are several")
    add("--date-format", help="for dates that are not ISO, such as %%m/%%d/%%Y")
    add("--thousands", help="the mark between thousands, if any")
    add("--decimal", help="the decimal mark, if it is not a point")
    add("--encoding", default="utf-8-sig", help="such as utf-16 or cp1252")
    add("--skip-rows", type=int, default=0, help="the lines above the column names")
    add("--out", type=Path, default=Path("daily_views"), help="the folder for the pictures")
    return parser.parse_args()


def generated_views():
    """Three years with slow swings, quiet weekends and a few hits that fade."""
    random, days = np.random.default_rng(0), pd.date_range("2021-01-01", "2023-12-31")
    week = np.array([0.1, 0.12, 0.1, 0.05, -0.15, -0.3, -0.05])[days.day_of_week]
    drift = np.cumsum(random.normal(0, 0.015, len(days)))
    hits = np.convolve(random.random(len(days)) < 0.015, 0.5 * 0.6 ** np.arange(10))[: len(days)]
    views = 5000 * np.exp(week + drift + hits + random.normal(0, 0.05, len(days)))
    return pd.DataFrame({"date": days, "generated views": views.round()})


def read_export(options):
    """A frame of two columns: the dates and the values."""
    table = read_texts(options)
    time = options.time or max(table, key=lambda name: as_dates(table[name], options).count())
    others = [name for name in table if name != time]
    numeric = [
        name for name in others if table[name].dropna().str.match(r"\W*\d").mean() > 0.5
    ] or others
    value = options.value or (numeric[0] if len(numeric) == 1 else None)
    if time not in table or value not in others:
        raise ValueError(f"Choose --time and --value among its columns, {list(table)}. {SKIP_HINT}")
    if as_dates(pd.Series([time]), options).count():
        raise ValueError(f"Its first line holds the date {time!r}. Add a line of column names.")
    dates = read_dates(table[time], options)
    return pd.DataFrame({time: dates, value: read_numbers(table[value], options)})


def read_texts(options):
    """The rows and columns that hold anything."""
    try:
        lines = options.csv.read_text(options.encoding).split("\n")[options.skip_rows :]
    except UnicodeError:
        raise ValueError(f"It is not {options.encoding} text. Pass --encoding.") from None
    lines = [line for line in lines if line.strip()]
    if len(lines) < 2:
        raise ValueError("It has no rows of data.")
    separator = max(",;\t|", key=lines[0].count)
    try:
        table = pd.read_csv(
            io.StringIO("\n".join(lines)), sep=separator, dtype=str, index_col=False
        )
    except (pd.errors.ParserError, pd.errors.ParserWarning):
        raise ValueError(
            f"Some rows have more fields than its first line, {lines[0]!r}. {SKIP_HINT}"
        ) from None
    table = table.rename(columns=str.strip).apply(lambda column: column.str.strip())
    table = table.mask(table == "").dropna(how="all").dropna(how="all", axis=1)
    if table.shape[1] < 2:
        raise ValueError(
            f"It needs a column of dates and one of values, but only {list(table)} is filled."
        )
    return table


def as_dates(texts, options):
    """NaN where there is no date. Without a format only ISO text passes, and stays text."""
    if options.date_format:
        return pd.to_datetime(texts, format=options.date_format, errors="coerce")
    return texts.where(texts.str.match(r"\d{4}-\d\d-\d\d", na=False))


def read_dates(texts, options):
    dates = as_dates(texts, options)
    if dates.notna().all():
        return dates
    culprit = texts[dates.isna()].fillna("").iloc[0]
    if dates.count() and not any(map(str.isdigit, culprit)):
        remedy = f"Remove that row if it is no day. {SKIP_HINT}"
    elif culprit.isdigit() and len(culprit) == 5:
        remedy = "If it is a spreadsheet's day number, format the column as dates and save again."
    else:
        remedy = (
            "Day and month are never guessed: pass --date-format, such as %m/%d/%Y or %d.%m.%Y."
        )
    raise ValueError(
        f"Column {texts.name!r} holds {repr(culprit) if culprit else 'an empty cell'}, which is "
        f"not a date like {options.date_format or '2024-01-31'}. {remedy}"
    )


def read_numbers(texts, options):
    is_dotted = texts.str.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}")
    may_be_thousands = is_dotted.any() and is_dotted.sum() == texts.str.count(r"\.").sum()
    if may_be_thousands and not (options.thousands or options.decimal):
        raise ValueError(
            f"Column {texts.name!r} holds {texts[is_dotted].iloc[0]!r}. "
            "Say what the point means: --thousands . or --decimal ."
        )
    plain = texts.str.normalize("NFKC").str.replace(r" (\d{3})", r"\1", regex=True)
    plain = plain.str.replace(options.thousands or "", "").str.replace(options.decimal or ".", ".")
    numbers = pd.to_numeric(plain, errors="coerce")
    if (is_unread := numbers.isna() & texts.notna()).any():
        raise ValueError(
            f"Column {texts.name!r} holds {texts[is_unread].iloc[0]!r}, which is no plain number. "
            "Pass --thousands or --decimal for such marks; leave a missing value empty."
        )
    return numbers


class Lessons:
    """Every model learns from the same first three quarters of the windows."""

    def __init__(self, views):
        self.X, self.y, _, _ = fastml.Forecaster(lags=LAGS).windows(views)
        if len(self.y) < FEWEST_WINDOWS:
            raise ValueError(
                f"The lessons need {FEWEST_WINDOWS} runs of {LAGS + 1} days without a gap, "
                f"but there are {len(self.y)}."
            )
        cut = len(self.y) * 3 // 4
        self.train, self.test, self.rows = slice(cut), slice(cut, None), []
        self.spread = self.X[self.train].std(axis=1).mean() or 1.0

    def score(self, lesson, name, size, predictions):
        errors = np.abs(predictions - self.y)
        self.rows.append((lesson, name, size, errors[self.train].mean(), errors[self.test].mean()))

    def line(self, lags):
        X = self.X[:, :lags]
        model = fastml.LinearRegressor(loss="absolute_error", tol=1e-3)
        model.fit(X[self.train], self.y[self.train])
        self.score("lags", f"linear, {lags} day{'s' * (lags > 1)}", lags + 1, model.predict(X))

    def network(self, lesson, name, layers, activation="relu", updates=UPDATES):
        """The textbook's network, with no defence against overfitting. Test rows are only watched.

        It sees each window less its mean, so that it can follow the series to a new level.
        """
        model = fastml.MLPRegressor(
            layers,
            activation,
            loss="absolute_error",
            preprocess=None,
            learning_rate_init=1e-3,
            batch_size=BATCH,
            max_updates=updates,
            early_stopping=False,
            random_state=0,
        )
        levels = self.X.mean(axis=1)
        X, y = (self.X - levels[:, None]) / self.spread, (self.y - levels) / self.spread
        model.fit(X[self.train], y[self.train], X_val=X[self.test], y_val=y[self.test])
        self.score(lesson, name, model.network_.theta.size, levels + self.spread * model.predict(X))
        return model

    def run(self):
        """Returns the network that was trained for too long."""
        self.score("no model", "the day before", 0, self.X[:, 0])
        self.score("no model", "a week before", 0, self.X[:, 6])
        for lags in (1, 7, 28, LAGS):
            self.line(lags)
        self.network("activation", f"{WIDTH} sigmoids", [WIDTH], "sigmoid")
        self.network("activation", f"{WIDTH} ReLUs", [WIDTH])
        for depth in (2, 3, 4):
            deep = self.network("more layers", f"{depth} layers of {WIDTH}", [WIDTH] * depth)
        width = round((deep.network_.theta.size - 1) / (LAGS + 2))
        self.rows.append(("equal size", f"deep: 4 layers of {WIDTH}", *self.rows[-1][2:]))
        self.network("equal size", f"wide: 1 layer of {width}", [width])
        name = f"4 layers, {4 * UPDATES:,} updates"
        return self.network("overfitting", name, [WIDTH] * 4, updates=4 * UPDATES)

    def table(self):
        return pd.DataFrame(
            self.rows, columns=["lesson", "model", "parameters", "training", "test"]
        )


def draw_losses(table):
    _, ax = plt.subplots(figsize=(7, 6), layout="constrained")
    table.set_index("model")[["training", "test"]].plot.barh(ax=ax, color=["#0072b2", "#e69f00"])
    ax.invert_yaxis()
    ax.set(xlabel="mean absolute error for the next day", ylabel="")
    return ax


def pictures(views, lessons, overfitted):
    """Yields (file name, title, axes)."""
    yesterday, today = lessons.X[lessons.train, 0], lessons.y[lessons.train]
    surface = fastml.error_surface(yesterday, today, loss="absolute_error")
    yield "error_surface", "today = b + w · yesterday", surface.plot().ax
    yield "losses", "Training and test loss", draw_losses(lessons.table())
    curves = lessons.spread * np.array([overfitted.loss_curve_, overfitted.validation_curve_])
    drawn = plots.plot_curves(*curves, loss="absolute_error", log=False)
    drawn.ax.get_legend().get_texts()[1].set_text("test")
    yield "overfitting", "Where overfitting starts", drawn.ax
    forecaster = fastml.Forecaster(lags=28).fit(views)
    if skipped := forecaster.n_windows_skipped_:
        print(
            f"Days are missing: the forecast skips {skipped:,} windows, and interpolates its last."
        )
    yield "forecast", f"The next {HORIZON} days", forecaster.plot(HORIZON, fill="interpolate").ax
    backtest = forecaster.backtest(horizon=HORIZON)
    yield "backtest", "Forecasts made a day ahead", backtest.plot().ax
    yield "horizon", "Error by horizon", backtest.plot_errors().ax


def teach(views, source, folder):
    lessons = Lessons(views)
    overfitted, count = lessons.run(), len(lessons.y)
    print(f"{source}: {views.columns[1]}, {count:,} windows; the last quarter is the test set.\n")
    digits = 0 if np.abs(lessons.y).mean() >= 1000 else 3
    print(lessons.table().to_string(index=False, float_format=f"{{:,.{digits}f}}".format))
    best = np.argmin(overfitted.validation_curve_) + 1
    print(f"\nThe last network's test loss is lowest at epoch {best} of {overfitted.n_iter_}.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, title, ax in pictures(views, lessons, overfitted):
        ax.set_title(f"{title} ({source})", parse_math=False)
        ax.figure.savefig(folder / f"{name}.png")
        plt.close(ax.figure)
    print(f"The pictures are in {folder}.")


def main():
    options = parse_arguments()
    try:
        if options.csv is None:
            teach(generated_views(), "generated data", options.out)
        else:
            teach(read_export(options), options.csv.name, options.out)
    except (ValueError, OSError, LookupError) as error:
        sys.exit(f"{options.csv or 'Error'}: {error}")


if __name__ == "__main__":
    warnings.simplefilter("error", pd.errors.ParserWarning)  # it would drop the end of a row
    main()
