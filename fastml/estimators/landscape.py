"""The loss of a fitted model on a plane or a line through its parameters."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastml import checks, threads
from fastml.checks import Array
from fastml.estimators.subjects import LinearSubject, Subject, subject_of
from fastml.losses import Loss
from fastml.source import Source
from fastml.surfaces import grid
from fastml.surfaces.planes import principal_directions
from fastml.surfaces.points import ZERO_ONE
from fastml.surfaces.surface import Surface, project
from fastml.surfaces.survey import survey


class _Plane(NamedTuple):
    directions: Array  # (axes, parameters)
    names: Sequence[str]
    centre: Array  # the model's own coordinates
    path: Array | None = None  # (points, axes)
    shares: Array | None = None  # of the path's variance
    places: Sequence[int] = ()  # in θ, if the axes are parameters
    ends_at_one: bool = False  # another model lies at 1 on each axis


def loss_landscape(
    model: Any,
    X: Any,
    y: Any,
    *,
    parameters: Any = None,
    directions: Any = None,
    towards: Any = None,
    axes: Any = None,
    resolution: int = 51,
    loss: str | None = None,
    sample_weight: Any = None,
    random_state: Any = 0,
    n_jobs: Any = "auto",
    verbose: bool = False,
) -> Surface:
    """A model's mean loss on X and y, on a plane or a line through its parameters θ.

    Give at most one of `parameters`, `directions` and `towards`. Without any, a line
    `b + w·x` is shown by w and b, a model with a recorded path on that path's principal plane,
    and any other on a random plane. The model is left as it is.

    Parameters
    ----------
    model : a `Network`, or a fitted MLP, linear model, `Perceptron` or `Pocket`
        A linear model's θ is `coef_` (transposed) and then `intercept_`, in the user's units.
        An MLP's is `network_.theta`.
    X, y : as for `fit`
    parameters : one or two names, or positions in θ
        Such as "coefs_[0][2, 1]", "intercept_" or one of `coef_names_`. The coordinates are
        the parameters' own values.
    directions : "random", "path", or one or two vectors ordered as θ
        The model lies at 0. "random" is normalised per neuron (Li et al., 2018). "path" takes
        the principal directions of the path kept by `record_path=True`.
    towards : one or two other models of the same shape
        The model lies at 0, and each other one at 1 on its axis.
    axes : one array of coordinates for each direction, or None
        None, also in place of one array, gives a range round the model and its path.
        One array makes "random" and "path" a line. A cell's value does not depend on the other
        cells, so a large grid can be computed in tiles.
    resolution : int
        The points on an axis that is not given.
    loss : None or "zero_one"
        The model's own loss, without its penalty; or a classifier's share of mistakes.
    sample_weight : one non-negative number a row, or None
    random_state : int, NumPy generator or None
        Of random directions.
    n_jobs : "auto", int or None
    verbose : bool
        Show a progress bar.

    Examples
    --------
    >>> from fastml import LinearRegressor
    >>> X, y = [[0], [1], [2]], [1, 3, 5]
    >>> model = LinearRegressor().fit(X, y)
    >>> loss_landscape(model, X, y, parameters="intercept_", axes=[0, 1, 3]).values.round(6)
    array([1., 0., 4.])
    """
    subject = subject_of("model", model)
    objective, given = _objective(subject, loss), _check_axes(axes)
    threads.check_n_jobs(n_jobs)
    resolution = checks.integer("resolution", resolution)
    count = 2 if given is None else len(given)
    plane = _choose_plane(subject, parameters, directions, towards, count, random_state)
    given = given or [None] * len(plane.names)
    if len(given) != len(plane.names):
        raise ValueError(
            f"axes must hold one array for each of {len(plane.names)} directions; got {count}."
        )
    grid.check_size([resolution if axis is None else len(axis) for axis in given])
    data = subject.dataset(X, y, sample_weight)
    chosen = tuple(
        _default_axis(subject, plane, k, data.source, resolution) if axis is None else axis
        for k, axis in enumerate(given)
    )
    vectors = np.array([subject.engine_theta, *map(subject.for_engine, plane.directions)])
    steps = [axis - centre for axis, centre in zip(chosen, plane.centre, strict=True)]
    values = survey(subject.architecture, objective, data, vectors, steps, n_jobs, verbose)
    origin = subject.theta - plane.centre @ plane.directions
    place = (origin, plane.directions, plane.path, plane.shares)
    return Surface(values, chosen, tuple(plane.names), objective.name, *place)


def _objective(subject: Subject, loss: Any) -> Loss:
    own = subject.loss
    others = [ZERO_ONE] if own.name == "log_loss" else []
    return (
        Loss(ZERO_ONE) if checks.option("loss", loss, [None, own.name, *others]) in others else own
    )


def _check_axes(axes: Any) -> list[Array | None] | None:
    """A flat list of numbers is the one axis of a line."""
    if axes is None:
        return None
    if not np.iterable(axes) or all(np.isscalar(axis) for axis in axes):
        return [grid.check_axis("axes", axes)]
    if len(axes := list(axes)) > 2:
        raise ValueError(f"axes must hold one or two arrays; got {len(axes):,}.")
    return [a if a is None else grid.check_axis(f"axes[{k}]", a) for k, a in enumerate(axes)]


def _choose_plane(
    subject: Subject, parameters: Any, directions: Any, towards: Any, count: int, random_state: Any
) -> _Plane:
    if sum(choice is not None for choice in (parameters, directions, towards)) > 1:
        raise ValueError("Give only one of parameters, directions and towards.")
    if towards is not None:
        return _towards(subject, _one_or_two("towards", towards))
    path = subject.path()
    if parameters is not None:
        return _of_parameters(subject, _one_or_two("parameters", parameters), path)
    if directions is None:
        if isinstance(subject, LinearSubject) and len(subject.theta) == count == 2:
            return _of_parameters(subject, [0, 1], path)._replace(names=("w", "b"))
        directions = "random" if path is None or not np.ptp(path, axis=0).any() else "path"
    if not isinstance(directions, str):
        return _along(subject, _check_directions(directions, len(subject.theta)), "", path)
    if checks.option("directions", directions, ("random", "path")) == "random":
        # Nearly all of a path is at right angles to a random plane, so it is not shown there.
        drawn = subject.random_directions(count, checks.seed(random_state))
        return _along(subject, drawn, "random ", None)
    if path is None:
        raise ValueError("directions='path' needs one recorded path: fit with record_path=True.")
    found, shares = principal_directions(path, count)
    return _along(subject, found, "principal ", path)._replace(shares=shares)


def _one_or_two(name: str, value: Any) -> list[Any]:
    items = list(value) if isinstance(value, list | tuple | np.ndarray) else [value]
    if not 1 <= len(items) <= 2:
        raise ValueError(
            f"{name} must hold one item for a line or two for a plane; got {len(items)}."
        )
    return items


def _check_directions(directions: Any, size: int) -> Array:
    vectors = np.atleast_2d(checks.numeric("directions", directions))
    if vectors.shape not in ((1, size), (2, size)):
        raise ValueError(
            f"directions must be one or two vectors of the model's {size:,} parameters; "
            f"got shape {vectors.shape}."
        )
    return checks.finite("directions", vectors.astype(np.float64))


def _along(subject: Subject, directions: Array, kind: str, path: Array | None) -> _Plane:
    names = [f"{kind}direction {k + 1}" for k in range(len(directions))]
    shadow = None if path is None else project(path, subject.theta, directions)
    return _Plane(directions, names, np.zeros(len(directions)), shadow)


def _of_parameters(subject: Subject, parameters: list[Any], path: Array | None) -> _Plane:
    places, theta = [subject.place_of(parameter) for parameter in parameters], subject.theta
    if len(set(places)) < len(places):
        raise ValueError(f"parameters names the same one twice: {parameters!r}.")
    directions = np.vstack([np.eye(1, len(theta), place) for place in places])
    names = [name if isinstance(name, str) else f"θ[{name}]" for name in parameters]
    shadow = None if path is None else path[:, places].astype(np.float64)
    return _Plane(directions, names, theta[places], shadow, places=places)


def _towards(subject: Subject, models: list[Any]) -> _Plane:
    others, own = [subject_of("towards", model) for model in models], subject.meaning()
    for meaning in (other.meaning() for other in others):
        if len(meaning) != len(own) or not all(map(np.array_equal, meaning, own)):
            raise ValueError(
                "towards must have the model's layers, activations, columns, classes and "
                "preprocessing, or its parameters mean something else. Fit both on the same rows."
            )
    directions = np.array([other.theta - subject.theta for other in others])
    titles = ["the other"] if len(others) == 1 else ["the first other", "the second other"]
    names = [f"from the model (0) to {title} (1)" for title in titles]
    return _Plane(directions, names, np.zeros(len(others)), ends_at_one=True)


def _default_axis(subject: Subject, plane: _Plane, k: int, source: Source, points: int) -> Array:
    """One of its points is the model's own."""
    covers = None if plane.path is None else plane.path[:, k]
    if plane.ends_at_one:
        margin = (points - 1) // 6
        return (np.arange(points) - margin) / max(points - 1 - 2 * margin, 1)
    reach = subject.reach(plane.places[k], source) if plane.places else 1.0
    if plane.shares is not None and plane.path is not None:
        reach = float(np.ptp(plane.path, axis=0).max()) / 4
    return grid.axis_through(float(plane.centre[k]), reach, points, covers)
