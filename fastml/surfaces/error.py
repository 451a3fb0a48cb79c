"""The error surface of a line."""

from typing import Any

import numpy as np

from fastml import checks, threads
from fastml.losses import Loss
from fastml.surfaces import grid
from fastml.surfaces.lines import fill
from fastml.surfaces.points import LOSSES, check_points
from fastml.surfaces.surface import Surface, check_path
from fastml.surfaces.window import find_window


def error_surface(
    x: Any,
    y: Any,
    w: Any = None,
    b: Any = None,
    loss: str = "squared_error",
    *,
    sample_weight: Any = None,
    huber_delta: float = 1.0,
    quantile: float = 0.5,
    resolution: int = 101,
    path: Any = None,
    n_jobs: Any = "auto",
    verbose: bool = False,
) -> Surface:
    """The mean loss of the score `b + w·x`, for every pair of `w` and `b`.

    Parameters
    ----------
    x, y : one column each
        For "log_loss" and "zero_one", `y` holds two classes, of which the greater is the
        positive one. "log_loss" also takes chances from 0 to 1.
    w, b : number, 1-D array or None
        The axes, in any order and at any spacing. None: a range round the optimum.
    loss : str
        "squared_error", "absolute_error", "huber", "quantile", "poisson" (the score is the
        logarithm of the mean), "log_loss" (it is the logit) or "zero_one" (the share of
        mistakes; a score of 0 is negative).
    sample_weight : one non-negative number a row, or None
    huber_delta, quantile : float
        The settings of the losses of those names.
    resolution : int
        The points on an axis that is not given.
    path : (points, 2) array or None
        The (w, b) of a descent, to be drawn on the surface. Axes that are not given cover it.
    n_jobs : "auto", int or None
    verbose : bool
        Show a progress bar.

    Returns
    -------
    Surface
        `values[i, j]` is the loss at `w[i]` and `b[j]`.

    Examples
    --------
    >>> error_surface([4800], [4900], w=1, b=500, loss="absolute_error").values
    array([[400.]])
    >>> error_surface([0, 1, 2], [1, 3, 5], w=range(5), b=range(5)).lowest.coordinates
    (2.0, 1.0)
    """
    objective = Loss.checked(loss, huber_delta, quantile, LOSSES)
    threads.check_n_jobs(n_jobs)
    resolution = checks.integer("resolution", resolution)
    given = [v if v is None else grid.check_axis(name, v) for name, v in (("w", w), ("b", b))]
    grid.check_size([resolution if axis is None else len(axis) for axis in given])
    points = check_points(x, y, sample_weight, objective.name)
    path = None if path is None else check_path("path", path, 2)
    if w is None or b is None:
        for k, span in enumerate(find_window(points, objective)):
            if given[k] is None:
                given[k] = grid.axis_through(
                    *span, resolution, path if path is None else path[:, k]
                )
    w, b = given
    with grid.progress(len(w) * len(b), verbose) as advance:
        values = fill(points, objective, w, b, n_jobs, advance)
    return Surface(values, (w, b), ("w", "b"), objective.name, np.zeros(2), np.eye(2), path)
