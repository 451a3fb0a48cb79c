"""Inside other programs.

A row's time is that of a `@njit` loop in which each row depends on the last prediction, scaling
included. Its peer is the same network written out by hand in Numba. Memory is the peak that a fit
allocates, as a share of a memory-mapped float32 file of 100 columns; a copy would make it 100%.
"""

import timeit
import tracemalloc

import limit_cases
import numba
import numpy as np
import pytest
from model_zoo import unconverged
from sklearn.base import is_classifier

import fastml

STEPS = 20_000
X = np.random.default_rng(0).normal(3, 2, (2000, 8))
Y = X[:, 0] * X[:, 1]


@numba.njit
def simulate(predictor, rows):
    row, last = np.empty(rows.shape[1]), 0.0
    for step in range(STEPS):
        row[:] = rows[step % len(rows)]
        row[0] += 1e-3 * last
        last = predictor.predict(row)
    return last


@numba.njit(fastmath=True)
def layer(values, weights, biases, out, floor):
    out[:] = biases
    for i in range(len(values)):
        for j in range(len(out)):
            out[j] += values[i] * weights[i, j]
    for j in range(len(out)):
        out[j] = max(out[j], floor)


@numba.njit(fastmath=True)
def simulate_by_hand(weights, biases, rows):
    row, last = np.empty(rows.shape[1], np.float32), 0.0
    first, second = np.empty_like(biases[0]), np.empty_like(biases[1])
    for step in range(STEPS):
        row[:] = rows[step % len(rows)]
        row[0] += 1e-3 * last
        layer(row, weights[0], biases[0], first, np.float32(0))
        layer(first, weights[1], biases[1], second, np.float32(0))
        last = biases[2][0]
        for j in range(len(second)):
            last += second[j] * weights[2][j, 0]
    return last


def per_row(times):
    return {name: seconds / STEPS for name, seconds in times.items()}


def test_a_row_beside_a_loop_written_by_hand(race, table):
    model = fastml.MLPRegressor((64, 64), "relu", preprocess=None, max_iter=5).fit(X, Y)
    predictor, parts = model.njit_predictor(), (tuple(model.coefs_), tuple(model.intercepts_), X)
    assert simulate(predictor, X) == pytest.approx(simulate_by_hand(*parts), abs=1e-3)
    times = race(lambda: simulate(predictor, X), {"by hand": lambda: simulate_by_hand(*parts)})
    table.speed("A row of 8-64-64-1, ReLU, `preprocess=None`", per_row(times))


@pytest.mark.parametrize(
    ("case", "model", "y", "target"),
    [
        ("8-64-64-1, all defaults, a smooth target", fastml.MLPRegressor((64, 64)), Y, 1),
        ("the same on a rough one, with ramps", fastml.MLPRegressor(), np.sin(5 * X[:, 0]), 1),
        ("a linear model", fastml.LinearRegressor(), Y, None),
    ],
)
def test_a_row(race, table, case, model, y, target):
    predictor = model.fit(X, y).njit_predictor()
    assert predictor.predict(X[0]) == model.predict(X[:1])[0]
    seconds = per_row(race(lambda: simulate(predictor, X), {}))["fastml"]
    inputs = f"{model.network_.sizes[0]} features"
    table.value(f"A row of {case}", 1e6 * seconds, inputs, at_most=target, unit=" µs")


@pytest.fixture(scope="module", params=[100_000, 1_000_000])
def mapped(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("mapped") / "X.npy"
    np.save(path, np.random.default_rng(0).random((request.param, 100), np.float32))
    yield np.load(path, mmap_mode="r")
    path.unlink()


@pytest.mark.parametrize(
    "model",
    [
        fastml.MLPRegressor(8, max_iter=1),
        fastml.LinearRegressor(),
        fastml.LinearClassifier(max_iter=2),
        fastml.Perceptron(max_iter=1),
        fastml.Pocket(max_updates=10),
        fastml.KMeans(max_iter=2),
        fastml.StructuredPerceptron(max_iter=1),
        fastml.Autoencoder(hidden_layer_sizes=8, max_iter=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_memory_map(table, mapped, model):
    is_discrete = is_classifier(model) or isinstance(model, fastml.StructuredPerceptron)
    y = mapped[:, 0] + mapped[:, 1] > 1 if is_discrete else np.array(mapped[:, 0])
    with unconverged():
        model.fit(mapped[:5000], y[:5000])  # compile
        tracemalloc.start()
        is_tagger = isinstance(model, fastml.StructuredPerceptron)
        model.fit(mapped, y, **({"lengths": np.full(len(y) // 50, 50)} if is_tagger else {}))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    case = f"`{type(model).__name__}` on a map of {mapped.nbytes / 1e6:.0f} MB"
    target = 50 if len(mapped) > 100_000 else None
    table.value(case, 100 * peak / mapped.nbytes, f"{peak / 1e6:.0f} MB", at_most=target, unit="%")


@pytest.mark.parametrize("width", [64, 1024])
def test_saving_and_loading(table, tmp_path, width):
    model, path = fastml.MLPRegressor((width, width), max_iter=1).fit(X, Y), tmp_path / "model"
    steps = {"`save`": lambda: fastml.save(model, path), "`load`": lambda: fastml.load(path)}
    for name, step in steps.items():
        seconds = min(timeit.repeat(step, number=1, repeat=5))
        size = f"{path.stat().st_size / 1e6:.2f} MB"
        table.value(f"{name}, two layers of {width}", 1e3 * seconds, size, unit=" ms")


def test_refusing(table):
    seconds, name = max((found[1], name) for name, found in limit_cases.outcomes().items())
    table.value("The slowest refusal of a job past a limit", seconds, name, at_most=1, unit=" s")
