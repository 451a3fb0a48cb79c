"""Matrix factorisation: learn features for users and items that are known only by their ids."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse
from sklearn.base import RegressorMixin

from fastml import checks, matrices, threads
from fastml.checks import Array
from fastml.estimators import targets
from fastml.estimators.base import Estimator
from fastml.estimators.targets import Scaling
from fastml.factorization import model, training
from fastml.factorization.ids import UNKNOWN, Ids, id_array, numbered
from fastml.factorization.model import Side
from fastml.preprocessing import Table

MAX_FACTORS = 10_000
_FLOAT32 = np.dtype(np.float32)
_USERS, _ITEMS = "The user column of X", "The item column of X"
_PRIOR_RATINGS = 4.0  # a new user's penalty is at least that of so many ratings at the mean


class Recommendations(NamedTuple):
    """Best first."""

    items: Array
    ratings: Array


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Ratings are `scaling.offsets + scaling.scales × estimate`, held within `bounds`."""

    names: tuple[str, ...] | None
    user_ids: Ids
    item_ids: Ids
    users: Side
    items: Side
    rated: Array  # item numbers; user u's are rated[rated_starts[u]:rated_starts[u + 1]]
    rated_starts: Array
    scaling: Scaling
    bounds: tuple[float, float]
    factors: int
    alpha: float
    losses: tuple[float, ...]

    def __post_init__(self) -> None:
        counts = len(self.user_ids), len(self.rated_starts) - 1, len(self.item_ids)
        if counts != (len(self.users), len(self.users), len(self.items)):
            raise ValueError("The ids and the factors differ in number.")

    def ratings(self, estimates: Array) -> Array:
        return np.clip(self.scaling.offsets + self.scaling.scales * estimates, *self.bounds)


@dataclass(eq=False, repr=False)
class MatrixFactorization(RegressorMixin, Estimator[Catalogue]):
    """Predicts ratings as mean + user's bias + item's bias + user's factors · item's factors.

    X has two columns, user and item, whose ids are numbers or text. An unknown id has a bias and
    factors of zero. Predictions stay within the range of the training ratings.

    Parameters
    ----------
    n_factors : int
        0 leaves only the biases.
    max_iter : int
        Epochs of gradient descent, a rating at a time.
    learning_rate_init : float
    alpha : float
        Each rating adds alpha/2 times the squares of its biases and factors to half its squared
        error.
    init_scale : float
        The standard deviation of the first factors.
    preprocess : "auto" or None
        "auto" learns the ratings in units of their deviation, so that the defaults suit any
        scale. None takes off only their mean.
    random_state : int, NumPy generator or None
    n_jobs : int, "auto" or None
        The most threads to use. Results do not depend on it.

    Examples
    --------
    >>> X = [["ann", "Up"], ["ann", "Jaws"], ["bo", "Up"], ["bo", "Heat"], ["cy", "Jaws"]]
    >>> model = MatrixFactorization(random_state=0).fit(X, [5, 2, 4, 3, 1])
    >>> model.recommend("cy").items.tolist()
    ['Up', 'Heat']
    """

    n_factors: int = 64
    _: KW_ONLY
    max_iter: int = 20
    learning_rate_init: float = 0.01
    alpha: float = 0.05
    init_scale: float = 0.05
    preprocess: str | None = "auto"
    random_state: Any = None
    n_jobs: int | str | None = "auto"

    def fit(self, X: Any, y: Any) -> Self:
        """A pair that repeats counts each time."""
        settings, rng = self._settings(), np.random.default_rng(checks.seed(self.random_state))
        names, user_column, item_column = _pairs(X)
        user_ids, users = numbered(_USERS, user_column)
        item_ids, items = numbered(_ITEMS, item_column)
        values = targets.read_flat("y", y, len(users))
        scaling = self._scaling(values)
        ratings = training.Ratings(users, items, scaling.encode("y", values, _FLOAT32).ravel())
        sides = [training.initial_side(len(ids), settings, rng) for ids in (user_ids, item_ids)]
        grid = training.diagonals(ratings, settings.factors, rng)
        losses = np.array(training.train(sides[0], sides[1], grid, settings))
        with np.errstate(over="ignore"):
            losses *= scaling.scales**2
        if not np.isfinite(losses).all():
            raise ValueError("y spreads too far for its squared errors to fit float64: rescale it.")
        rated = scipy.sparse.csr_array((np.ones(len(users), bool), (users, items)))
        self._fitted = Catalogue(
            names=names,
            user_ids=user_ids,
            item_ids=item_ids,
            users=sides[0],
            items=sides[1],
            rated=rated.indices,
            rated_starts=rated.indptr.astype(np.int64),
            scaling=scaling,
            bounds=(float(values.min()), float(values.max())),
            factors=settings.factors,
            alpha=settings.alpha,
            losses=tuple(losses.tolist()),
        )
        return self

    def _settings(self) -> training.Settings:
        threads.check_n_jobs(self.n_jobs)
        return training.Settings(
            checks.integer("n_factors", self.n_factors, 0, MAX_FACTORS),
            checks.integer("max_iter", self.max_iter),
            checks.number("learning_rate_init", self.learning_rate_init, "(0, inf)"),
            checks.number("alpha", self.alpha),
            checks.number("init_scale", self.init_scale, "(0, inf)"),
            self.n_jobs,
        )

    def _scaling(self, values: Array) -> Scaling:
        plain = Scaling.identity(values)
        learnt = plain.learnt(values, None, centred=True, robust=False, is_stream=False)
        scales = checks.option("preprocess", self.preprocess, ("auto", None))
        return learnt if scales else replace(plain, offsets=learnt.offsets)

    def predict(self, X: Any) -> Array:
        fitted = self._model
        _, users, items = _pairs(X, fitted.names)
        numbers = fitted.user_ids.find(_USERS, users), fitted.item_ids.find(_ITEMS, items)
        return fitted.ratings(model.estimate(fitted.users, fitted.items, *numbers))

    def recommend(
        self, user: Any = None, n: int = 10, *, ratings: Any = None, exclude_rated: bool = True
    ) -> Recommendations:
        """Up to `n` items for a user's id, or for someone new with these `{item: rating}`.

        An unknown user, or none, gets the items with the highest biases.
        """
        fitted, count = self._model, checks.integer("n", n)
        if ratings is None:
            number = UNKNOWN if user is None else self._find_user(user)
            first, stop = (0, 0) if number == UNKNOWN else fitted.rated_starts[number : number + 2]
            side, rated = fitted.users, fitted.rated[first:stop]
        elif user is None:
            number, (side, rated) = 0, self._fold_in(ratings)
        else:
            raise ValueError("Pass user or ratings, not both. add_user gives a user new ratings.")
        scores = model.estimate(side, fitted.items, np.array(number), np.arange(len(fitted.items)))
        if checks.flag("exclude_rated", exclude_rated):
            scores[rated] = -np.inf
        best = model.best_first(scores, count)  # ranked before they are held within the range
        return Recommendations(fitted.item_ids.array[best], fitted.ratings(scores[best]))

    def add_user(self, user: Any, ratings: Any) -> Self:
        """Learn one user from `{item: rating}` while the items stay as they are.

        Unknown items are passed over. A known user is replaced, so give all their ratings.
        """
        fitted, number, (side, rated) = self._model, self._find_user(user), self._fold_in(ratings)
        ids, starts = fitted.user_ids, fitted.rated_starts
        if number == UNKNOWN:
            number, ids = len(ids), ids.joined(numbered("user", id_array([user]))[0])
            starts = np.append(starts, starts[-1])
        first, stop = starts[number : number + 2]
        self._fitted = replace(
            fitted,
            user_ids=ids,
            users=fitted.users.spliced(number, side),
            rated=np.concatenate([fitted.rated[:first], rated, fitted.rated[stop:]]),
            rated_starts=starts + (np.arange(len(starts)) > number) * (len(rated) - stop + first),
        )
        return self

    def _find_user(self, user: Any) -> int:
        if np.ndim(user):
            raise ValueError(f"user must be one id; got {user!r}.")
        return int(self._model.user_ids.find("user", id_array([user]))[0])

    def _fold_in(self, ratings: Any) -> tuple[Side, Array]:
        if not (isinstance(ratings, Mapping) or hasattr(ratings, "items")):
            raise TypeError(f"ratings must map items to ratings; got a {type(ratings).__name__}.")
        fitted, given = self._model, dict(ratings.items())
        numbers = fitted.item_ids.find("ratings", id_array(list(given)))
        is_known = numbers != UNKNOWN
        if not is_known.any():
            raise ValueError("ratings holds no item that the model was fitted on.")
        values = targets.read_flat("ratings", list(given.values()), len(given))
        scaled = fitted.scaling.encode("ratings", values, _FLOAT32).ravel()[is_known]
        penalty = _PRIOR_RATINGS + fitted.alpha * len(scaled)
        return model.fold_in(fitted.items, numbers[is_known], scaled, penalty), numbers[is_known]

    def _in_units(self, values: Array, power: float) -> Array:
        return values * self._model.scaling.scales**power

    @property
    def users_(self) -> Array:
        """The ids, in the order of the biases and the factors."""
        return self._model.user_ids.array

    @property
    def items_(self) -> Array:
        return self._model.item_ids.array

    @property
    def intercept_(self) -> float:
        """The mean rating."""
        return float(self._model.scaling.offsets[0])

    @property
    def user_biases_(self) -> Array:
        return self._in_units(self._model.users.biases, 1)

    @property
    def item_biases_(self) -> Array:
        return self._in_units(self._model.items.biases, 1)

    @property
    def user_factors_(self) -> Array:
        return self._in_units(self._model.users.factors[:, : self._model.factors], 0.5)

    @property
    def item_factors_(self) -> Array:
        return self._in_units(self._model.items.factors[:, : self._model.factors], 0.5)

    @property
    def loss_curve_(self) -> list[float]:
        """The mean squared error met in each epoch, in the user's units."""
        return list(self._model.losses)

    @property
    def n_iter_(self) -> int:
        return len(self._model.losses)

    @property
    def n_features_in_(self) -> int:
        return len(self._model.names or ("user", "item"))

    @property
    def feature_names_in_(self) -> Array:
        if self._model.names is None:
            raise AttributeError("This MatrixFactorization was fitted without column names.")
        return np.array(self._model.names, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags


def _pairs(X: Any, names: tuple[str, ...] | None = None) -> tuple[Any, Array, Array]:
    """The names of the columns, the users and the items. Known `names` are looked up."""
    if matrices.is_sparse(X):
        raise TypeError(
            "X must list (user, item) pairs, not be sparse. For a matrix R of ratings, pass "
            "R = R.tocoo(); X = np.column_stack([R.row, R.col]); y = R.data."
        )
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    is_frame = isinstance(frame, nw.DataFrame)
    pairs: Any = frame if is_frame else id_array(X)
    matrices.check_shape("X", pairs.shape)
    if pairs.shape[1] != 2 and not (is_frame and names):
        raise ValueError(f"X must have two columns, user and item; it has {pairs.shape[1]}.")
    if not is_frame:
        return None, pairs[:, 0], pairs[:, 1]
    table = Table(X)
    user, item = (pairs.columns[place] for place in table.places_of(names, 2, "the model"))
    return table.names, pairs.get_column(user).to_numpy(), pairs.get_column(item).to_numpy()
