"""What `Perceptron` and `Pocket` share: their parameters, their fitted record and prediction."""

import functools
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeAlias

import numpy as np
from sklearn.base import ClassifierMixin

from fastml import checks, matrices
from fastml.checks import Array
from fastml.estimators import targets
from fastml.estimators.base import TableEstimator
from fastml.estimators.embedding import Embeddable, Flow
from fastml.estimators.explanation import LinearTerms, in_user_units
from fastml.estimators.targets import Labels
from fastml.path import TrainingPath
from fastml.perceptrons import paths, walking
from fastml.perceptrons.inputs import Inputs
from fastml.perceptrons.paths import WeightPath
from fastml.perceptrons.walking import ENDLESS, Problem, Rules, Run, State
from fastml.preprocessing import LINEAR, RAW, UNCENTRED, Preprocessor, Table

PARAMETERS_DOC = """order : "cyclic", "shuffled" or "random"
        The rows as given; one random cycle; or a uniformly random wrong row for each update.
    eta0 : float
        The size of a correction, times the row's weight. From w = 0 it only scales the weights.
    max_iter, max_updates : int or None
        Limits on passes over the rows and on updates, for each class and each call of `fit`.
    fit_intercept : bool
    class_weight : dict, "balanced" or None
    preprocess : "auto" or None
        "auto" standardises numbers and gives categories a flag each; None is the textbook.
    warm_start : bool
        Go on from the last fit, exactly as if it had not stopped.
    record_path : bool
        Keep the weights along the way in `path_`.
    random_state : int, NumPy generator or None"""

Paths: TypeAlias = tuple[TrainingPath, ...] | None  # one a walk
Outcome: TypeAlias = tuple[Array | None, Paths]  # the pockets too, if there are any


@dataclass(frozen=True, eq=False)
class Halfspaces:
    """One for two classes, and else one a class. Weights act on the prepared columns."""

    preprocessor: Preprocessor
    labels: Labels
    state: State
    pockets: Array | None  # (walks, features + 3): see `paths.point`
    paths: Paths
    mistakes: int = 0
    converged: bool = False

    def __post_init__(self) -> None:
        walks, size = self.labels.outputs, self.preprocessor.feature_count + 1
        fits = self.state.weights.shape == (walks, size) and len(self.paths or [0] * walks) == walks
        if not fits or (self.pockets is not None and self.pockets.shape != (walks, size + 2)):
            raise ValueError("The perceptron's weights do not fit the columns and the classes.")

    @functools.cached_property
    def weights(self) -> Array:
        """(walks, features + 1): those that predict."""
        return (
            self.state.averaged() if self.pockets is None else self.pockets[:, : paths.ROW].copy()
        )

    def carried(self, preprocessor: Preprocessor) -> "Halfspaces":
        """For a stream's later preprocessor. Features that it has gained start at zero."""
        earlier, state = self.preprocessor, self.state
        if np.array_equal(preprocessor.feature_keys, earlier.feature_keys):
            return self

        def widened(rows: Array) -> Array:
            own, rest = np.hsplit(rows, [earlier.feature_count])
            return np.hstack([preprocessor.carry(earlier, own.T).T, rest])

        sums = None if state.sums is None else widened(state.sums)
        state = replace(state, weights=widened(state.weights), sums=sums)
        recorded = tuple(replace(path, thetas=widened(path.thetas)) for path in self.paths or ())
        return replace(self, preprocessor=preprocessor, state=state, paths=recorded or None)


@dataclass(eq=False, repr=False, kw_only=True)
class HalfspaceClassifier(ClassifierMixin, TableEstimator[Halfspaces], Embeddable, LinearTerms):
    order: str
    eta0: float = 1.0
    max_iter: int | None
    max_updates: int | None
    fit_intercept: bool = True
    class_weight: dict[Any, float] | str | None = None
    preprocess: str | None = "auto"
    warm_start: bool = False
    record_path: bool = False
    random_state: Any = None

    _holds_candidates: ClassVar[bool] = False

    def _walk(
        self, run: Run, pockets: Array | None, earlier: list[TrainingPath | None] | None
    ) -> Outcome:
        """Take the run to its end. `earlier` is None unless paths are to be recorded."""
        raise NotImplementedError

    def _averages(self) -> bool:
        return False

    # Fitting.

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, classes: Any = None, is_stream: bool = False
    ) -> None:
        rules, seed, earlier = self._rules(is_stream), checks.seed(self.random_state), None
        records = checks.flag("record_path", self.record_path)
        if (checks.flag("warm_start", self.warm_start) or is_stream) and hasattr(self, "_fitted"):
            earlier = self._checked_to_continue()
        preprocessor, labels, problem = self._prepare(
            Table(X), y, sample_weight, classes, is_stream, earlier
        )
        if earlier:
            earlier = earlier.carried(preprocessor)
            state, pockets, recorded = earlier.state, earlier.pockets, earlier.paths
        else:
            state = State.zero(labels.outputs, preprocessor.feature_count, seed, self._averages())
            pockets, recorded = None, None
        run = Run(problem, state, rules)
        so_far: list[TrainingPath | None] = list(recorded or [None] * labels.outputs)
        outcome = self._walk(run, pockets, so_far if records else None)
        converged = run.finish()
        model = Halfspaces(preprocessor, labels, run.state, *outcome, converged=converged)
        if not (converged and state.sums is None and len(run.rows) == problem.inputs.height):
            model = replace(model, mistakes=walking.count_mistakes(problem, model.weights))
        self._fitted = model

    def _rules(self, is_stream: bool) -> Rules:
        passes, updates = (
            ENDLESS if value is None else checks.integer(name, value)
            for name, value in [("max_iter", self.max_iter), ("max_updates", self.max_updates)]
        )
        if is_stream:
            passes, updates = 1, ENDLESS
        elif self.max_iter is None and self.max_updates is None:
            raise ValueError("max_iter and max_updates are both None, so the fit might never end.")
        return Rules(
            checks.option("order", self.order, walking.ORDERS),
            checks.number("eta0", self.eta0, "(0, inf)"),
            checks.flag("fit_intercept", self.fit_intercept),
            passes,
            updates,
            is_stream,
        )

    @property
    def _style(self) -> str:
        return (LINEAR if self.fit_intercept else UNCENTRED) if self._prepares else RAW

    def _checked_to_continue(self) -> Halfspaces:
        model, state = self._fitted, self._fitted.state
        changes = {
            "preprocess or fit_intercept": model.preprocessor.style != self._style,
            "fit_intercept": not self.fit_intercept and state.weights[:, -1].any(),
            "average": self._averages() != (state.sums is not None),
        }
        for name, has_changed in changes.items():
            if has_changed:
                raise ValueError(
                    f"{name} has changed since the last fit, so training cannot go on from it. "
                    "Call fit with warm_start=False."
                )
        return model

    def _prepare(
        self,
        table: Table,
        y: Any,
        sample_weight: Any,
        classes: Any,
        is_stream: bool,
        earlier: Halfspaces | None,
    ) -> tuple[Preprocessor, Labels, Problem]:
        rows = table.shape[0]
        weights = checks.sample_weight(sample_weight, rows)
        labels, codes = targets.learn_labels(y, rows, earlier.labels if earlier else None, classes)
        if earlier:
            preprocessor, source = earlier.preprocessor.resume(table, weights, in_place=True)
        else:
            preprocessor, source = Preprocessor.fit(
                table,
                self._style,
                np.dtype(np.float64),
                weights,
                is_stream=is_stream,
                owner=type(self).__name__,
                in_place=True,
            )
        weights = targets.row_weights(self.class_weight, labels, codes, weights, is_stream)
        inputs = Inputs(source, is_reread=True, has_room=not self._holds_candidates)
        return preprocessor, labels, Problem(inputs, codes, weights)

    # Prediction.

    def decision_function(self, X: Any) -> Array:
        """Scores: one a class, or for two classes a single one that favours the second."""
        model = self._model
        parts = [Inputs(source).scores(model.weights) for source in model.preprocessor.sources(X)]
        scores = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return scores.ravel() if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """A score of zero gives the first of two classes; a tie among several, the first."""
        scores = self.decision_function(X)
        return self.classes_.take(walking.chosen_classes(scores.reshape(len(scores), -1)))

    # What a fit leaves.

    def _terms(self) -> tuple[Array, Array]:
        weights = self._model.weights
        return weights[:, :-1].T, weights[:, -1]

    def _flow(self) -> Flow:
        return Flow.of_scores(self.preprocessor_, *self._terms(), self._model.labels)

    @property
    def classes_(self) -> Array:
        return self._model.labels.classes

    @property
    def n_updates_(self) -> int:
        """Over all classes and all warm starts."""
        return self._model.state.updates

    @property
    def n_iter_(self) -> int:
        """Passes begun, over all warm starts; with several classes, the most that one took."""
        return self._model.state.passes

    @property
    def n_mistakes_(self) -> int:
        """The training rows that `predict` gets wrong."""
        return self._model.mistakes

    @property
    def converged_(self) -> bool:
        """Whether the walk, or that of every class, ended with no row wrong."""
        return self._model.converged

    @property
    def path_(self) -> WeightPath | tuple[WeightPath, ...] | None:
        """None without `record_path`. With more than two classes, one path for each."""
        model = self._model

        def in_units(weights: Array) -> tuple[Array, Array]:
            return in_user_units(model.preprocessor, weights[:, :-1].T, weights[:, -1])

        features = model.preprocessor.feature_count
        found = tuple(paths.unpack(path, features, in_units) for path in model.paths or ())
        return found[0] if len(found) == 1 else found or None

    # Plots.

    def plot_updates(self, X: Any, y: Any, *, label: Any = None, **options: Any) -> Any:
        """Draw the boundary after some of the updates, among the two-column training rows.

        Needs `record_path=True`. With more than two classes, `label` names the class whose walk
        is drawn. `options` are those of `fastml.plots.plot_updates`.
        """
        from fastml import plots

        return plots.plot_updates(**self._scene(X, y, label) | options)

    def animate_updates(self, X: Any, y: Any, *, label: Any = None, **options: Any) -> Any:
        """As `plot_updates`, but a Matplotlib animation: see `fastml.plots.animate_updates`."""
        from fastml import plots

        return plots.animate_updates(**self._scene(X, y, label) | options)

    def _scene(self, X: Any, y: Any, label: Any) -> dict[str, Any]:
        path, classes = self.path_, self.classes_.tolist()
        if path is None:
            raise ValueError("There is no path to draw: fit with record_path=True.")
        positive, sides = 1, tuple(classes)
        if isinstance(path, tuple):
            if label not in classes:
                raise ValueError(f"label must name one of the classes, {classes}; got {label!r}.")
            positive, sides = classes.index(label), ("the rest", label)
            path = path[positive]
        points = self._two_columns(X)
        codes = self._model.labels.codes("y", *targets.read_labels("y", y, len(points)))
        scene = {"X": points, "positive": codes == positive, "path": path}
        return scene | {"names": self.coef_names_.tolist(), "classes": sides}

    def _two_columns(self, X: Any) -> Array:
        """The features in the units of `coef_`."""
        preprocessor = self.preprocessor_
        if (count := preprocessor.feature_count) != 2:
            raise ValueError(f"Updates are drawn for two features, but the model has {count}.")
        features, (centres, factors) = preprocessor.transform(X), preprocessor.affine()
        features = features.toarray() if matrices.is_sparse(features) else features
        return centres + features / np.where(factors, factors, 1)
