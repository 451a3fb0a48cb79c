"""The kernels agree with the reference. test_vector_widths.py runs this file at other widths."""

import functools

import numpy as np
import pytest
import scipy.sparse
from engine_cases import (
    ACTIVATIONS,
    DTYPES,
    LOSSES,
    Case,
    assert_close,
    away_from_corners,
    random_source,
)
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from fastml import reference, routes, stages, sweep, training
from fastml.gradient import mean_loss
from fastml.inference import Inference, Link
from fastml.kernels import prediction
from fastml.kernels.optimisers import SCHEDULES
from fastml.kernels.table import KINDS
from fastml.source import Encoding, Source

# Around every vector's width and every tile's, with widths that get a gap between their rows.
WIDTHS = st.integers(1, 35) | st.sampled_from([47, 49, 64, 65, 81, 100, 128, 203])
SEEDS = st.integers(0, 2**63 - 1)
MARGIN = {"float32": 2e-6, "float64": 1e-14}
OPTIMISERS = {
    "descent": {},
    "momentum": {"momentum": 0.8},
    "nesterov": {"momentum": 0.8, "nesterov": True},
    # With a tiny epsilon, Adam would turn a gradient's rounding error into a whole step.
    "adam": {"solver": "adam", "beta_1": 0.8, "beta_2": 0.95, "epsilon": 1e-2},
}
dtypes = pytest.mark.parametrize("dtype", DTYPES)


@st.composite
def cases(draw, dtype, depth=0, kinds=("dense", "scaled", "sparse", "expanded"), **fixed):
    hidden = draw(st.lists(WIDTHS, min_size=depth, max_size=3))
    drawn = {
        "sizes": (draw(WIDTHS), *hidden, draw(st.integers(1, 5) | st.sampled_from([17, 50]))),
        "rows": draw(st.integers(1, 130)),
        "activation": [draw(st.sampled_from(ACTIVATIONS)) for _ in hidden],
        "loss": draw(st.sampled_from(LOSSES)),
        "source_kind": draw(st.sampled_from(kinds)),
        "weighted": draw(st.booleans()),
        "seed": draw(SEEDS),
    }
    return Case(dtype=dtype, **drawn | fixed)


RECIPES = st.fixed_dictionaries(
    {
        "batch_size": st.sampled_from([3, 4, 5, 17, 33, 50, 1000]),
        "shuffle": st.booleans(),
        "schedule": st.sampled_from(SCHEDULES),
        "power_t": st.just(0.3),
        "alpha": st.sampled_from([0, 0.1]),
        "weight_decay": st.sampled_from([0, 0.2]),
        "dropout": st.sampled_from([0, 0.2]),
        "label_smoothing": st.sampled_from([0, 0.1]),
    }
)


def check_passes(case):
    network, dtype = case.network, case.dtype
    X = scipy.sparse.csr_array(case.X) if case.source.is_sparse else case.X
    with away_from_corners(MARGIN[dtype]):
        trace = reference.network.forward(case.model, case.theta, case.X)
        loss, gradient = reference.network.loss_and_gradient(
            case.model, case.theta, case.X, case.y, case.reference_loss(), case.weights
        )
    outputs = [*network.hidden_activations(X), network.forward(X)]
    for actual, expected in zip(outputs, trace.a[1:], strict=True):
        assert_close(actual, expected, dtype, 1)
    actual_loss, actual_gradient = network.loss_and_gradient(X, case.given_y, case.weights)
    assert_close(actual_loss, loss, dtype, 1)
    assert_close(actual_gradient, gradient, dtype, 0.1)
    _, by_inputs = reference.network.backward(case.model, case.theta, trace, case.y)
    assert_close(network.backward(case.X, case.y), by_inputs, dtype, 0.1)


def check_training(case, **changes):
    theta, curve = case.train_reference(**changes)
    state = case.train()
    assert_close(state.theta, theta, case.dtype, 0.1)
    assert_close(state.losses, curve[: len(state.losses)], case.dtype, 1)
    assert len(state.losses) == len(curve) or state.stop_reason == "gradient"


def check_drawn_training(case):
    """Runs that blow up, or pass by a corner, amplify rounding errors: they are discarded."""
    with away_from_corners(MARGIN[case.dtype]), np.errstate(all="ignore"):
        _, curve = case.train_reference()
    assume(np.max(curve) < 100)
    check_training(case)


@dtypes
@pytest.mark.parametrize("activation", ACTIVATIONS)
@settings(max_examples=10)
@given(data=st.data())
def test_passes_for_each_activation(dtype, activation, data):
    check_passes(data.draw(cases(dtype, 1, ("dense", "sparse"), activation=activation)))


@dtypes
@pytest.mark.parametrize("loss", LOSSES)
@settings(max_examples=10)
@given(data=st.data())
def test_passes_for_each_loss(dtype, loss, data):
    check_passes(data.draw(cases(dtype, 0, ("dense", "sparse"), loss=loss)))


@dtypes
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_passes_where_activations_saturate(dtype, activation):
    case = Case((3, 21, 2), 30, activation, dtype=dtype)
    case.X *= 12
    check_passes(case)


@dtypes
@pytest.mark.parametrize("optimiser", OPTIMISERS)
@settings(max_examples=20)
@given(data=st.data(), recipe=RECIPES)
def test_training_runs(dtype, optimiser, data, recipe):
    check_drawn_training(data.draw(cases(dtype, settings=recipe | OPTIMISERS[optimiser])))


@dtypes
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_training_for_each_activation_and_loss(dtype, activation, loss):
    recipe = OPTIMISERS["adam"] | {"label_smoothing": 0.1, "batch_size": 13}
    check_training(Case((5, 19, 7, 3), 30, activation, loss, dtype, settings=recipe))


@dtypes
@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("optimiser", OPTIMISERS)
def test_training_for_each_optimiser_and_schedule(dtype, optimiser, schedule):
    recipe = {"schedule": schedule, "batch_size": 1, "alpha": 0.1, "weight_decay": 0.2}
    check_training(Case((5, 9, 7, 1), 11, dtype=dtype, settings=recipe | OPTIMISERS[optimiser]))


@dtypes
def test_adam_with_its_defaults_past_the_end_of_bias_correction(dtype):
    recipe = {"solver": "adam", "rates": (1e-3,), "batch_size": 1, "epochs": 5}
    check_training(Case((3, 1), 100, dtype=dtype, settings=recipe))


@dtypes
@pytest.mark.parametrize("source_kind", ["scaled", "sparse", "expanded"])
@pytest.mark.parametrize(
    ("sizes", "batch", "is_sharded"),
    [((7, 1), 1700, True), ((9, 21, 11, 3), 1100, True), ((301, 210, 129, 3), 333, False)],
)
def test_both_routes_of_a_large_batch(dtype, source_kind, sizes, batch, is_sharded):
    recipe = OPTIMISERS["momentum"] | {"batch_size": batch, "dropout": 0.2, "alpha": 0.1}
    case = Case(sizes, 2 * batch + 9, "silu", "log_loss", dtype, source_kind, True, 1, recipe)
    route = routes.choose_route(case.network.architecture, case.source, batch, learns=True)
    assert bool(route.shards) == (is_sharded or source_kind == "sparse")
    check_training(case)


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("batch", [100, 1200])
def test_a_wide_relu_layer_in_halves_and_in_shards(monkeypatch, batch, n_jobs):
    """Its gradient is taken transposed, and a shard's later chunks add theirs."""
    monkeypatch.setattr(routes, "MAX_SHARDS", 2)
    recipe = {"batch_size": batch, "n_jobs": n_jobs}
    check_training(Case((90, 70, 2), 2 * batch + 9, "relu", dtype="float64", settings=recipe))


@pytest.mark.parametrize("rows", [700, 1025])
def test_a_table_too_large_for_memory_is_shuffled_in_windows(monkeypatch, rows):
    case = Case((4, 6, 1), rows, settings={"batch_size": 50})
    monkeypatch.setattr(sweep, "OUT_OF_CORE_BYTES", 1000)
    monkeypatch.setattr(sweep, "_RUNS_IN_LIMIT", 5)
    monkeypatch.setattr(sweep, "_RUNS_PER_WINDOW", 9)
    windowed = reference.randomness.windowed_permutation
    check_training(case, shuffle=functools.partial(windowed, run=7, window=63))


@dtypes
def test_training_on_some_rows_and_validating_on_others(dtype):
    case = Case((5, 9, 2), 400, dtype=dtype, weighted=True)
    used, held_out = np.split(np.random.default_rng(0).permutation(400), [77])
    state = training.train(case.problem(used, held_out), case.recipe, case.start(), None)
    theta, curve = case.train_reference(used)
    X, y, weights = case.X[held_out], case.y[held_out], case.weights[held_out]
    loss, _ = reference.network.loss_and_gradient(
        case.model, theta, X, y, case.reference_loss(), weights
    )
    assert_close(state.theta, theta, dtype)
    assert_close([*state.losses, state.validation_losses[-1]], [*curve, loss], dtype)


@dtypes
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "quantile"])
def test_losses_of_scaled_targets_are_reported_in_the_users_units(dtype, loss):
    case, scales = Case((4, 6, 3), 70, loss=loss, dtype=dtype), np.array([0.2, 1, 7])
    data = case.dataset()
    data.targets.scales[:] = scales
    scores = reference.network.forward(case.model, case.theta, case.X).a[-1]
    expected = case.reference_loss()(scores * scales, case.y * scales)[0].mean()
    network = case.network
    actual = mean_loss(network.architecture, network.theta, network.objective, data, None)
    assert_close(actual, expected, dtype)


@dtypes
@settings(max_examples=25)
@given(data=st.data())
def test_a_row_predicts_the_same_alone_as_in_any_batch(dtype, data):
    case = data.draw(cases(dtype))
    inference = Inference(case.network.architecture, case.network.theta)
    link = Link(data.draw(st.sampled_from([prediction.SCORE, prediction.SOFTMAX])))
    whole = inference.predict(case.source, link, None)
    first = data.draw(st.integers(0, case.rows - 1))
    for count in (1, 2, 16, 17, 50):
        rows = slice(first, first + count)
        part = Source(case.source.matrix[rows], case.source.encoding)
        np.testing.assert_array_equal(inference.predict(part, link, None), whole[rows])


@dtypes
@pytest.mark.parametrize("outputs", [1, 5])
def test_links(dtype, outputs):
    case = Case((4, 9, outputs), 53, "relu", dtype=dtype)
    offsets, scales = np.arange(outputs) - 2.0, np.arange(outputs) + 3.0
    scores = case.network.forward(5 * case.X)

    def predict(code, *units):
        inference = Inference(case.network.architecture, case.network.theta, *units)
        return inference.predict(Source(5 * case.X), Link(code), None)

    assert_close(predict(prediction.SCORE, offsets, scales), scores * scales + offsets, "float64")
    assert_close(predict(prediction.EXPONENTIAL), np.exp(scores), dtype)
    assert_close(predict(prediction.CHANCE), reference.activations.sigmoid(scores)[0], dtype)
    chances = predict(prediction.BINARY if outputs == 1 else prediction.SOFTMAX)
    assert_close(chances, reference.links.probabilities(scores), dtype)
    assert_close(chances.sum(axis=1), np.ones(53), "float64")
    np.testing.assert_array_equal(predict(prediction.CLASS)[:, 0], reference.links.classes(scores))


@dtypes
@settings(max_examples=15)
@given(rows=st.integers(1, 200), columns=WIDTHS, seed=SEEDS)
def test_expansion(dtype, rows, columns, seed):
    source, expected = random_source(np.random.default_rng(seed), "expanded", rows, columns)
    assert_close(stages.encoded(source, np.dtype(dtype)), expected, dtype)


@dtypes
@pytest.mark.parametrize("stored", KINDS, ids=str)
def test_tables_of_any_type_and_strides(dtype, stored):
    rng = np.random.default_rng(0)
    limits = np.iinfo(stored if stored.kind != "f" else np.int32)
    X = rng.uniform(limits.min, limits.max, (9, 37)).astype(stored)
    centres, factors = rng.normal(size=37), rng.random(37)
    for view in (X, np.asfortranarray(X), X[::-2], X[:, ::-1], np.broadcast_to(X[0], X.shape)):
        actual = stages.encoded(Source(view, Encoding(centres, factors)), np.dtype(dtype))
        expected = reference.expansion.scale(view, centres, factors).astype(dtype)
        np.testing.assert_array_equal(actual, expected)
