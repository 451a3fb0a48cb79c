"""The perceptron learning algorithm (PLA), and the pocket algorithm on top of it."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml import checks, threads
from fastml.checks import Array
from fastml.estimators import targets
from fastml.estimators.halfspace import PARAMETERS_DOC, HalfspaceClassifier, Outcome
from fastml.path import TrainingPath
from fastml.perceptrons import paths, pocket
from fastml.perceptrons.walking import Rules, Run


@dataclass(eq=False, repr=False, kw_only=True)
class Perceptron(HalfspaceClassifier):
    __doc__ = f"""From w = 0, add `eta0`·y·x for each wrong row, until no row is wrong.

    A row is positive if its score is above zero. On rows that no line separates, the walk
    ends at its limit with a warning, and `Pocket` or `average=True` does better.

    Parameters
    ----------
    {PARAMETERS_DOC}
    average : bool
        Predict with the mean of the weights after each visit to a row, not with the last.
    n_jobs : "auto", int or None
        The most threads that share out the classes, if there are more than two. None means one.

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]
    >>> model = Perceptron(order="cyclic", preprocess=None).fit(X, y)
    >>> model.coef_, model.intercept_, model.n_updates_, model.converged_
    (array([[2., 1.]]), array([-2.]), 10, True)
    """

    order: str = "shuffled"
    max_iter: int | None = 1000
    max_updates: int | None = None
    average: bool = False
    n_jobs: int | str | None = "auto"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a frame, an array or a sparse matrix."""
        self._fit(X, y, sample_weight)
        if not self.converged_:
            warnings.warn(
                f"Perceptron reached max_iter or max_updates after {self.n_updates_:,} updates "
                "with rows still wrong, so the classes may not be linearly separable. Raise the "
                "limit, or use Pocket, which keeps the best weights that it meets.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One pass over a chunk; the first call lists all `classes`.

        Scaling rests on the mean and deviation of all chunks so far. `n_mistakes_` and
        `converged_` speak of the last chunk.
        """
        targets.require_classes(classes, not self.__sklearn_is_fitted__())
        self._fit(X, y, sample_weight, classes, is_stream=True)
        return self

    def _rules(self, is_stream: bool) -> Rules:
        threads.check_n_jobs(self.n_jobs)
        return super()._rules(is_stream)._replace(n_jobs=self.n_jobs)

    def _averages(self) -> bool:
        return checks.flag("average", self.average)

    def _walk(
        self, run: Run, pockets: Array | None, earlier: list[TrainingPath | None] | None
    ) -> Outcome:
        if earlier is None:
            run.advance(run.walks)
            return None, None
        return None, tuple(paths.record_walk(run, k, earlier[k]) for k in run.walks)


@dataclass(eq=False, repr=False, kw_only=True)
class Pocket(HalfspaceClassifier):
    __doc__ = f"""Run PLA, and keep the weights with the fewest mistakes: the earliest on a tie.

    w = 0 is the first candidate. With sample or class weights, a mistake counts by its weight.

    Parameters
    ----------
    {PARAMETERS_DOC}

    Examples
    --------
    >>> X, y = [[1], [2], [3], [4], [5], [6]], ["no", "no", "no", "yes", "yes", "no"]
    >>> Pocket(random_state=0).fit(X, y).n_mistakes_
    1
    """

    order: str = "random"
    max_iter: int | None = None
    max_updates: int | None = 1000

    _holds_candidates: ClassVar[bool] = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a frame, an array or a sparse matrix."""
        self._fit(X, y, sample_weight)
        return self

    def _walk(
        self, run: Run, pockets: Array | None, earlier: list[TrainingPath | None] | None
    ) -> Outcome:
        search = pocket.Search(run)
        found = [
            search.best(
                k,
                paths.current_point(run, k) if pockets is None else pockets[k],
                records=earlier is not None,
                earlier=None if earlier is None else earlier[k],
            )
            for k in run.walks
        ]
        points, recorded = zip(*found, strict=True)
        return np.array(points), None if earlier is None else recorded

    @property
    def best_update_(self) -> Array:
        """For each row of `coef_`, the update that gave it."""
        pockets = self._model.pockets
        assert pockets is not None
        return pockets[:, paths.UPDATE].astype(np.int64)
