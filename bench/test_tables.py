"""Raw tables.

`MLPRegressor()` and `MLPClassifier()` as they come, on raw frames, beside scikit-learn's default
MLP (given median imputation, scaling, one-hot columns and a scaled target) and its default
`HistGradientBoosting`. Each table is split by `train_test_split(test_size=0.2, random_state=s)`
for s = 0, 1, 2. The error is the RMSE or the error rate, averaged over the splits; rows in bold
are geometric means of the tables' ratios. Times are of the whole `fit`.

The defaults were chosen on the ten tables and on generated data, and not on the sets that
scikit-learn ships. Those are small, so they are split ten times.
"""

import collections
import time
import tracemalloc
import warnings
from statistics import geometric_mean

import numpy as np
import pandas as pd
import pytest
import real_data
import table_peers
from report import duration, figure
from sklearn import datasets
from sklearn.model_selection import train_test_split

import fastml

SHIPPED = ["diabetes", "breast_cancer", "digits", "iris", "wine"]


def compete(X, y, classifies, splits):
    """Each model's mean (error, log loss, seconds)."""
    results = collections.defaultdict(list)
    ours = fastml.MLPClassifier if classifies else fastml.MLPRegressor
    ours(max_iter=1).fit(X, y)  # loads the kernels
    for seed in range(splits):
        train, test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=seed)
        models = {
            "fastml": ours(random_state=seed),
            "MLP": table_peers.mlp(classifies, seed),
            "boosting": table_peers.boosting(classifies, seed, train),
        }
        for name, model in models.items():
            time.sleep(0.12)  # the threads of the model before must stop spinning
            start = time.perf_counter()
            with warnings.catch_warnings(action="ignore"):
                model.fit(train, y_train)
                seconds = time.perf_counter() - start
                results[name].append(
                    [*table_peers.scores(model, test, y_test, classifies), seconds]
                )
    return {name: np.mean(rows, axis=0) for name, rows in results.items()}


def add_tables(table, results):
    """One row a table. Returns the ratios to the MLP and to boosting, (tables, 3) each."""
    for name, result in results.items():
        cells = {k: f"{figure(error)} in {duration(s)}" for k, (error, _, s) in result.items()}
        peers = f"MLP {cells['MLP']}; boosting {cells['boosting']}"
        ratio = result["fastml"][0] / result["MLP"][0]
        table.value(f"{name}: error over the MLP's", ratio, cells["fastml"], peers, unit="×")
    return [
        np.array([result["fastml"] / result[peer] for result in results.values()])
        for peer in ("MLP", "boosting")
    ]


def test_ten_tables(table):
    results = {
        name: compete(*real_data.table(name), name in real_data.CLASSIFICATION_TABLES, splits=3)
        for name in real_data.REGRESSION_TABLES + real_data.CLASSIFICATION_TABLES
    }
    mlp, boosting = add_tables(table, results)
    log_losses = boosting[len(real_data.REGRESSION_TABLES) :, 1]
    for case, ratio, limit in [
        ("**error over the MLP's**", geometric_mean(mlp[:, 0]), 0.86),
        ("**error over boosting's**", geometric_mean(boosting[:, 0]), 0.98),
        ("worst table's error over the MLP's", mlp[:, 0].max(), 1.05),
        ("**log loss over boosting's**", geometric_mean(log_losses), 1.05),
        ("worst table's log loss over boosting's", log_losses.max(), None),
    ]:
        table.value(f"Ten tables: {case}", ratio, at_most=limit, unit="×")
    speed = 1 / geometric_mean(mlp[:, 2])
    table.value("Ten tables: **speed over the MLP's**", speed, at_least=10, unit="×")


def test_tables_that_the_defaults_were_not_chosen_on(table):
    results = {}
    for name in SHIPPED:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        results[f"`load_{name}`"] = compete(X, y, name != "diabetes", splits=10)
    mlp, boosting = (geometric_mean(ratios[:, 0]) for ratios in add_tables(table, results))
    table.value("Shipped sets: **error over the MLP's**", mlp, at_most=0.88, unit="×")
    table.value("Shipped sets: **error over boosting's**", boosting, at_most=1.02, unit="×")


def test_mnist(table):
    X, y, X_test, y_test = real_data.mnist()
    start = time.perf_counter()
    model = fastml.MLPClassifier(random_state=0).fit(X, y)
    seconds = duration(time.perf_counter() - start)
    accuracy = 100 * model.score(X_test, y_test)
    table.value("MNIST: test images right", accuracy, seconds, at_least=98, unit="%")


@pytest.mark.parametrize("rows", [1000, 10_000])
def test_smooth_function(table, rows):
    X = np.random.default_rng(1).normal(size=(rows, 8))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2 + np.tanh(X[:, 3:7].sum(axis=1)) + X[:, 7] ** 2 / 4
    errors = {k: v[0] for k, v in compete(pd.DataFrame(X), y, False, splits=3).items()}
    ours, peer = errors["fastml"], errors["MLP"]
    case = f"Noiseless function of 8 inputs, {rows:,} rows: error over the MLP's"
    table.value(case, ours / peer, figure(ours), f"MLP {figure(peer)}", at_most=0.5, unit="×")


def test_memory_for_two_million_rows(table):
    X, y = real_data.table("adult")
    picks = np.random.default_rng(0).integers(len(X), size=2_000_000)
    model = fastml.MLPClassifier(max_iter=1).fit(X, y)
    X, y = X.iloc[picks], y.iloc[picks]
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    case = "adult, drawn up to 2 million rows: peak memory in float32 copies of the table"
    table.value(case, peak / (4 * X.size), f"{peak / 1e6:.0f} MB", at_most=2)
