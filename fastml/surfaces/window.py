"""Where to look when the user gives no axes: round the optimum."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastml.checks import Array
from fastml.losses import Loss
from fastml.surfaces.lines import fill
from fastml.surfaces.points import ZERO_ONE, Points, check_points

_REACH = 1.5  # the flat line, w = 0, lies at most 1 / _REACH of the way to the edge
_RIDGE = 1e-7  # keeps the optimum finite where a threshold separates the classes


class Span(NamedTuple):
    centre: float
    reach: float


def find_window(points: Points, loss: Loss) -> tuple[Span, Span]:
    """For w and for b. The valley in which they offset each other runs from corner to corner."""
    if loss.name == ZERO_ONE:  # flat nearly everywhere, so its smooth stand-in leads
        points, loss = check_points(points.x, points.y, points.shares, "log_loss"), Loss("log_loss")
    x_unit = points.x_spread or abs(points.x_centre) or 1.0
    if loss.name in ("log_loss", "poisson"):
        level = math.log(points.mean(points.y) or 1.0) if loss.name == "poisson" else 0.0
        slope, level = _descend(points, loss, np.array([0.0, level]), (x_unit, 1.0), _RIDGE)
        scatter = 1.0
    else:
        slope = points.least_squares_slope
        level = points.mean(points.y - slope * points.x)
        scatter = points.spread(points.y - slope * points.x)
        if loss.name != "squared_error" and scatter:
            slope, level = _descend(points, loss, np.array([slope, level]), (x_unit, scatter), 0.0)
            scatter = points.mean(np.abs(points.y - slope * points.x - level))
    reach = _REACH * (math.hypot(slope * x_unit, scatter) or abs(points.y_centre) or 1.0) / x_unit
    b = level + points.y_centre - slope * points.x_centre
    return Span(slope, reach), Span(b, reach * math.hypot(points.x_centre, x_unit))


def _descend(
    points: Points, loss: Loss, start: Array, units: tuple[float, float], ridge: float
) -> Array:
    """The best (slope, level) for the centred rows; `units` are the sizes of x and of a score."""
    from scipy.optimize import minimize

    centred = replace(points, x_centre=0.0, y_centre=0.0)
    scales = np.array([units[1] / units[0] * bool(points.x_spread), units[1]])

    def objective(step: Array) -> float:
        w, b = (start + step * scales)[:, None]
        return float(fill(centred, loss, w, b, None)[0, 0] + ridge * (step @ step))

    step = np.zeros(2)
    for size in (0.5, 0.01):  # a simplex can collapse on a corner; a new one gets past it
        simplex = step + size * np.eye(3, 2)
        options = {"initial_simplex": simplex, "xatol": size * 1e-3, "fatol": math.inf}
        step = minimize(objective, step, method="Nelder-Mead", options=options).x
    return start + step * scales
