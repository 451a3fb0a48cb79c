"""PLA and pocket on two columns, update by update."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastml import checks
from fastml.checks import Array
from fastml.plots import canvas

_PANELS_ACROSS, _PANEL_INCHES, _MAX_PANELS = 4, 2.7, 64
_NEGATIVE, _POSITIVE = canvas.ORANGE, canvas.BLUE


class Path(Protocol):
    """Weights in the order in which they arose."""

    @property
    def updates(self) -> Array:
        """(points,): how many updates led to each."""

    @property
    def coefs(self) -> Array:
        """(points, 2)"""

    @property
    def intercepts(self) -> Array:
        """(points,)"""

    @property
    def rows(self) -> Array:
        """(points,): the row whose correction gave these weights; negative for none."""

    @property
    def best(self) -> Array | None:
        """(points,): the point that is in the pocket by then; negative or None for none."""


class UpdateArtists(NamedTuple):
    """One panel."""

    ax: Any
    negatives: Any
    positives: Any
    region: Any  # where the score is positive
    boundary: Any
    before: Any  # the boundary one update earlier
    pocket: Any
    mistakes: Any
    corrected: Any


def plot_updates(
    X: Any,
    positive: Any,
    path: Path,
    *,
    panels: int | Sequence[int] = 8,
    names: Sequence[object] = ("x₁", "x₂"),
    classes: Sequence[object] = ("−1", "+1"),
    ax: Any = None,
) -> list[UpdateArtists]:
    """Draw the boundary after some of the updates, a panel each.

    Parameters
    ----------
    X : (rows, 2) array
    positive : (rows,) array
        True, or above zero, for the rows of the positive class.
    path : an object with `updates`, `coefs`, `intercepts`, `rows` and `best`, as `path_` is
    panels : int or sequence of int
        The numbers of the updates to show, or how many to choose from first to last.
    names : of the two columns
    classes : the negative and the positive label
    ax : Matplotlib axes, one for each panel, or None
    """
    scene = _Scene(X, positive, path, names, classes)
    points = scene.choose(panels, len(np.ravel(ax)) if ax is not None else None)
    drawn = [scene.prepare(each) for each in (_grid(len(points)) if ax is None else np.ravel(ax))]
    for panel, point in zip(drawn, points, strict=True):
        scene.show(panel, point)
        if ax is None:
            panel.ax.label_outer()
    if ax is None:
        canvas.legend(drawn[0].ax.figure, scene.keys(drawn[0]), **_below(len(points)))
    else:
        canvas.legend(drawn[0].ax, scene.keys(drawn[0]), loc="best", fontsize="x-small")
    return drawn


def animate_updates(
    X: Any,
    positive: Any,
    path: Path,
    *,
    frames: int | Sequence[int] = 100,
    interval: float = 400,
    names: Sequence[object] = ("x₁", "x₂"),
    classes: Sequence[object] = ("−1", "+1"),
    ax: Any = None,
) -> Any:
    """A Matplotlib `FuncAnimation` of the updates, `interval` milliseconds apart.

    Arguments are as for `plot_updates`. Keep the result in a variable while it plays;
    `.save("pla.gif")` and `.to_jshtml()` write it out.
    """
    scene = _Scene(X, positive, path, names, classes)
    points, interval = scene.choose(frames, name="frames"), checks.number("interval", interval)
    panel = scene.prepare(canvas.axes(ax))
    scene.show(panel, points[0])
    if ax is None:
        canvas.legend(panel.ax.figure, scene.keys(panel), **_below(2))
    else:
        canvas.legend(ax, scene.keys(panel), loc="upper right")
    return canvas.matplotlib("animation").FuncAnimation(
        panel.ax.figure, lambda point: scene.show(panel, point), points, interval=interval
    )


def _below(panels: int) -> dict[str, Any]:
    return {"loc": "outside lower center", "ncols": min(2 * panels, 8), "frameon": False}


def _grid(count: int) -> list[Any]:
    down = -(-count // _PANELS_ACROSS)
    across = -(-count // down)
    size = (across * _PANEL_INCHES + 0.5, down * _PANEL_INCHES + 0.8)
    figure = canvas.matplotlib().figure(figsize=size, layout="constrained")
    return [figure.add_subplot(down, across, k + 1) for k in range(count)]


class _Scene:
    """The checked rows and path, and how one moment of it is drawn."""

    def __init__(
        self, X: Any, positive: Any, path: Path, names: Sequence[object], classes: Sequence[object]
    ) -> None:
        self.X = checks.finite("X", checks.numeric("X", X).astype(np.float64))
        if self.X.shape[1:] != (2,) or not len(self.X):
            raise ValueError(f"Updates are drawn for two columns; X has shape {self.X.shape}.")
        self.positive = checks.floats("positive", positive, (len(self.X),)) > 0
        self.updates, self.rows = np.asarray(path.updates), np.asarray(path.rows)
        points = len(self.updates)
        self.coefs = checks.floats("path.coefs", path.coefs, (points, 2))
        self.intercepts = checks.floats("path.intercepts", path.intercepts, (points,))
        self.best = np.full(points, -1) if path.best is None else np.asarray(path.best)
        if self.rows.max() >= len(self.X):
            raise ValueError("X must be the rows that were fitted: the path names a later one.")
        self.names, self.classes = names, classes
        margin = 0.08 * np.ptp(self.X, axis=0)
        margin[margin == 0] = 1
        self.limits = np.stack([self.X.min(axis=0) - margin, self.X.max(axis=0) + margin], axis=1)

    def choose(self, wanted: Any, axes: int | None = None, name: str = "panels") -> list[int]:
        """Points of the path. Early updates move the boundary most, so they get more room."""
        most, count = _MAX_PANELS if name == "panels" else 10_000, len(self.updates)
        if np.ndim(wanted) == 0:
            size = checks.integer(name, axes or wanted, high=most)
            first = int(count > size)  # w = 0 has no boundary to show
            spare = count - first - min(size, count)
            jumps = np.geomspace(spare + 1, 1, min(size, count))[::-1].round().astype(int) - 1
            points = (first + np.arange(len(jumps)) + jumps).tolist()
        else:
            checks.integer(f"The number of {name}", len(wanted), high=most)
            if missing := [update for update in wanted if update not in self.updates]:
                raise ValueError(
                    f"{name} names update {missing[0]}, which is not among the {count:,} "
                    f"that the path holds, from {self.updates[0]:,} to {self.updates[-1]:,}."
                )
            points = np.searchsorted(self.updates, wanted).tolist()
        if axes not in (None, len(points)):
            raise ValueError(f"ax holds {axes} axes, but there are {len(points)} panels.")
        return points

    def prepare(self, ax: Any) -> UpdateArtists:
        size = float(np.clip(60 / len(self.X) ** 0.5, 1.5, 5.5))

        def dots(rows: Array, marker: str, colour: str, text: object) -> Any:
            style = {"color": colour, "markersize": size, "markeredgewidth": 0}
            return ax.plot(*self.X[rows].T, marker, label=str(text), **style)[0]

        def empty(style: str, text: str, colour: str, **options: Any) -> Any:
            return ax.plot([], [], style, label=text, color=colour, **options)[0]

        ax.set(xlim=self.limits[0], ylim=self.limits[1], facecolor=(_NEGATIVE, 0.1))
        canvas.label(ax, xlabel=self.names[0], ylabel=self.names[1])
        return UpdateArtists(
            ax,
            dots(~self.positive, "s", _NEGATIVE, self.classes[0]),
            dots(self.positive, "o", _POSITIVE, self.classes[1]),
            ax.fill([0], [0], color="#e3eff7", linewidth=0, zorder=0)[0],
            empty("-", "boundary", canvas.INK, linewidth=1.8, zorder=4),
            empty("--", "one update earlier", canvas.GREY, linewidth=1.2),
            empty("-", "in the pocket", canvas.GREEN, linewidth=4, alpha=0.7),
            empty("x", "wrong", canvas.INK, markersize=size, markeredgewidth=size / 6),
            empty("o", "just corrected", "#d4007f", markersize=12, mfc="none", mew=2, zorder=5),
        )

    def keys(self, panel: UpdateArtists) -> list[Any]:
        rows = [panel.positives, panel.negatives, panel.mistakes, panel.corrected]
        return [*rows, panel.boundary, panel.before, *[panel.pocket] * int(self.best.max() >= 0)]

    def show(self, panel: UpdateArtists, point: int) -> None:
        wrong, best, row = self._wrong(point), self.best[point], self.rows[point]
        follows = point > 0 and self.updates[point - 1] == self.updates[point] - 1
        region, boundary = self._cut(point)
        panel.region.set_xy(region if len(region) else self.limits[:, :1].T)
        panel.boundary.set_data(*boundary.T)
        panel.before.set_data(*(self._cut(point - 1)[1].T if follows else ([], [])))
        panel.pocket.set_data(*(self._cut(best)[1].T if best >= 0 else ([], [])))
        panel.mistakes.set_data(*self.X[wrong].T)
        panel.corrected.set_data(*self.X[[row] if row >= 0 else []].T)
        title = f"update {self.updates[point]:,}: {wrong.sum():,} wrong"
        title += f", pocket {self._wrong(best).sum():,}" if best >= 0 else ""
        panel.ax.set_title(title, fontsize="medium")

    def _wrong(self, point: int) -> Array:
        return (self.X @ self.coefs[point] + self.intercepts[point] > 0) != self.positive

    def _cut(self, point: int) -> tuple[Array, Array]:
        """The corners of the view's positive part, and those of them on the boundary."""
        corners = np.column_stack([self.limits[0, [0, 1, 1, 0]], self.limits[1, [0, 0, 1, 1]]])
        scores = corners @ self.coefs[point] + self.intercepts[point]
        region, boundary = [], []
        for k in range(-1, 3):
            if scores[k] > 0:
                region.append(corners[k])
            if (scores[k] > 0) != (scores[k + 1] > 0):
                share = scores[k] / (scores[k] - scores[k + 1])
                boundary.append(corners[k] + share * (corners[k + 1] - corners[k]))
                region.append(boundary[-1])
        return np.reshape(region, (-1, 2)), np.reshape(boundary, (-1, 2))
