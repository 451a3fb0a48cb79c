import _thread
import contextlib
import functools
import itertools
import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from real_data import LEE_X, LEE_Y
from test_memory_safety import fenced_zeros

from fastml import Surface, TooLargeError, error_surface, threads
from fastml.reference import losses, surfaces
from fastml.surfaces import grid, lines, points
from fastml.surfaces.points import LOSSES

SETTINGS = {"huber_delta": 0.7, "quantile": 0.2}
TWINS = losses.LOSSES | {
    "huber": functools.partial(losses.huber, delta=0.7),
    "quantile": functools.partial(losses.quantile, q=0.2),
    "zero_one": surfaces.zero_one,
}
every_loss = pytest.mark.parametrize("loss", LOSSES)


def rows_for(loss, count=200):
    rng = np.random.default_rng(count)
    x = rng.normal(size=count) + 0.5
    y = 1 + 2 * x + rng.logistic(size=count)
    if loss in ("log_loss", "zero_one"):
        return x, (y > 1).astype(float)
    return x, rng.poisson(np.exp(x)).astype(float) if loss == "poisson" else y


def check(x, y, w, b, loss, weights=None):
    surface = error_surface(x, y, w, b, loss, sample_weight=weights, **SETTINGS)
    wanted = surfaces.error_surface(x, y, w, b, TWINS[loss], weights)
    assert_allclose(surface.values, wanted, rtol=1e-11, atol=1e-13)


numbers = st.integers(-400, 400).map(lambda n: n / 64)
axes = st.lists(numbers, min_size=1, max_size=11) | st.builds(
    np.linspace, numbers, numbers, st.integers(1, 19)
)


@every_loss
@settings(max_examples=25)
@given(rows=st.sampled_from([1, 2, 7, 64, 513, 1100]), w=axes, b=axes, is_weighted=st.booleans())
def test_each_cell_is_the_references_loss(loss, rows, w, b, is_weighted):
    """Axes may be uneven, descending, repeated or one point long."""
    weights = np.arange(1.0, rows + 1) % 3 if is_weighted else None
    check(*rows_for(loss, rows), w, b, loss, weights)


@pytest.mark.parametrize("loss", ["huber", "log_loss"])
@pytest.mark.parametrize("reach", [1e-9, 0.1, 3, 50, 1e4])
def test_long_lines_of_weighted_rows(loss, reach):
    """These are binned, or interpolated wherever the cells are dense."""
    x, y = rows_for(loss, 600)
    even = np.linspace(-reach, reach, 151)
    for b in (even, even**3 / reach**2, np.append(np.repeat(even[::-2], 2), [1e12, -1e9])):
        check(x, y, [-30, 0, 2], b, loss, np.exp(x))


@pytest.mark.parametrize("delta", [1e-12, 1e-3, 1e9])
def test_huber_with_any_delta_near_a_perfect_fit(delta):
    x, b = np.arange(-8.0, 9), np.linspace(-1, 1, 65)
    y = 2 * x + 2.0**-20 * (-1) ** x
    wanted = surfaces.error_surface(x, y, [2, 3], b, functools.partial(losses.huber, delta=delta))
    assert_allclose(error_surface(x, y, [2, 3], b, "huber", huber_delta=delta).values, wanted, 1e-8)


@every_loss
def test_rows_that_lie_exactly_on_cells(loss):
    x, y = np.arange(-6.0, 7) // 2, np.arange(13.0) % 2
    check(x, y, np.arange(-2.0, 3), np.arange(-8, 9) / 2, loss)


@every_loss
def test_one_value_of_x_and_of_y(loss):
    for y in (0.0, 1.0):
        check(np.full(5, 3.0), np.full(5, y), [-1, 0.5], [-2, 0, 2], loss)
        assert np.isfinite(error_surface([3] * 5, [y] * 5, loss=loss, resolution=5).values).all()


@pytest.mark.parametrize("reach", [1, 30, 300, 1e4])
def test_log_loss_of_chances_and_of_large_scores(reach):
    x, y = rows_for("log_loss", 700)
    axis = np.linspace(-reach, reach, 21)
    check(x, y, axis, axis, "log_loss")
    check(x, y, axis, axis, "log_loss", np.exp(3 * x))
    check(x, 0.1 + 0.7 * y, axis, axis, "log_loss")


def test_a_tiny_log_loss_keeps_its_digits():
    values = error_surface([-1, 1], [0, 1], [50, 100], 0, "log_loss").values
    assert_allclose(values[:, 0], np.exp([-50, -100]), rtol=1e-12)
    b = np.linspace(-5, 5, 200)
    for weights in ([1, 1], [1, 3]):
        values = error_surface([-1, 1], [0, 1], 300, b, "log_loss", sample_weight=weights).values
        wanted = np.average(np.exp([b - 300, -b - 300]), axis=0, weights=weights)
        assert_allclose(values[0], wanted, rtol=1e-12)


@pytest.mark.parametrize("loss", [loss for loss in LOSSES if loss != "zero_one"])
@pytest.mark.parametrize("cells", [4, 70])
def test_far_from_zero(loss, cells):
    """Plain float64 would lose seven digits of each score, so these are exact fractions."""
    x, y = rows_for(loss, 40)
    x, w = x + 1e9, 1.3 + np.array([0, 1e-9, -2e-9])
    b, weights = -1.3e9 + np.linspace(-1, 2, cells), 1.0 + np.arange(40) % 2 * (cells > 4)
    values = error_surface(x, y, w, b, loss, sample_weight=weights, **SETTINGS).values
    for i, j in itertools.product(range(3), range(0, cells, cells // 4)):
        scores = np.array([[float(Fraction(b[j]) + Fraction(w[i]) * Fraction(at))] for at in x])
        wanted = np.average(TWINS[loss](scores, y[:, None])[0], weights=weights)
        assert values[i, j] == pytest.approx(wanted, rel=1e-12)


def test_mistakes_far_from_zero():
    x, y = rows_for("zero_one")
    check(x + 1e9, y, [1.3, 1.3 + 1e-9], -1.3e9 + np.linspace(-3, 3, 9), "zero_one")


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "quantile", "squared_error"])
def test_an_outlier_and_a_distant_cell_leave_the_others_their_digits(loss):
    x, y = rows_for(loss)
    check(x, y, [2, 1e9], [-1e12, 0, 1, 1.5, 1e12], loss)
    check(x, np.append(y[1:], 1e9), [0, 2], np.linspace(-3, 3, 25), loss)


def test_the_courses_worked_example():
    assert error_surface([4800], [4900], w=1, b=500, loss="absolute_error").values.item() == 400


def test_lees_ten_points():
    lowest = error_surface(LEE_X, LEE_Y).lowest
    assert_allclose([*lowest.coordinates, lowest.loss], [2.669455, -188.433197, 10193.673], 1e-6)
    w, b = np.linspace(-5, 5, 1001), np.arange(-200, -100)
    assert error_surface(LEE_X, LEE_Y, w, b).lowest.coordinates == pytest.approx((2.67, -189))


@pytest.mark.parametrize("loss", [loss for loss in LOSSES if loss != "zero_one"])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-6, 0), (300, 5000)])
def test_the_default_grid_is_centred_on_the_optimum(loss, scale, shift):
    x, y = rows_for(loss)
    surface = error_surface(x * scale + shift, y, loss=loss, resolution=21, **SETTINGS)
    assert surface.lowest.indices == (10, 10)
    close = [np.linspace(axis[9], axis[11], 61) for axis in surface.axes]
    finer = error_surface(x * scale + shift, y, *close, loss, **SETTINGS)
    assert finer.lowest.loss == pytest.approx(surface.lowest.loss, rel=1e-5)


def test_the_default_grid_separates_what_can_be_separated_and_covers_a_path():
    assert error_surface([1, 2, 5, 6], list("aabb"), loss="zero_one").lowest.loss == 0
    surface = error_surface(LEE_X, LEE_Y, path=[[-40, 9000], [0, 0]])
    assert surface.axes[0][0] < -40
    assert surface.axes[1][-1] > 9000
    assert surface.lowest.loss == pytest.approx(10193.673)


@pytest.mark.parametrize("loss", ["log_loss", "zero_one"])
def test_any_two_labels_and_any_container(loss):
    x, y = rows_for(loss)
    wanted, words = error_surface(x, y, [1, 2], [0, 1], loss).values, np.where(y, "yes", "no")
    columns = [pd.Series(words, dtype="category"), pl.Series(words), pd.DataFrame({"y": y})]
    for labels in [2 * y - 1, y > 0, y + 3, words.tolist(), *columns]:
        for column in (x.tolist(), x[:, None], pd.Series(x, dtype="Float64"), pl.DataFrame(x)):
            assert_array_equal(error_surface(column, labels, [1, 2], [0, 1], loss).values, wanted)


@every_loss
def test_pieces_and_threads_change_nothing_and_stay_in_their_memory(monkeypatch, loss):
    job = (*rows_for(loss, 37), np.linspace(-2, 2, 9), np.linspace(3, -3, 301), loss)
    whole = error_surface(*job, n_jobs=None).values
    for module in (lines, points):
        monkeypatch.setattr(module, "aligned_zeros", fenced_zeros)
    monkeypatch.setattr(threads, "WORK_PER_THREAD", 1)
    assert_array_equal(error_surface(*job, n_jobs=2).values, whole)
    monkeypatch.setattr(threads, "WORK_PER_CALL", 1)
    assert_allclose(error_surface(*job).values, whole, rtol=1e-12)


@pytest.mark.parametrize(
    "loss", ["squared_error", "absolute_error", "huber", "poisson", "log_loss"]
)
def test_overflow_is_infinite(loss):
    surface = error_surface([-1e10, 3e10], [2, 1], [1e300, 0], np.linspace(0, 1, 70), loss)
    assert np.isposinf(surface.values[0]).all()
    assert np.isfinite(surface.values[1]).all()


@every_loss
def test_memory_is_the_grid_plus_the_rows(loss):
    x, y = rows_for(loss, 5000)
    axis = np.linspace(-1, 1, 60)
    error_surface(x, y, axis[:2], axis, loss)
    tracemalloc.start()
    error_surface(x, y, axis, axis, loss)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 16 * 60**2 + 120 * 5000  # one line of cells times the rows would take 2.4 MB


def test_progress(capsys):
    error_surface(LEE_X, LEE_Y)
    assert not capsys.readouterr().err
    for job in [(LEE_X, LEE_Y), ([1, 2], [0.2, 0.7], [1, 2], np.linspace(0, 9, 300), "log_loss")]:
        error_surface(*job, verbose=True)
        assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("shape", [(1000, 1000), (1, 1_000_000)])
def test_ctrl_c_ends_a_long_grid(monkeypatch, shape):
    done = []

    def press_once(cells):
        done.append(cells)
        if len(done) == 1:
            _thread.interrupt_main()

    monkeypatch.setattr(grid, "progress", lambda *_: contextlib.nullcontext(press_once))
    w, b = (np.linspace(-1e6, 1e6, length) for length in shape)
    with pytest.raises(KeyboardInterrupt):
        error_surface(*rows_for("log_loss", 20_000), w, b, "log_loss", n_jobs=None)
    assert 0 < sum(done) < 10_000


def test_a_grid_too_large_is_refused_with_its_size():
    with pytest.raises(TooLargeError, match=r"1,000,000 × 1,000,000 cells would need 8,382\.\d"):
        error_surface(LEE_X, LEE_Y, resolution=10**6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": [1, 2]}, "x has 2 rows, but y has 3"),
        ({"x": np.ones((3, 2))}, "x must be one non-empty column"),
        ({"x": [], "y": []}, "x must be one non-empty column"),
        ({"x": [1, np.nan, 2]}, "x contains NaN"),
        ({"y": [1, np.inf, 2]}, "y contains"),
        ({"w": [[1, 2]]}, "w must be a number or a non-empty 1-D array"),
        ({"b": [np.nan]}, "b contains NaN"),
        ({"loss": "mae"}, "'absolute_error'"),
        ({"loss": "log_loss"}, "two classes.*holds 3"),
        ({"loss": "zero_one", "y": ["a", None, "b"]}, "missing"),
        ({"loss": "poisson", "y": [1, -1, 0]}, "negative"),
        ({"quantile": 1}, "quantile"),
        ({"sample_weight": [0, 0, 0]}, "sample_weight"),
        ({"path": [1, 2]}, r"shape \(points, 2\)"),
        ({"resolution": 0}, "resolution"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        error_surface(**{"x": [1, 2, 3], "y": [1, 2, 4]} | options)


def test_a_surface_knows_its_lowest_cell_and_its_place():
    values, axes = np.array([[3.0, 1, 1], [2, np.inf, 1]]), (np.array([5, 4]), np.array([0, 2, 7]))
    surface = Surface(values, axes, ("u", "v"), "huber", np.ones(3), np.eye(2, 3) * 2)
    assert surface.lowest == ((0, 1), (5, 2), 1)
    assert repr(surface) == "<Surface of huber on 2 × 3 cells; lowest 1 at u = 5, v = 2>"
    assert_allclose(surface.theta_at(5, 2), [11, 5, 1])
    assert_allclose(surface.project([[11, 5, 99]]), [[5, 2]])
