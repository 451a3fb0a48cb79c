"""The reference is right by calculus, and by libraries that share nothing with it."""

import numpy as np
import pytest
import scipy.special
import scipy.stats
from engine_cases import ACTIVATIONS, LOSSES, Case
from sklearn import metrics
from sklearn.base import clone
from sklearn.neural_network import MLPRegressor

from fastml import reference
from fastml.reference import losses, network, optimisers, randomness, schedules


def finite_differences(function, x, step=1e-6):
    nudges = step * np.eye(x.size).reshape(-1, *x.shape)
    slopes = [(function(x + nudge) - function(x - nudge)) / (2 * step) for nudge in nudges]
    return np.reshape(slopes, x.shape)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_gradient_by_theta(activation, loss):
    case = Case((2, 3, 2, 2), 9, activation, loss, weighted=True)
    X = case.X * (5 if activation == "hard_sigmoid" else 1)  # to reach its flat parts

    def evaluate(theta):
        objective = case.reference_loss()
        return network.loss_and_gradient(case.model, theta, X, case.y, objective, case.weights)

    expected = finite_differences(lambda theta: evaluate(theta)[0], case.theta)
    np.testing.assert_allclose(evaluate(case.theta)[1], expected, atol=1e-8)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_gradient_by_the_inputs_through_dropout(activation):
    case = Case((3, 6, 5, 2), 4, activation)
    masks = randomness.dropout_masks(0, 1, 4, [6, 5], 0.3)

    def trace(X):
        return network.forward(case.model, case.theta, X, masks)

    expected = finite_differences(lambda X: np.sum(trace(X).a[-1] * case.y), case.X)
    _, actual = network.backward(case.model, case.theta, trace(case.X), case.y)
    np.testing.assert_allclose(actual, expected, atol=1e-8)


@pytest.mark.parametrize(("targets", "smoothed"), [([1], [0.85]), ([1, 0, 0], [0.8, 0.1, 0.1])])
def test_label_smoothing_changes_the_slope_but_not_the_loss(targets, smoothed):
    s, y = np.array([[0.3, -1, 2][: len(targets)]]), np.array([targets])
    values, slopes = losses.log_loss(s, y, smoothing=0.3)
    expected = finite_differences(lambda s: losses.log_loss(s, np.array([smoothed]))[0].sum(), s)
    np.testing.assert_allclose(slopes, expected, atol=1e-8)
    assert values == losses.log_loss(s, y)[0]


def test_losses_match_scikit_learn_and_scipy():
    rng = np.random.default_rng(0)
    s, y, labels = rng.normal(size=(40, 3)), rng.poisson(1, (40, 3)), np.arange(40) % 3
    pairs = [
        (losses.squared_error(s, y), metrics.mean_squared_error(y, s)),
        (losses.absolute_error(s, y), metrics.mean_absolute_error(y, s)),
        (losses.huber(s, y, 0.7), scipy.special.huber(0.7, s - y).mean()),
        (losses.quantile(s, y, 0.2), metrics.mean_pinball_loss(y, s, alpha=0.2)),
        (losses.poisson(s, y), metrics.mean_poisson_deviance(y.ravel(), np.exp(s).ravel()) / 2),
        (
            losses.log_loss(s, np.eye(3)[labels]),
            metrics.log_loss(labels, scipy.special.softmax(s, 1)),
        ),
        (
            losses.multilabel_log_loss(s, y > 0),
            3 * metrics.log_loss(y.ravel() > 0, scipy.special.expit(s).ravel()),
        ),
    ]
    for (values, _), expected in pairs:
        assert values.mean() == pytest.approx(expected, rel=1e-12)


def half_squared_error(s, y):
    return [part / 2 for part in losses.squared_error(s, y)]


@pytest.mark.parametrize(
    ("options", "optimiser"),
    [
        ({"solver": "sgd", "momentum": 0}, optimisers.descent),
        ({"solver": "sgd", "nesterovs_momentum": False}, optimisers.Momentum()),
        ({"solver": "sgd"}, optimisers.Momentum(nesterov=True)),
        ({"solver": "adam", "epsilon": 1e-30}, optimisers.Adam(epsilon=1e-30)),
    ],
)
def test_a_training_run_matches_scikit_learn(options, optimiser):
    case = Case((3, 5, 1), 30)
    options |= {"activation": "tanh", "alpha": 0, "batch_size": 10, "shuffle": False}
    peer = MLPRegressor(hidden_layer_sizes=[5], random_state=0, **options)
    unmoved = clone(peer).set_params(learning_rate_init=1e-300)
    start = peer_theta(unmoved.partial_fit(case.X, case.y.ravel()))
    for _ in range(3):
        peer.partial_fit(case.X, case.y.ravel())
    settings = reference.training.Settings(half_squared_error, 1e-3, 10, 3, optimiser, shuffle=None)
    theta, curve = reference.training.train(case.model, start, case.X, case.y, settings)
    np.testing.assert_allclose(theta, peer_theta(peer), rtol=1e-10)
    np.testing.assert_allclose(curve, peer.loss_curve_, rtol=1e-10)


def peer_theta(peer):
    layers = zip(peer.coefs_, peer.intercepts_, strict=True)
    return np.concatenate([part.ravel() for layer in layers for part in layer])


@pytest.mark.parametrize("schedule", [schedules.linear, schedules.cosine])
def test_a_schedule_warms_up_for_a_tenth_and_then_falls(schedule):
    rates = np.array([schedule(done, 1000) for done in range(1000)])
    assert np.all(np.diff(rates[:100]) > 0) and np.all(np.diff(rates[100:]) < 0)
    assert rates[[0, 100, 550, 999]] == pytest.approx([0, 1, 0.5, 0], abs=0.01)
    assert rates.min() > 0


def test_draw_is_splitmix64():
    first_outputs_from_seed_zero = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    assert randomness.draw(0, np.arange(3)).tolist() == [
        x >> 1 for x in first_outputs_from_seed_zero
    ]


def test_shuffles_are_permutations():
    for count in [*range(1, 70), 1023, 1024, 1025, 5000]:
        for order in (
            randomness.permutation(count, count),
            randomness.windowed_permutation(count, count, 7, 210),
        ):
            np.testing.assert_array_equal(np.sort(order), np.arange(count))


@pytest.mark.parametrize("count", [2, 3, 5, 10, 17])
def test_every_row_is_as_likely_at_every_position(count):
    orders = np.array(
        [randomness.permutation(count, randomness.epoch_key(0, e)) for e in range(1000)]
    )
    visits = (orders[:, :, None] == np.arange(count)).sum(axis=0)  # (position, row)
    assert scipy.stats.chi2_contingency(visits).statistic < scipy.stats.chi2.isf(1e-4, count**2)


def test_neighbours_in_a_table_are_strangers_in_a_batch():
    gaps = np.abs(np.diff(randomness.permutation(20_000, 1))) / 20_000
    assert scipy.stats.kstest(gaps, scipy.stats.triang(0).cdf).pvalue > 1e-4


def test_dropout_masks_are_independent_and_keep_the_mean():
    masks = [
        m for update in (1, 2) for m in randomness.dropout_masks(0, update, 200, [100, 100], 0.3)
    ]
    assert np.mean(np.equal(masks, 0)) == pytest.approx(0.3, abs=0.005)
    assert np.mean(masks) == pytest.approx(1, abs=0.01)
    samples = [m.ravel() for m in (*masks, np.roll(masks[0], 1, 0), np.roll(masks[0], 1, 1))]
    assert np.abs(np.corrcoef(samples) - np.eye(6)).max() < 0.03
