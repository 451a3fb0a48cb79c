"""A loss on a grid: as contours, as a curve or in three dimensions."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastml.checks import Array
from fastml.plots import canvas

_COLOURS = "RdYlBu_r"  # red is high, blue is low
_PATH_COLOURS = (canvas.INK, "#d4007f", "#00a651", "#7a3fe0", "#8c510a")
_LOG_RATIO = 8  # of the highest loss to the lowest, from which a log scale shows more
_LOG_DEPTH = 1e-6  # of the median: a perfect fit's cell must not use up all the colours


class Relief(NamedTuple):
    values: Array  # one dimension an axis
    axes: Sequence[Array]
    names: Sequence[str]
    loss: str
    paths: Mapping[str, Array]  # (points, axes) each
    log: bool | None = None  # None: by the range of the values


class ReliefArtists(NamedTuple):
    ax: Any
    surface: Any  # the filled contours, the curve or the 3-D surface
    lowest: Any
    paths: list[Any]
    colorbar: Any = None


def plot_relief(
    relief: Relief, ax: Any = None, levels: int = 24, colorbar: bool = True
) -> ReliefArtists:
    """Contours, with the first axis across; or a curve, if only one axis has a length."""
    relief = _tidied(relief)
    ax = canvas.axes(ax)
    if len(relief.axes) == 1:
        return _plot_curve(relief, ax)
    low, high = _range(relief)
    steps = (np.geomspace if relief.log else np.linspace)(low, high, levels + 1)
    heights = np.clip(relief.values, low, high).T
    scale = {"levels": steps, "norm": "log" if relief.log else "linear"}
    filled = ax.contourf(*relief.axes, heights, cmap=_COLOURS, **scale)
    ax.contour(*relief.axes, heights, colors="black", linewidths=0.3, alpha=0.3, **scale)
    bar = _colorbar(relief, ax, filled) if colorbar else None
    paths = _draw_paths(ax, relief.paths)
    lowest = _mark_lowest(ax, relief, _lowest_place(relief))
    ax.set(xlim=relief.axes[0][[0, -1]], ylim=relief.axes[1][[0, -1]])
    canvas.label(ax, xlabel=relief.names[0], ylabel=relief.names[1])
    canvas.legend(ax, [*paths, lowest], loc="best")
    return ReliefArtists(ax, filled, lowest, paths, bar)


def plot_relief_3d(relief: Relief, ax: Any = None) -> ReliefArtists:
    """The loss as a height, with the paths laid on it."""
    relief = _tidied(relief)
    if len(relief.axes) != 2:
        raise ValueError("A 3-D view needs two axes with two or more points each.")
    ax = canvas.axes(ax, projection="3d")
    if ax.name != "3d":
        raise ValueError("ax must be 3-D: make it with figure.add_subplot(projection='3d').")
    low, high = _range(relief)
    lift: Any = np.log10 if relief.log else np.asarray
    heights = lift(np.clip(relief.values, low, high))
    ax.computed_zorder = False  # or the surface would hide what lies on it
    mesh = np.meshgrid(*relief.axes, indexing="ij")
    sheet = ax.plot_surface(*mesh, heights, cmap=_COLOURS, rcount=80, ccount=80, linewidth=0.1)
    sheet.set_edgecolor((0, 0, 0, 0.25))
    paths = _draw_paths(ax, _laid_on(relief._replace(values=heights)))
    lowest = _mark_lowest(ax, relief, [*_lowest_place(relief), heights.min()])
    height = ("log₁₀ " if relief.log else "") + canvas.loss_text(relief.loss)
    canvas.label(ax, xlabel=relief.names[0], ylabel=relief.names[1], zlabel=height)
    ax.zaxis.labelpad = 10
    ax.view_init(elev=45)
    ax.locator_params(nbins=4)
    ax.set_box_aspect(None, zoom=0.88)  # room for the labels
    canvas.legend(ax, [*paths, lowest], loc="upper left")
    return ReliefArtists(ax, sheet, lowest, paths)


def _plot_curve(relief: Relief, ax: Any) -> ReliefArtists:
    (curve,) = ax.plot(relief.axes[0], relief.values, color=canvas.BLUE)
    paths = _draw_paths(ax, _laid_on(relief), linestyle="none")
    lowest = _mark_lowest(ax, relief, [*_lowest_place(relief), relief.values.min()])
    if relief.log:
        ax.set_yscale("log")
    canvas.label(ax, xlabel=relief.names[0], ylabel=canvas.loss_text(relief.loss))
    canvas.legend(ax, [*paths, lowest], loc="best")
    return ReliefArtists(ax, curve, lowest, paths)


def _tidied(relief: Relief) -> Relief:
    """With ascending axes, without an axis of one point, and with the scale chosen."""
    axes, picks = zip(*(np.unique(axis, return_index=True) for axis in relief.axes), strict=True)
    kept = [k for k, axis in enumerate(axes) if len(axis) > 1] or [0]
    values = relief.values[np.ix_(*picks)].reshape([len(axes[k]) for k in kept])
    finite = values[np.isfinite(values)]
    if not finite.size:
        raise ValueError("The loss overflows in every cell: choose axes nearer the optimum.")
    log = relief.log
    if log is None:
        log = relief.loss != "zero_one" and finite.max() / _LOG_RATIO > finite.min()
    return Relief(
        values,
        [axes[k] for k in kept],
        [relief.names[k] for k in kept],
        relief.loss,
        {name: path[:, kept] for name, path in relief.paths.items()},
        bool(log and finite.max() > 0),
    )


def _range(relief: Relief) -> tuple[float, float]:
    """The losses at the two ends of the colours."""
    shown = relief.values[np.isfinite(relief.values)]
    shown = shown[shown > 0] if relief.log else shown
    low, high = float(shown.min()), float(shown.max())
    if relief.log:
        low = max(low, _LOG_DEPTH * float(np.median(shown)))
    return low, max(high, low + 1e-9 * low) or 1.0


def _colorbar(relief: Relief, ax: Any, filled: Any) -> Any:
    ticker, (low, high) = canvas.matplotlib("ticker"), filled.levels[[0, -1]]
    ticks = ticker.MaxNLocator(6)
    if relief.log and high > 5 * low:
        ticks = ticker.LogLocator(subs=(1,) if high > 1000 * low else (1, 2, 5))
    bar = ax.figure.colorbar(filled, ax=ax, ticks=ticks, format=_tick_text)
    bar.minorticks_off()
    bar.set_label(canvas.loss_text(relief.loss), **canvas.LITERAL)
    return bar


def _tick_text(value: float, _position: int) -> str:
    return f"{value:,.10g}" if 1e-4 <= value < 1e9 else f"{value:g}"


def _lowest_place(relief: Relief) -> list[float]:
    indices = np.unravel_index(relief.values.argmin(), relief.values.shape)
    return [axis[i] for axis, i in zip(relief.axes, indices, strict=True)]


def _mark_lowest(ax: Any, relief: Relief, place: Sequence[float]) -> Any:
    text = f"lowest: {canvas.figure_text(relief.values.min())}"
    return ax.plot(*np.array(place)[:, None], label=text, **canvas.STAR)[0]


def _draw_paths(ax: Any, paths: Mapping[str, Array], **style: Any) -> list[Any]:
    """A ring marks each start, and a dot each end. Small dots at even intervals show the pace."""
    lines = []
    for (name, path), colour in zip(paths.items(), itertools.cycle(_PATH_COLOURS)):
        pace = {"marker": "o", "markersize": 3, "markevery": len(path) // 40 + 1}
        ax.plot(*path.T, color="white", linewidth=2.8, zorder=2.9, **style)  # parts it from blue
        lines += ax.plot(*path.T, label=name, color=colour, lw=1.4, zorder=3, **pace, **style)
        ends = {"marker": "o", "markersize": 7, "color": colour, "zorder": 4}
        ax.plot(*path[:1].T, markerfacecolor="white", markeredgewidth=1.5, **ends)
        ax.plot(*path[-1:].T, markeredgecolor="white", **ends)
    return lines


def _laid_on(relief: Relief) -> dict[str, Array]:
    """The paths with one more column: the height of the grid there, or NaN outside it."""
    from scipy.interpolate import RegularGridInterpolator

    values = np.where(np.isfinite(relief.values), relief.values, np.nan)
    height = RegularGridInterpolator(relief.axes, values, bounds_error=False)
    return {name: np.column_stack([path, height(path)]) for name, path in relief.paths.items()}
