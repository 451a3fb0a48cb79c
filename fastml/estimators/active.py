"""Active learning: choose the rows whose labels are worth asking for."""

import itertools
from collections.abc import Set
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from fastml import checks, matrices
from fastml.checks import Array
from fastml.clustering import geometry, lloyd
from fastml.matrices import Matrix
from fastml.moments import inverse
from fastml.preprocessing import LINEAR, Preprocessor, Table

_SHORTLIST = 5  # times n: the least certain rows, among which the diverse ones are sought
_MOST_ROWS = 20_000  # clustered when there is no model; more are sampled
_STARTS, _ITERATIONS = 3, 30


def select_queries(
    model: Any, pool: Any, n: int, *, exclude: Any = None, random_state: Any = None
) -> Array:
    """The positions in `pool` of `n` rows to label next: uncertain ones, unlike each other.

    The rows with the narrowest margin between their two best classes are clustered, and each
    cluster sends its most central row (after Zhdanov, 2019). Without a fitted model, the whole
    pool is clustered.

    Parameters
    ----------
    model : classifier or None
        Any with `predict_proba` or `decision_function`, fitted or not.
    pool : frame, array or sparse matrix
    n : int
    exclude : positions, a mask or None
        Rows not to choose, such as those that have a label already.
    random_state : int, NumPy generator or None

    Examples
    --------
    >>> sorted(select_queries(None, [[0], [1], [2], [20], [21], [22]], 2).tolist())
    [1, 4]
    """
    rng = np.random.RandomState(checks.seed(random_state) % 2**32)
    is_fitted = _is_fitted(model)
    if isinstance(model, Pipeline) and len(model) > 1:
        if is_fitted:
            model, pool = model[-1], model[:-1].transform(pool)
        elif _holds_documents(pool):  # only the first step can make rows of them
            pool = clone(model[0]).fit_transform(pool)
    table = Table(pool)
    free = _free_rows(table.shape[0], exclude)
    if checks.integer("n", n) > len(free):
        raise ValueError(f"n is {n:,}, but pool has only {len(free):,} rows to choose from.")
    free = rng.permutation(free)  # settles ties
    features = _features(table)
    if is_fitted:
        free = free[np.argsort(_margins(model, pool)[free], kind="stable")]
    shortlist = free[: _SHORTLIST * n if is_fitted else max(_MOST_ROWS, _SHORTLIST * n)]
    return shortlist[_representatives(features[shortlist], n, rng)]


def _is_fitted(model: Any) -> bool:
    if model is None:
        return False
    if not (hasattr(model, "predict_proba") or hasattr(model, "decision_function")):
        raise TypeError(
            "model must be None, or a classifier with predict_proba or decision_function; "
            f"got a {type(model).__name__}."
        )
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def _holds_documents(pool: Any) -> bool:
    is_flat = len(pool.shape) == 1 if hasattr(pool, "shape") else True
    return is_flat and isinstance(next(iter(pool), None), str | dict)


def _free_rows(rows: int, exclude: Any) -> Array:
    is_free = np.ones(rows, bool)
    given = np.asarray(
        [] if exclude is None else [*exclude] if isinstance(exclude, Set) else exclude
    )
    try:
        is_free[given if given.size else []] = False
    except IndexError as error:
        raise ValueError(f"exclude must be positions in pool, or a mask: {error}") from None
    return np.flatnonzero(is_free)


def _margins(model: Any, pool: Any) -> Array:
    """Small where the model hesitates."""
    has_chances = hasattr(model, "predict_proba")
    scores = np.asarray((model.predict_proba if has_chances else model.decision_function)(pool))
    if scores.ndim == 1:
        return np.abs(scores)
    if has_chances and not np.allclose(scores.sum(axis=1), 1, atol=1e-3):  # multilabel
        return np.abs(scores - 0.5).min(axis=1)
    return np.ptp(np.sort(scores, axis=1)[:, -2:], axis=1)


def _features(table: Table) -> Matrix:
    """Each column spans 1. Deviations would make giants of the columns that rarely vary."""
    if table.matrix is not None and matrices.is_sparse(table.matrix):
        matrices.check_finite("pool", table.matrix)
        return table.matrix.astype(np.float64)
    fitted, _ = Preprocessor.fit(table, LINEAR, np.dtype(np.float32), in_place=True)
    features = fitted.transform(table)
    features *= inverse(np.ptp(features, axis=0))
    return features


def _representatives(rows: Matrix, count: int, rng: np.random.RandomState) -> Array:
    """The row nearest to each centre. If rows repeat and clusters lack, the first ones left."""
    starts = itertools.islice(geometry.spread_starts(rows, count, None, rng), _STARTS)
    runs = (lloyd.lloyd(rows, start, None, (_ITERATIONS, 0.0), "auto") for start in starts)
    best = min(runs, key=lambda run: run.inertia)
    central_first = np.argsort(
        lloyd.assigned(rows, best.centres).squared_distances(), kind="stable"
    )
    chosen = central_first[np.unique(best.labels[central_first], return_index=True)[1]]
    return np.concatenate([chosen, np.delete(np.arange(rows.shape[0]), chosen)])[:count]
