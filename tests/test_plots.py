"""The pictures show the right numbers in the right places."""

import functools
import io
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from real_data import LEE_X, LEE_Y

import fastml
from fastml import error_surface, plots

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 2)) * [1, 20] + [3, 100]
SIDES = np.where(X[:, 0] - 3 > (X[:, 1] - 100) / 30, "yes", "no")
W, B = np.linspace(0, 5, 21), np.linspace(-600, 300, 31)
AWKWARD = r"_cost in $ or \frac{$"  # hidden from legends, and not a valid formula


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def legend_of(owner):
    box = owner.legends[0] if isinstance(owner, plt.Figure) else owner.get_legend()
    return [text.get_text() for text in box.get_texts()]


def render(ax):
    ax.figure.savefig(io.BytesIO(), format="raw", dpi=30)


def colour_at(ax, place):
    ax.figure.canvas.draw()
    column, row = ax.transData.transform(place).astype(int)
    return np.asarray(ax.figure.canvas.buffer_rgba())[-row, column, :3].astype(int)


@pytest.mark.parametrize("log", [False, True])
def test_contours_are_red_where_high_and_blue_where_low(log):
    surface, ax = error_surface(LEE_X, LEE_Y, W[::-1], RNG.permutation(B)), plt.subplot()
    drawn = surface.plot(ax, log=log)
    assert drawn.ax is ax
    assert (ax.get_xlabel(), ax.get_xlim(), ax.get_ylim()) == ("w", (0, 5), (-600, 300))
    assert_allclose(drawn.lowest.get_xydata(), [surface.lowest.coordinates])
    levels = drawn.surface.levels
    assert_allclose(levels[[0, -1]], [surface.values.min(), surface.values.max()])
    assert_allclose(np.diff(np.log(levels) if log else levels, 2), 0, atol=1e-6)
    ax.get_legend().remove()
    high, low = colour_at(ax, (4.9, 280)), colour_at(ax, (2.4, -110))
    assert high[0] > high[2] + 50
    assert low[2] > low[0] + 50


def test_paths_are_drawn_flat_and_laid_on_the_3d_surface():
    path = np.column_stack([W[[1, 5, 9]], B[[2, 20, 15]]])
    surface = error_surface(LEE_X, LEE_Y, W, B, path=path)
    assert_array_equal(surface.plot().paths[0].get_xydata(), path)
    drawn = surface.plot_3d(log=True)
    heights = np.log10(surface.values[[1, 5, 9], [2, 20, 15]])
    assert_allclose(drawn.paths[0].get_data_3d(), [*path.T, heights])
    render(drawn.ax)


def test_one_axis_makes_a_curve():
    surface = error_surface(LEE_X, LEE_Y, 2.5, B)
    drawn = surface.plot()
    assert_array_equal(drawn.surface.get_data(), [B, surface.values[0]])
    assert (drawn.ax.get_xlabel(), drawn.ax.get_ylabel()) == ("b", "squared error")


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize(
    "job",
    [
        ([0, 1], [0, 1], [0, 1, 2], [-1, 0, 1]),  # a perfect fit
        ([1, 2], [1, 1], [1, 2], [1, 2], "zero_one"),  # zero everywhere
        ([1, 2], [0, 1], [1, 2], [1, 2], "zero_one"),  # flat
        ([1, 2], [0, 1], [0, 1, 1e200], [0, 1]),  # overflow
        ([1, 2], [0, 1], 1, 1),
    ],
)
def test_odd_surfaces_are_drawn_without_a_warning(job, log, recwarn):
    surface = error_surface(*job)
    drawn = surface.plot(log=log)
    render(drawn.ax)
    assert drawn.lowest.get_xdata() == surface.lowest.coordinates[0]
    assert not recwarn.list


def test_a_principal_plane_states_its_share_of_the_variance():
    model = fastml.MLPClassifier(4, max_iter=5, record_path=True, random_state=0).fit(X, SIDES)
    surface = fastml.loss_landscape(model, X, SIDES, resolution=5)
    assert f"{surface.explained_variance_ratio[1]:.1%}" in surface.plot().ax.get_ylabel()


def test_curves_mark_the_best_epoch():
    drawn = plots.plot_curves([50, 4, 3, 2, 1], [np.nan, 2.5, 3.5])
    assert_array_equal(drawn.validation.get_xdata(), [3, 4, 5])
    assert_array_equal(drawn.best.get_xydata(), [[4, 2.5]])
    assert drawn.ax.get_yscale() == "log"
    model = fastml.MLPRegressor(8, early_stopping=True, random_state=0).fit(X, RNG.random(60))
    drawn = model.plot_curves()
    assert_array_equal(drawn.training.get_ydata(), model.loss_curve_)
    assert drawn.best.get_ydata() == min(drawn.validation.get_ydata())


@pytest.mark.parametrize(
    ("model", "y", "score"),
    [
        (fastml.MLPRegressor(3, "sigmoid"), X[:, 1], lambda m, x: m.predict(x)),
        (fastml.MLPRegressor((4, 9), loss="poisson"), X[:, 1], lambda m, x: np.log(m.predict(x))),
        (fastml.MLPClassifier(3), SIDES, lambda m, x: np.diff(np.log(m.predict_proba(x)))[:, 0]),
        (fastml.LinearRegressor(), X[:, 1], lambda m, x: m.predict(x)),
    ],
)
def test_the_units_add_up_to_the_models_score(model, y, score):
    drawn = model.set_params(max_iter=20, random_state=0).fit(X[:, :1], y).plot_units(X[:, :1], y)
    x, total = drawn.total.get_data()
    parts = sum(unit.get_ydata() for unit in drawn.units) + drawn.constant.get_ydata()[0]
    assert_allclose(parts, total, atol=1e-9)
    assert_allclose(total, score(model, x[:, None]), rtol=1e-5, atol=1e-5)


@functools.cache
def perceptron(kind="Perceptron"):
    return getattr(fastml, kind)(record_path=True, random_state=0).fit(X, SIDES)


@pytest.mark.parametrize("kind", ["Perceptron", "Pocket"])
def test_each_panel_shows_its_updates_boundary_and_mistakes(kind):
    path = perceptron(kind).path_
    panels = perceptron(kind).plot_updates(X, SIDES, panels=[1, 3, path.updates[-1]])
    for panel, point in zip(panels, [1, 3, -1], strict=True):
        w, b = path.coefs[point], path.intercepts[point]
        assert_allclose(panel.boundary.get_xydata() @ w + b, [0, 0], atol=1e-9)
        assert_allclose(panel.mistakes.get_xydata(), X[(X @ w + b > 0) != (SIDES == "yes")])
        assert_allclose(panel.corrected.get_xydata(), X[[path.rows[point]]])
    assert ("in the pocket" in legend_of(panel.ax.figure)) == (kind == "Pocket")


def test_an_animation_ends_on_the_last_update(tmp_path):
    from PIL import Image

    ax = plt.figure(figsize=(3, 3)).add_subplot()
    perceptron().animate_updates(X, SIDES, frames=3, ax=ax).save(tmp_path / "pla.gif", "pillow")
    with Image.open(tmp_path / "pla.gif") as image:
        assert image.n_frames == 3
    assert ax.get_title() == f"update {perceptron().n_updates_}: 0 wrong"


def test_the_users_text_stays_text():
    frame, labels = pd.DataFrame(X, columns=[AWKWARD, "b"]), np.where(SIDES == "no", AWKWARD, "z")
    line = fastml.LinearRegressor().fit(frame[[AWKWARD]], X[:, 1])
    named = [
        fastml.Pocket(record_path=True).fit(frame, labels).plot_updates(frame, labels, panels=1)[0],
        line.plot_units(frame[[AWKWARD]], frame[AWKWARD]),
        fastml.loss_landscape(line, frame[[AWKWARD]], X[:, 1], parameters=AWKWARD).plot(),
    ]
    for drawn in named:
        render(drawn.ax)
        assert drawn.ax.get_xlabel() == AWKWARD
    assert AWKWARD in legend_of(named[0].ax.figure)
    ax = error_surface(LEE_X, LEE_Y, W, B).plot(paths={AWKWARD: [[1, 0]]}).ax
    render(ax)
    assert AWKWARD in legend_of(ax)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: error_surface([1], [1], W, B).plot(log="yes"), "log must be"),
        (lambda: error_surface([1], [1], W, B).plot(paths={"a": [1, 2]}), r"paths\['a'\]"),
        (lambda: error_surface([1], [1], W, B).plot_3d(plt.subplot()), "ax must be 3-D"),
        (lambda: error_surface([1], [1], W, 0).plot_3d(), "two axes"),
        (lambda: error_surface([1], [1], 1e200, B).plot(), "overflows in every cell"),
        (lambda: plots.plot_curves([1], [1, 2]), "validation has 2 epochs"),
        (lambda: fastml.LinearRegressor().fit(X, X[:, 0]).plot_units(X), "one column"),
        (lambda: fastml.Perceptron().fit(X, SIDES).plot_updates(X, SIDES), "record_path=True"),
        (lambda: perceptron().plot_updates(X, SIDES, panels=[10**6]), "update 1000000"),
    ],
)
def test_bad_arguments(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()


def test_without_matplotlib_there_is_a_remedy():
    code = "import sys; sys.modules['matplotlib'] = None; import fastml.surfaces as s; "
    code += "s.error_surface([1, 2], [1, 3]).plot()"
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert errors.endswith("ImportError: Plots need Matplotlib: pip install matplotlib\n")
