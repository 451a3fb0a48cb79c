"""The trainer: resuming, stopping, divergence, and L-BFGS."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import scipy.optimize
from engine_cases import ACTIVATIONS, DTYPES, Case, assert_close

from fastml import DivergenceError, lbfgs, path, reference, training

OPTIMISERS = [{}, {"momentum": 0.9, "nesterov": True}, {"solver": "adam"}]
solvers = pytest.mark.parametrize("solver", [training.train, lbfgs.train], ids=["sgd", "lbfgs"])


def go_on(case, state, **changes):
    return training.train(case.problem(), replace(case.recipe, **changes), state, None)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("optimiser", OPTIMISERS)
@pytest.mark.parametrize("schedule", ["constant", "invscaling"])
def test_resuming_is_exact(dtype, optimiser, schedule):
    recipe = optimiser | {"dropout": 0.2, "schedule": schedule, "epochs": 10, "alpha": 0.01}
    case = Case((5, 19, 7, 2), 70, dtype=dtype, weighted=True, settings=recipe)
    whole, by_epochs, by_updates = case.train(), case.start(), case.start()
    for _ in range(10):
        by_epochs = go_on(case, by_epochs, epochs=1)
    for updates in (1, 3, 1, 7, 20, 18):
        by_updates = go_on(case, by_updates, max_updates=updates)
        assert by_updates.stop_reason == "max_updates"
    np.testing.assert_array_equal(by_epochs.theta, whole.theta)
    np.testing.assert_array_equal(by_updates.theta, whole.theta)
    assert by_epochs.losses == whole.losses == pytest.approx(by_updates.losses, rel=1e-14)
    assert by_epochs.updates == by_updates.updates == whole.updates == 50


@solvers
def test_the_starting_state_is_left_as_it_is(solver):
    case = Case((5, 9, 2), 70, settings={"solver": "adam", "record_path": True})
    start = case.train()
    before = copy.deepcopy(start)
    solver(case.problem(), case.recipe, start, None)
    np.testing.assert_equal(vars(start.path), vars(before.path))
    np.testing.assert_equal(vars(replace(start, path=None)), vars(replace(before, path=None)))


def test_another_optimiser_starts_afresh():
    case = Case((5, 9, 2), 70, settings={"shuffle": False, "epochs": 20})
    state = case.train()
    fresh = go_on(case, training.State(state.theta, case.seed), solver="adam", epochs=1)
    np.testing.assert_array_equal(go_on(case, state, solver="adam", epochs=1).theta, fresh.theta)


@solvers
def test_a_vanishing_gradient_stops_the_fit(solver):
    recipe = {"batch_size": 50, "rates": (0.2,), "epochs": 1000, "tol": 1e-6}
    case = Case((3, 1), 50, settings=recipe)
    state = solver(case.problem(), case.recipe, case.start(), None)
    case.network.theta = state.theta
    assert state.stop_reason == "gradient" and len(state.losses) < 100
    assert np.abs(case.network.loss_and_gradient(case.X, case.y)[1]).max() <= 1e-6


@solvers
def test_validation_stops_the_fit_and_keeps_the_best_weights(solver):
    case, epochs = Case((5, 30, 1), 80, settings={"epochs": 500, "patience": 4}), []
    problem = case.problem(np.arange(40), np.arange(40, 80))
    state = solver(problem, case.recipe, case.start(), epochs.append)
    best = int(np.argmin(state.validation_losses))
    assert state.stop_reason == "validation" and len(state.losses) == best + 5
    np.testing.assert_array_equal(state.result, epochs[best].theta)
    assert [epoch.loss for epoch in epochs] == state.losses
    case.network.theta = state.result
    loss, _ = case.network.loss_and_gradient(case.X[40:], case.y[40:])
    assert loss == pytest.approx(state.validation_losses[best], rel=1e-12)


@solvers
def test_limits_and_the_callback_stop_the_fit(solver):
    case = Case((5, 9, 1), 80, settings={"epochs": 9, "batch_size": 80})

    def outcome(callback=None, **changes):
        state = solver(case.problem(), replace(case.recipe, **changes), case.start(), callback)
        return state.stop_reason, state.updates, len(state.losses)

    assert outcome() == ("max_iter", 9, 9)
    assert outcome(max_updates=4) == ("max_updates", 4, 4)
    assert outcome(lambda epoch: epoch.number == 3) == ("callback", 3, 3)


def test_biases_can_be_held_still():
    case = Case((5, 2), 70, settings={"moves_biases": False, "solver": "adam"})
    moved = case.train().theta != case.theta
    assert moved[:10].all() and not moved[10:].any()


def test_the_path_is_bounded_and_holds_true_points(monkeypatch):
    monkeypatch.setattr(path, "MAX_POINTS", 16)
    case = Case((3, 4, 1), 70, settings={"epochs": 21, "record_path": True})
    recorded = case.train().path
    assert recorded.updates.tolist() == [*range(0, 105, 8), 105]
    for updates, theta in zip(recorded.updates[1:], recorded.thetas[1:], strict=True):
        state = go_on(case, case.start(), max_updates=int(updates), record_path=False)
        np.testing.assert_array_equal(theta, state.theta)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("rate", [30.0, 1e6, 1e30])
def test_divergence_is_reported(dtype, activation, rate):
    case = Case((5, 19, 1), 200, activation, dtype=dtype, settings={"rates": (rate, rate)})
    with pytest.raises(DivergenceError, match=r"diverged.*Lower learning_rate_init"):
        case.train()


def test_divergence_in_the_last_update_is_reported():
    case = Case((5, 1), 20, settings={"rates": (1e3,), "epochs": 1, "batch_size": 20})
    with pytest.raises(DivergenceError, match="the loss grew from"):
        case.train()


def test_a_fit_that_starts_at_the_optimum_has_not_diverged():
    case = Case((3, 1), 50, settings={"solver": "adam"})
    case.given_y = case.network.forward(case.X) + 1e-9
    assert case.train().losses[-1] < 0.01


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "log_loss"])
def test_a_row_without_weight_has_no_say_however_wild(loss):
    case = Case((3, 5, 2), 40, "relu", loss, "float32", weighted=True)
    expected = case.train()
    case.X[case.weights == 0] *= 1e25
    state = case.train()
    np.testing.assert_array_equal(state.theta, expected.theta)
    assert state.losses == expected.losses


@pytest.mark.parametrize("source_kind", ["dense", "sparse"])
@pytest.mark.parametrize("loss", ["squared_error", "log_loss"])
def test_lbfgs_follows_scipy_on_the_reference_gradient(source_kind, loss):
    recipe = {"epochs": 10, "alpha": 0.05}
    case = Case((4, 6, 3), 90, "tanh", loss, "float64", source_kind, True, 0, recipe)
    is_weight = np.repeat([1, 0, 1, 0], [24, 6, 18, 3])

    def evaluate(theta):
        objective = case.reference_loss()
        arguments = (case.model, theta, case.X, case.y, objective, case.weights)
        return reference.network.loss_and_gradient(*arguments)

    def penalised(theta):
        value, gradient = evaluate(theta)
        return value + 0.025 * is_weight @ theta**2, gradient + 0.05 * is_weight * theta

    options = {"jac": True, "method": "L-BFGS-B", "options": {"maxiter": 10}}
    expected = scipy.optimize.minimize(penalised, case.theta, **options).x
    state = lbfgs.train(case.problem(), case.recipe, case.start(), None)
    np.testing.assert_allclose(state.theta, expected, atol=1e-9)
    assert_close(state.losses[-1], evaluate(state.theta)[0], "float64")


def test_lbfgs_steps_back_from_an_overflow():
    case = Case((3, 1), 100, loss="poisson", dtype="float32", settings={"epochs": 200})
    case.network.theta, tame = np.zeros(4), copy.deepcopy(case)
    tame.network.theta = np.zeros(4)
    case.X *= 1000
    wild, calm = (lbfgs.train(c.problem(), c.recipe, c.start(), None) for c in (case, tame))
    assert wild.losses[-1] == pytest.approx(calm.losses[-1], rel=0.2)


def test_lbfgs_reports_a_start_that_overflows():
    case = Case((3, 1), 100, loss="poisson")
    case.X *= 1e6
    with pytest.raises(DivergenceError, match="at the start"):
        lbfgs.train(case.problem(), case.recipe, case.start(), None)
