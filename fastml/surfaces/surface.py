"""A loss on a grid, and where that grid lies among the parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastml import checks
from fastml.checks import Array
from fastml.plots import canvas, relief


class Cell(NamedTuple):
    """One point of a grid."""

    indices: tuple[int, ...]
    coordinates: tuple[float, ...]
    loss: float


@dataclass(frozen=True, eq=False, repr=False)
class Surface:
    """A loss on a plane or a line through the parameters.

    Attributes
    ----------
    values : array
        `values[i, j]` is the loss at `axes[0][i]` and `axes[1][j]`; a line has one axis.
        A loss that overflows is infinite.
    axes : tuple of arrays
    names : tuple of str
        Of the axes.
    loss : str
    origin : (parameters,) array
    directions : (axes, parameters) array
        The parameters at some coordinates are `origin + coordinates @ directions`.
    path : (points, axes) array or None
        The coordinates of a descent. Points off the plane are projected on to it.
    explained_variance_ratio : (axes,) array or None
        For principal directions, each one's share of the path's variance.
    """

    values: Array
    axes: tuple[Array, ...]
    names: tuple[str, ...]
    loss: str
    origin: Array
    directions: Array
    path: Array | None = None
    explained_variance_ratio: Array | None = None

    def __post_init__(self) -> None:
        lengths = tuple(len(axis) for axis in self.axes)
        if self.values.shape != lengths:
            raise ValueError(f"values has shape {self.values.shape}, but the axes make {lengths}.")

    def __repr__(self) -> str:
        shape, lowest = " × ".join(map(str, self.values.shape)), self.lowest
        place = ", ".join(f"{n} = {at:.6g}" for n, at in zip(self.names, lowest[1], strict=True))
        return f"<Surface of {self.loss} on {shape} cells; lowest {lowest.loss:.6g} at {place}>"

    @property
    def lowest(self) -> Cell:
        """The best cell, by brute force; of equals, the first."""
        indices = tuple(map(int, np.unravel_index(self.values.argmin(), self.values.shape)))
        coordinates = tuple(float(axis[i]) for axis, i in zip(self.axes, indices, strict=True))
        return Cell(indices, coordinates, float(self.values[indices]))

    def theta_at(self, *coordinates: float) -> Array:
        """The parameters at one coordinate for each axis."""
        place = checks.floats("coordinates", coordinates, (len(self.axes),))
        return self.origin + place @ self.directions

    def project(self, thetas: Any) -> Array:
        """The coordinates nearest to each row of (points, parameters)."""
        return project(check_path("thetas", thetas, len(self.origin)), self.origin, self.directions)

    def plot(
        self,
        ax: Any = None,
        *,
        log: bool | str = "auto",
        levels: int = 24,
        paths: Mapping[str, Any] | None = None,
        colorbar: bool = True,
    ) -> relief.ReliefArtists:
        """Draw contours, red high and blue low, with the path and the lowest cell.

        A line, or a plane with only one point on an axis, is drawn as a curve.

        Parameters
        ----------
        ax : Matplotlib axes or None
        log : bool or "auto"
            Space the colours by ratio. "auto" does so if the losses differ eightfold.
        levels : int
            About how many colours to use.
        paths : dict or None
            Descents to draw in place of `path`: a label, and its (points, axes) coordinates.
        colorbar : bool
        """
        levels = checks.integer("levels", levels, 2, 256)
        return relief.plot_relief(self._relief(log, paths), ax, levels, colorbar)

    def plot_3d(
        self, ax: Any = None, *, log: bool | str = "auto", paths: Mapping[str, Any] | None = None
    ) -> relief.ReliefArtists:
        """Draw the loss as a height. Arguments are as for `plot`; `ax` must be 3-D."""
        return relief.plot_relief_3d(self._relief(log, paths), ax)

    def _relief(self, log: Any, paths: Mapping[str, Any] | None) -> relief.Relief:
        if paths is None:
            paths = {} if self.path is None else {"descent": self.path}
        if not isinstance(paths, Mapping):
            raise TypeError("paths must be a dict from each path's label to its coordinates.")
        checked = {
            str(name): check_path(f"paths[{name!r}]", path, len(self.axes))
            for name, path in paths.items()
        }
        names = list(self.names)
        if self.explained_variance_ratio is not None:
            for k, share in enumerate(self.explained_variance_ratio):
                names[k] += f" ({share:.1%} of variance)"
        is_log = canvas.check_log(log)
        return relief.Relief(self.values, self.axes, names, self.loss, checked, is_log)


def check_path(name: str, path: Any, width: int) -> Array:
    points = checks.numeric(name, path)
    if points.shape[1:] != (width,) or not len(points):
        raise ValueError(f"{name} must have shape (points, {width}); got {points.shape}.")
    return checks.finite(name, points.astype(np.float64))


def project(thetas: Array, origin: Array, directions: Array) -> Array:
    """Least squares, for directions of any lengths and at any angle."""
    lengths = np.linalg.norm(directions, axis=1)
    lengths[lengths == 0] = 1
    return (thetas - origin) @ np.linalg.pinv(directions / lengths[:, None]) / lengths
