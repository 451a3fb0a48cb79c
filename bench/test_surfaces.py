"""Error surfaces and landscapes.

A surface is a 500 × 500 grid on 1,460 generated rows, unless the case says otherwise. fastml works
in float64, and its time includes checking the input. JAX is jitted, works in float32 and has its
arrays ready. A landscape is a 51 × 51 grid on a random plane through a float32 network, on
2,000 generated rows. Its peers take fastml's shortcut too: the first layer's products are taken
once. Every peer's values are compared with fastml's.
"""

import functools
import tracemalloc

import numpy as np
import pytest
import surface_peers
from numpy.testing import assert_allclose

import fastml

TARGETS = {"absolute_error": 10, "squared_error": 50, "log_loss": 2}


def problem(loss, rows, points):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    y = 0.5 + 1.5 * x + rng.logistic(size=rows)
    y = (y > 0).astype(float) if loss == "log_loss" else y
    return x, y, np.linspace(-2, 5, points), np.linspace(-3, 4, points)


def race_checked(race, ours, peers, **options):
    """Each peer's last result must be ours."""
    results = {}

    def keep(name):
        results[name] = peers[name]()

    times = race(ours, {name: functools.partial(keep, name) for name in peers}, **options)
    wanted = ours()
    for values in results.values():
        assert_allclose(values, wanted, rtol=1e-3)
    return times


def race_surface(race, loss, x, y, w, b, weights=None):
    return race_checked(
        race,
        lambda: fastml.error_surface(x, y, w, b, loss, sample_weight=weights).values,
        surface_peers.jax_surfaces(x, y, w, b, loss, weights),
        rounds=3,
        calls=1 if loss == "log_loss" else 3,
    )


@pytest.mark.parametrize("loss", TARGETS)
def test_surface(race, table, loss):
    table.speed(f"`{loss}`", race_surface(race, loss, *problem(loss, 1460, 500)), TARGETS[loss])


@pytest.mark.parametrize("loss", ["huber", "poisson"])
def test_other_losses(race, table, loss):
    x, y, w, b = problem(loss, 1460, 500)
    table.speed(f"`{loss}`", race_surface(race, loss, x, np.abs(y).round(), w / 4, b))


def test_uneven_axes(race, table):
    x, y, w, b = problem("absolute_error", 1460, 500)
    times = race_surface(race, "absolute_error", x, y, w, b**3)
    table.speed("`absolute_error`, uneven axis", times)


def test_weighted_rows(race, table):
    weights = np.random.default_rng(1).random(1460)
    times = race_surface(race, "log_loss", *problem("log_loss", 1460, 500), weights)
    table.speed("`log_loss`, weighted rows", times)


def test_large_scores(race, table):
    x, y, w, b = problem("log_loss", 1460, 500)
    table.speed(
        "`log_loss`, axes 30 times as wide", race_surface(race, "log_loss", x, y, 30 * w, 30 * b)
    )


@pytest.mark.parametrize(("rows", "points"), [(100, 101), (100_000, 51)])
def test_other_sizes(race, table, rows, points):
    times = race_surface(race, "absolute_error", *problem("absolute_error", rows, points))
    table.speed(f"`absolute_error`, {points} × {points} on {rows:,} rows", times)


@pytest.mark.parametrize(
    ("sizes", "activation", "target"),
    [((8, 64, 64, 1), "relu", 2), ((784, 128, 10), "relu", 2), ((8, 64, 64, 1), "silu", None)],
)
def test_landscape(race, table, sizes, activation, target):
    rng, loss = np.random.default_rng(0), "log_loss" if sizes[-1] > 1 else "squared_error"
    X, axis = rng.normal(size=(2000, sizes[0])).astype(np.float32), np.linspace(-1, 1, 51)
    y = rng.integers(sizes[-1], size=len(X)) if sizes[-1] > 1 else np.sin(X[:, 0])
    network = fastml.Network(sizes, activation, loss, random_state=0)
    ours = functools.partial(fastml.loss_landscape, network, X, y, axes=(axis, axis))
    job = (network, ours().directions, X, y, axis)
    peers = {
        "JAX": surface_peers.jax_landscape(*job),
        "PyTorch": surface_peers.torch_landscape(*job),
    }
    times = race_checked(race, lambda: ours().values, peers, rounds=2)
    table.speed(f"landscape of {'-'.join(map(str, sizes))}, `{activation}`", times, target)


@pytest.mark.parametrize("rows", [100_000, 1_000_000])
def test_memory(table, rows):
    x, y, w, b = problem("absolute_error", rows, 500)
    fastml.error_surface(x, y, 0, 0, "absolute_error")
    tracemalloc.start()
    values = fastml.error_surface(x, y, w, b, "absolute_error").values
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    case = f"peak memory beyond the grid, {rows:,} rows"
    table.value(case, (peak - values.nbytes) / rows, at_most=100, unit=" bytes a row")
