"""Fit a network, with or without hidden layers: check, prepare, train, commit."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from fastml import checks, lbfgs, training
from fastml.architecture import Architecture
from fastml.checks import Array
from fastml.estimators import defaults, recipes, validation
from fastml.estimators.base import TableEstimator
from fastml.estimators.embedding import Embeddable
from fastml.estimators.model import Model
from fastml.estimators.pictures import Pictures
from fastml.estimators.targets import Labels, Scaling
from fastml.losses import Loss, Targets
from fastml.network import Network
from fastml.path import TrainingPath
from fastml.preprocessing import Preprocessor, Table
from fastml.sweep import Dataset
from fastml.training import Callback, Epoch, Problem, Recipe, State

Coding = Scaling | Labels


class Call(NamedTuple):
    """The arguments of one `fit` or `partial_fit`."""

    X: Any
    y: Any
    sample_weight: Any = None
    X_val: Any = None
    y_val: Any = None
    callback: Callback | None = None
    is_stream: bool = False
    classes: Any = None
    start: Callable[[Preprocessor, Coding], Array] | None = None  # gives the first θ
    is_in_time_order: bool = False


class Body(NamedTuple):
    """What the parameters say of the network; the data give its ends."""

    widths: tuple[int, ...] | None  # None: chosen from the data
    activations: tuple[str, ...]
    dtype: np.dtype[Any]
    style: str  # of preprocessing


class NetworkEstimator(recipes.TrainingParameters, TableEstimator[Model], Pictures, Embeddable):
    """A task (regression or classification) and a family (MLP or linear) complete it."""

    _solvers: ClassVar[tuple[str, ...]]

    # The task's part.

    def _checked_loss(self) -> Loss:
        raise NotImplementedError

    def _learn_targets(
        self, call: Call, body: Body, rows: int, weights: Array | None, earlier: Any
    ) -> tuple[Coding, Targets]:
        """`earlier` is the coding of the fit that this one continues, or None."""
        raise NotImplementedError

    def _targets(self, name: str, y: Any, rows: int, weights: Array | None, coding: Any) -> Targets:
        """Nothing is learnt from these."""
        raise NotImplementedError

    # The family's part.

    def _body(self) -> Body:
        raise NotImplementedError

    def _automatic(self, given: dict[str, Any], problem: Problem, state: State) -> dict[str, Any]:
        """The fields of a `Recipe` that the user may have left to be chosen."""
        raise NotImplementedError

    def _narrowed(
        self, given: dict[str, Any], preprocessor: Preprocessor, problem: Problem
    ) -> tuple[Preprocessor, Problem]:
        """Without the features that would do a new fit harm."""
        return preprocessor, problem

    def _first_theta(self, given: dict[str, Any], architecture: Architecture, seed: int) -> Array:
        raise NotImplementedError

    def _train(
        self, problem: Problem, recipe: Recipe, start: State, tell: Callback | None
    ) -> State:
        train = lbfgs.train if recipe.solver == "lbfgs" else training.train
        return train(problem, recipe, start, tell)

    # Fitting.

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        callback: Callback | None = None,
    ) -> Self:
        """Learn from a frame, an array or a sparse matrix.

        `X_val` and `y_val` are the validation rows. `callback(epoch)` runs after every epoch,
        and stops the fit by returning True.
        """
        return self._fit(Call(X, y, sample_weight, X_val, y_val, callback))

    def _fit(self, call: Call) -> Self:
        given, body = recipes.given_settings(self, self._solvers), self._body()
        given = recipes.for_stream(given) if call.is_stream else given
        loss, seed = self._checked_loss(), checks.seed(self.random_state)
        _check_call(call)
        earlier = getattr(self, "_fitted", None) if call.is_stream or self.warm_start else None
        preprocessor, coding, data = self._prepare(call, body, earlier)
        widths = defaults.widths(coding.outputs) if body.widths is None else body.widths
        if earlier:
            _check_continues(earlier, body._replace(widths=widths))
        sizes = (preprocessor.feature_count, *widths, coding.outputs)
        architecture = Architecture(sizes, body.activations, body.dtype)
        architecture.check_memory("hidden_layer_sizes" if widths else "X", copies=12)
        if isinstance(coding, Labels) and coding.indicator is not None:
            loss = Loss("multilabel_log_loss")
        problem = Problem(architecture, loss, data, is_in_time_order=call.is_in_time_order)

        if earlier:
            state = earlier.resumed(preprocessor)
        else:
            preprocessor, problem = self._narrowed(given, preprocessor, problem)
            state = State(self._first_theta(given, problem.architecture, seed), seed)
        if call.start:
            state = replace(state, theta=call.start(preprocessor, coding), best_theta=None)
        if call.X_val is not None:
            problem = replace(problem, validation=self._held_out(call, preprocessor, coding))
        state = self._run(call, given, problem, state)
        network = Network.from_parts(problem.architecture, loss, state.result)
        self._fitted = Model(preprocessor, network, coding, state)
        return self

    def _prepare(
        self, call: Call, body: Body, earlier: Model | None
    ) -> tuple[Preprocessor, Coding, Dataset]:
        table = Table(call.X)
        weights = checks.sample_weight(call.sample_weight, table.shape[0])
        known = earlier.coding if earlier else None
        coding, targets = self._learn_targets(call, body, table.shape[0], weights, known)
        if earlier:
            preprocessor, source = earlier.preprocessor.resume(table, weights, self.n_jobs)
        else:
            preprocessor, source = Preprocessor.fit(
                table,
                body.style,
                body.dtype,
                weights,
                is_stream=call.is_stream,
                owner=type(self).__name__,
                n_jobs=self.n_jobs,
            )
        return preprocessor, coding, Dataset(source, targets)

    def _held_out(self, call: Call, preprocessor: Preprocessor, coding: Coding) -> Dataset:
        try:
            source = preprocessor.checked_source(call.X_val)
        except (TypeError, ValueError) as error:
            raise type(error)(f"In X_val: {error}") from None
        return Dataset(source, self._targets("y_val", call.y_val, source.rows, None, coding))

    def _run(self, call: Call, given: dict[str, Any], problem: Problem, state: State) -> State:
        is_auto = checks.is_auto(self.early_stopping)
        keeps_best = call.X_val is not None if is_auto else bool(self.early_stopping)
        if keeps_best and call.X_val is None and not call.is_stream:
            problem = validation.split(problem, self.validation_fraction, state.seed)
            if problem.validation is None:
                raise ValueError(
                    f"early_stopping cannot spare any of {problem.data.rows} sample(s) for "
                    "validation. Pass X_val and y_val, or set early_stopping=False."
                )
        recipe = _recipe(self._automatic(given, problem, state) | given, problem, keeps_best)
        with _reporting(recipe, call.callback, bool(self.verbose)) as callback:
            state = self._train(problem, recipe, state, callback)
        if not keeps_best:
            state.best_theta, state.best_epoch = None, 0
        return state

    def _dataset(self, X: Any, y: Any, sample_weight: Any = None) -> Dataset:
        """Rows as `network_` sees them, with targets whose losses come out in the user's units."""
        source = self.preprocessor_.checked_source(X)
        weights = checks.sample_weight(sample_weight, source.rows)
        return Dataset(source, self._targets("y", y, source.rows, weights, self._model.coding))

    def _can_stream(self) -> bool:
        if self.solver == "lbfgs":
            raise AttributeError("solver='lbfgs' needs all rows at once, so it has no partial_fit.")
        return True

    # What a fit leaves.

    @property
    def network_(self) -> Network:
        return self._model.network

    @property
    def loss_curve_(self) -> list[float]:
        """The mean loss over each epoch's batches, in the user's units."""
        return list(self._model.state.losses)

    @property
    def loss_(self) -> float:
        losses = self._model.state.losses
        return losses[-1] if losses else float("nan")

    @property
    def validation_curve_(self) -> list[float]:
        """The validation loss after each epoch; empty without validation rows."""
        return list(self._model.state.validation_losses)

    @property
    def n_iter_(self) -> int:
        """Epochs so far, over all warm starts."""
        return len(self._model.state.losses)

    @property
    def best_iter_(self) -> int:
        """The epoch whose weights were kept, counted from 1."""
        return self._model.state.result_epoch

    @property
    def n_updates_(self) -> int:
        return self._model.state.updates

    @property
    def stop_reason_(self) -> str:
        """One of "max_iter", "max_updates", "gradient", "validation" and "callback"."""
        return self._model.state.stop_reason

    @property
    def path_(self) -> TrainingPath | None:
        return self._model.state.path


def _check_call(call: Call) -> None:
    if (call.X_val is None) != (call.y_val is None):
        raise ValueError("X_val and y_val must be passed together.")
    if not (call.callback is None or callable(call.callback)):
        raise ValueError(f"callback must be a function or None; got {call.callback!r}.")


def _check_continues(earlier: Model, body: Body) -> None:
    network = earlier.network
    before = Body(
        network.sizes[1:-1], network.activation, network.dtype, earlier.preprocessor.style
    )
    names = ("hidden_layer_sizes", "activation", "dtype", "preprocess or fit_intercept")
    for name, old, new in zip(names, before, body, strict=True):
        if old != new:
            raise ValueError(
                f"{name} has changed since the last fit, so training cannot go on from it. "
                "Call fit with warm_start=False."
            )


def _recipe(settings: dict[str, Any], problem: Problem, stops_early: bool) -> Recipe:
    if "rate" in settings:
        settings["rates"] = (settings.pop("rate"),) * len(problem.architecture.shapes)
    if not stops_early:
        settings.pop("patience", None)
        return Recipe(**settings)
    recipe = Recipe(**settings)
    # A falling rate brings its gains late, so it is given longer.
    patience = max(10, recipe.epochs // 2) if recipe.schedule in recipes.DECAYING else 10
    return replace(recipe, patience=recipe.patience or patience)


@contextlib.contextmanager
def _reporting(
    recipe: Recipe, callback: Callback | None, verbose: bool
) -> Iterator[Callback | None]:
    if not verbose:
        yield callback
        return
    from tqdm.auto import tqdm

    def report(epoch: Epoch) -> object:
        losses = {"loss": epoch.loss, "validation": epoch.validation_loss}
        bar.set_postfix({k: v for k, v in losses.items() if v is not None}, refresh=False)
        bar.update()
        return callback and callback(epoch)

    with tqdm(
        total=None if recipe.epochs == recipes.UNLIMITED else recipe.epochs, unit="epoch"
    ) as bar:
        yield report
