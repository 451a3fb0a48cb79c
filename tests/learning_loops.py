"""The loops that tests and benchmarks put agents and active learners through."""

import gymnasium
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from fastml import PolicyGradient, select_queries


def digits(seed):
    """X, X_test, y, y_test."""
    X, y = load_digits(return_X_y=True)
    return train_test_split(X, y, test_size=0.3, stratify=y, random_state=seed)


def digit_bandit(seed, rewards=50_000, batch=100, **settings):
    """Held-out accuracy after guesses that were only told right or wrong."""
    X, X_test, y, y_test = digits(seed)
    agent = PolicyGradient(10, random_state=seed, **settings)
    for rows in np.random.default_rng(seed).integers(len(X), size=(rewards // batch, batch)):
        actions = agent.act(X[rows])
        agent.learn(X[rows], actions, actions == y[rows])
    return np.mean(agent.predict(X_test) == y_test)


def episode(environment, choose):
    """Its states, actions and rewards."""
    (state, _), steps, is_over = environment.reset(), [], False
    while not is_over:
        action = choose(state)
        following, reward, has_fallen, is_cut_off, _ = environment.step(action)
        steps.append((state, action, reward))
        state, is_over = following, has_fallen or is_cut_off
    return map(np.array, zip(*steps, strict=True))


def cartpole(seed, episodes=1000, **settings):
    """The returns of all episodes, until the last 100 average 475."""
    environment, returns = gymnasium.make("CartPole-v1"), []
    environment.reset(seed=seed)
    agent = PolicyGradient(2, random_state=seed, **settings)
    while len(returns) < episodes and sum(returns[-100:]) < 475 * 100:
        states, actions, rewards = episode(environment, agent.act)
        agent.learn(states, actions, rewards, lengths=[len(rewards)])
        returns.append(rewards.sum())
    return returns


def ask_in_batches(model, X, y, labels, seed):
    """Fit `model` on rows that `select_queries` chose, ten at a time."""
    rows = []
    while len(rows) < labels:
        rows += select_queries(model, X, 10, exclude=rows, random_state=seed).tolist()
        model.fit(X[rows], y[rows])
    return model
