import pickle

import learning_loops
import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.special
from sklearn.exceptions import NotFittedError

from fastml import Network, PolicyGradient, reinforce
from fastml.reference import policy as reference

SIGNS = np.array([[-1.0], [1.0]] * 16)


def play(agent, states, reward, rounds):
    for _ in range(rounds):
        actions = agent.act(states)
        agent.learn(states, actions, reward(actions))
    return agent


def matches_sign(actions):
    return actions == (SIGNS[:, 0] > 0)


def test_the_targets_give_the_policy_gradient():
    rng, network = np.random.default_rng(0), Network([3, 4, 5], "tanh", "log_loss", "float64", 0)
    X, actions, advantages = rng.normal(size=(9, 3)), rng.integers(5, size=9), rng.normal(size=9)
    logits, bonuses = network.forward(X), 0.3 * reinforce.shares(np.array([0, 1, 5, 9]))
    np.testing.assert_allclose(bonuses, [0.3] + [0.075] * 8)
    chances = scipy.special.softmax(logits, axis=1)
    slopes = (chances - reinforce.softmax_targets(chances, actions, advantages, bonuses)) / 9
    expected = scipy.optimize.approx_fprime(
        logits.ravel(),
        lambda z: -reference.objective(z.reshape(9, 5), actions, advantages, bonuses),
    )
    np.testing.assert_allclose(slopes.ravel(), expected, atol=1e-6)


@pytest.mark.parametrize("gamma", [0, 0.9, 1])
def test_returns_stay_within_their_episodes(gamma):
    rewards, edges = np.random.default_rng(0).normal(size=9), np.array([0, 4, 5, 9])
    expected = [reference.returns(part, gamma) for part in np.split(rewards, edges[1:-1])]
    returns = reinforce.discounted_returns(rewards, edges, gamma)
    np.testing.assert_allclose(returns, np.concatenate(expected))


def test_actions_are_drawn_by_their_chances():
    actions = reinforce.Dice(0).choose(np.tile([0.2, 0, 0.7, 0.1], (20_000, 1)))
    np.testing.assert_allclose(np.bincount(actions) / 20_000, [0.2, 0, 0.7, 0.1], atol=0.01)


def test_digits_from_right_or_wrong():
    assert learning_loops.digit_bandit(seed=0) >= 0.93


def test_cartpole_is_solved():
    returns = learning_loops.cartpole(seed=0)
    assert np.mean(returns[-100:]) >= 475


@pytest.mark.parametrize(("gamma", "choice"), [(0.99, 1), (0.1, 0)])
def test_gamma_weighs_a_later_reward(gamma, choice):
    agent, states = PolicyGradient(gamma=gamma, random_state=0), np.tile([[0], [1]], (32, 1))
    for _ in range(40):
        actions = agent.act(states)
        rewards = np.column_stack([actions[::2] == 0, 3 * actions[::2]]).ravel()
        agent.learn(states, actions, rewards, lengths=[2] * 32)
    assert agent.predict([0]) == choice


def test_the_units_of_states_and_rewards_do_not_matter():
    plain = play(PolicyGradient(random_state=0), SIGNS, matches_sign, 10)
    states = SIGNS * 1e4 + 1e9
    moved = play(PolicyGradient(random_state=0), states, lambda a: matches_sign(a) * 1e6 - 1e8, 10)
    np.testing.assert_allclose(moved.predict_proba(states), plain.predict_proba(SIGNS), atol=1e-3)


def test_the_entropy_bonus_keeps_it_undecided():
    agents = [PolicyGradient(entropy_bonus=bonus, random_state=0) for bonus in (0, 3)]
    bold, shy = (play(a, SIGNS, matches_sign, 60).predict_proba([1])[1] for a in agents)
    assert 0.5 < shy < 0.8 < 0.95 < bold


def test_rewards_that_never_differ_teach_nothing():
    agent = play(PolicyGradient(3, random_state=0), SIGNS, lambda a: np.full(len(a), 7.0), 30)
    np.testing.assert_allclose(agent.predict_proba(SIGNS), 1 / 3, atol=0.02)


@pytest.mark.parametrize("preprocess", ["auto", None])
def test_a_step_at_a_time(preprocess):
    agent = PolicyGradient(preprocess=preprocess, random_state=0)
    for state in [[-1], [1]] * 60:
        action = agent.act(state)
        assert type(action) is int
        agent.learn(state, action, action == (state[0] > 0))
    assert agent.predict(SIGNS[:2]).tolist() == [0, 1]


@pytest.mark.filterwarnings("ignore:.*not seen in training")
def test_a_frame_whose_categories_grow():
    agent, best = PolicyGradient(3, random_state=0), {"phone": 0, "desk": 2, "tablet": 1}
    # The newcomer's action never paid before, so exploration must find it from a chance of 1%.
    for devices, rounds in ((["phone", "desk"], 40), (list(best), 120)):
        frame = pd.DataFrame({"device": devices * 20})
        play(agent, frame, lambda actions, f=frame: actions == f["device"].map(best), rounds)
    assert agent.predict(frame[:3]).tolist() == [0, 2, 1]


@pytest.mark.parametrize("rounds", [0, 3])
def test_a_pickled_agent_goes_on_exactly(rounds):
    agent = play(PolicyGradient(random_state=0), SIGNS, matches_sign, rounds)
    agent.act(SIGNS)
    twin = pickle.loads(pickle.dumps(agent))
    thetas = [play(each, SIGNS, matches_sign, 3).network_.theta for each in (agent, twin)]
    np.testing.assert_array_equal(*thetas)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"actions": [0, 2]}, "from 0 to 1"),
        ({"actions": [0, 0.5]}, "whole numbers"),
        ({"rewards": [1, np.nan]}, "rewards contains NaN"),
        ({"rewards": [1]}, "inconsistent"),
        ({"lengths": [3]}, "add up to 3"),
        ({"X": [[1, 2], [3, 4]]}, "2 features"),
        ({"X": [[1], [np.inf]]}, "infinity"),
    ],
)
def test_bad_steps_are_named_and_change_nothing(change, message):
    agent = play(PolicyGradient(random_state=0), SIGNS, matches_sign, 1)
    before = agent.predict_proba(SIGNS)
    with pytest.raises(ValueError, match=message):
        agent.learn(**{"X": [[1], [2]], "actions": [0, 1], "rewards": [1, 0]} | change)
    np.testing.assert_array_equal(agent.predict_proba(SIGNS), before)


def test_refusals():
    agent = PolicyGradient()
    agent.act(SIGNS)
    with pytest.raises(NotFittedError, match="no rewards"):
        agent.predict(SIGNS)
    with pytest.raises(ValueError, match="cannot change"):
        play(agent, SIGNS, matches_sign, 1).set_params(n_actions=3).learn([1], 0, 1)
    with pytest.raises(ValueError, match="n_actions"):
        PolicyGradient(1).act(SIGNS)
