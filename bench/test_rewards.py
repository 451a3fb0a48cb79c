"""Reinforcement learning.

`PolicyGradient` with its defaults. On scikit-learn's digits it guesses 50,000 times, 100 at a time,
is told only right or wrong, and is scored on a held-out 30%. On Gymnasium's CartPole-v1 it learns
after each episode, and has solved the task once 100 episodes in a row, exploration included,
average a return of 475; it gets 1,000 episodes. The result is the number of seeds that succeed.
"""

import numpy as np
from learning_loops import cartpole, digit_bandit


def test_digits(table):
    scores = np.array([digit_bandit(seed) for seed in range(10)])
    spread = f"{scores.min():.1%} to {scores.max():.1%}"
    table.value("Digits: 93% or more, of ten seeds", np.sum(scores >= 0.93), spread, at_least=9)


def test_cartpole(table):
    runs = [cartpole(seed) for seed in range(5)]
    episodes = [len(returns) for returns in runs if sum(returns[-100:]) >= 475 * 100]
    needed = f"after {', '.join(map(str, sorted(episodes))) or 'no'} episodes"
    table.value("CartPole-v1: solved, of five seeds", len(episodes), needed, at_least=4)
