"""Reinforcement learning: balance a pole on a cart for up to 500 steps. Needs Gymnasium."""

import gymnasium
import numpy as np

import fastml

environment = gymnasium.make("CartPole-v1")
environment.reset(seed=0)
agent, returns = fastml.PolicyGradient(n_actions=2, random_state=0), []
for episode in range(1, 201):
    (state, _), steps, is_over = environment.reset(), [], False
    while not is_over:
        action = agent.act(state)
        following, reward, has_fallen, is_cut_off, _ = environment.step(action)
        steps.append((state, action, reward))
        state, is_over = following, has_fallen or is_cut_off
    states, actions, rewards = zip(*steps, strict=True)
    agent.learn(states, actions, rewards, lengths=[len(steps)])
    returns.append(sum(rewards))
    if episode % 25 == 0:
        print(f"Episodes {episode - 24:3} to {episode:3}: {np.mean(returns[-25:]):3.0f} steps each")
