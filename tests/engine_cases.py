"""A random problem for the network engine, and the same problem as the reference takes it."""

import contextlib
import functools
from dataclasses import dataclass, field
from unittest import mock

import numpy as np
import scipy.sparse
from hypothesis import reject

from fastml import Network, reference, training
from fastml.losses import Targets, check_targets
from fastml.source import Encoding, Features, Source
from fastml.sweep import Dataset

ACTIVATIONS = list(reference.activations.ACTIVATIONS)
LOSSES = list(reference.losses.LOSSES)
DTYPES = ["float32", "float64"]
TOLERANCE = {"float32": 2e-5, "float64": 1e-12}
HUBER_DELTA, QUANTILE = 0.7, 0.3


def assert_close(actual, expected, dtype, size=0.0):
    """Within the dtype's tolerance of the largest expected number, or of `size`."""
    expected = np.asarray(expected)
    assert np.shape(actual) == expected.shape
    bound = TOLERANCE[dtype] * max(size, np.abs(expected).max(initial=0))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound, equal_nan=False)


def random_targets(rng, loss, shape):
    """Also returns them as the engine takes them, which for a softmax may be class numbers."""
    if loss == "log_loss" and shape[1] > 1:
        if rng.random() < 0.5:
            return (rng.dirichlet(np.ones(shape[1]), shape[0]),) * 2
        labels = rng.integers(shape[1], size=shape[0])
        return np.eye(shape[1])[labels], labels
    if loss.endswith("log_loss"):
        return (rng.integers(3, size=shape) / 2,) * 2
    return (rng.poisson(1.5, shape) * 1.0 if loss == "poisson" else rng.normal(size=shape),) * 2


def expanded_table(rng, rows, features):
    """A source of about `features` inputs from three columns with gaps, and those inputs."""
    X = np.column_stack([rng.standard_cauchy((rows, 2)) + 5, rng.integers(features, size=rows)])
    X[rng.random(X.shape) < 0.1] = np.nan
    centres, factors = np.array([5.0, 4, 0]), np.array([0.5, 2, 1])
    ramps, flags = features // 2 + 1, features // 3 + 1
    groups = np.array([[1, 2, ramps, 1], [2, 2 + ramps, flags, 0]])
    knots = np.concatenate([[0, 0], rng.normal(size=ramps), np.arange(flags)])
    curves = np.vstack([knots, rng.random((3, len(knots))) * [[2], [-1], [1]]])
    encoding = Encoding(centres, factors, True, Features(2, 1.5, 0.75, groups, curves))
    scaled = reference.expansion.scale(X, centres, factors)
    return Source(X, encoding), reference.expansion.expand(scaled, 2, (1.5, 0.75), groups, curves)


def random_source(rng, kind, rows, columns):
    """A source of this kind, and the inputs that it stands for."""
    if kind == "expanded":
        return expanded_table(rng, rows, columns)
    X, factors = rng.normal(size=(rows, columns)), rng.uniform(0.5, 2, columns)
    if kind == "scaled":
        return Source(X / factors + 3, Encoding(np.full(columns, 3.0), factors)), X
    if kind == "sparse":
        X *= rng.random(X.shape) < 0.3
        encoding = Encoding(np.zeros(columns), factors)
        return Source(scipy.sparse.csr_array(X / factors), encoding), X
    return Source(X), X


@dataclass
class Case:
    sizes: tuple
    rows: int
    activation: str | list = "tanh"
    loss: str = "squared_error"
    dtype: str = "float64"
    source_kind: str = "dense"
    weighted: bool = False
    seed: int = 0
    settings: dict = field(default_factory=dict)  # of the `Recipe`

    def __post_init__(self):
        rng = np.random.default_rng(self.seed)
        self.source, self.X = random_source(rng, self.source_kind, self.rows, self.sizes[0])
        self.y, self.given_y = random_targets(rng, self.loss, (self.rows, self.sizes[-1]))
        self.weights = None
        if self.weighted:
            self.weights = rng.choice([0, 300, 500, 900.0], self.rows)
            self.weights[0] = 100
        sizes = (self.source.inputs, *self.sizes[1:])
        options = {"huber_delta": HUBER_DELTA, "quantile": QUANTILE}
        self.network = Network(sizes, self.activation, self.loss, self.dtype, self.seed, **options)
        self.model = reference.network.Model(sizes, self.network.activation)
        self.theta = self.network.theta.astype(np.float64)
        plain = {"solver": "sgd", "batch_size": 16, "epochs": 2}
        rates = tuple(0.02 / (1 + layer) for layer in range(len(sizes) - 1))
        self.recipe = training.Recipe(**plain | {"rates": rates} | self.settings)

    def dataset(self, subset=None):
        network = self.network
        values = check_targets(self.given_y, network.objective, self.y.shape, network.dtype)
        return Dataset(self.source, Targets(values, np.ones(self.sizes[-1]), self.weights), subset)

    def problem(self, subset=None, held_out=None):
        validation = None if held_out is None else self.dataset(held_out)
        network = self.network
        return training.Problem(
            network.architecture, network.objective, self.dataset(subset), validation
        )

    def start(self):
        return training.State(self.network.theta.copy(), self.seed)

    def train(self):
        return training.train(self.problem(), self.recipe, self.start(), None)

    def reference_loss(self):
        options = {"huber": {"delta": HUBER_DELTA}, "quantile": {"q": QUANTILE}}.get(self.loss, {})
        if self.loss.endswith("log_loss"):
            options = {"smoothing": self.recipe.label_smoothing}
        return functools.partial(reference.losses.LOSSES[self.loss], **options)

    def reference_settings(self):
        recipe, optimisers = self.recipe, reference.optimisers
        optimiser = optimisers.descent
        if recipe.solver == "adam":
            optimiser = optimisers.Adam(recipe.beta_1, recipe.beta_2, recipe.epsilon)
        elif recipe.momentum:
            optimiser = optimisers.Momentum(recipe.momentum, recipe.nesterov)
        schedule = reference.schedules.SCHEDULES[recipe.schedule]
        if recipe.schedule == "invscaling":
            schedule = functools.partial(schedule, power=recipe.power_t)
        shared = ["batch_size", "epochs", "alpha", "weight_decay", "dropout"]
        return reference.training.Settings(
            self.reference_loss(),
            recipe.rates,
            optimiser=optimiser,
            schedule=schedule,
            shuffle=reference.randomness.permutation if recipe.shuffle else None,
            seed=self.seed,
            **{name: getattr(recipe, name) for name in shared},
        )

    def train_reference(self, rows=slice(None), **changes):
        settings = self.reference_settings()._replace(**changes)
        weights = None if self.weights is None else self.weights[rows]
        X, y = self.X[rows], self.y[rows]
        return reference.training.train(self.model, self.theta, X, y, settings, weights)


@contextlib.contextmanager
def away_from_corners(margin):
    """Discard the example if the reference takes a slope so near a corner that rounding decides."""
    distances = [np.inf]

    def watch(function, distance):
        def watched(*arrays, **options):
            distances.append(np.abs(distance(*arrays)).min())
            return function(*arrays, **options)

        return watched

    activations, losses = reference.activations, reference.losses
    bent = {
        "relu": watch(activations.relu, np.abs),
        "hard_sigmoid": watch(activations.hard_sigmoid, lambda z: np.abs(z) - 3),
    }
    pointed = {
        name: watch(losses.LOSSES[name], np.subtract) for name in ("absolute_error", "quantile")
    }
    with mock.patch.dict(activations.ACTIVATIONS, bent), mock.patch.dict(losses.LOSSES, pointed):
        yield
    if min(distances) <= margin:
        reject()
