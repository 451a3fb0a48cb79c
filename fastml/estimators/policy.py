"""Reinforcement learning: a network that acts, and learns from the rewards that follow."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from fastml import checks, reinforce, threads, training
from fastml.architecture import Architecture, check_activations, check_sizes
from fastml.checks import Array
from fastml.estimators import targets
from fastml.estimators.base import TableEstimator
from fastml.estimators.embedding import Embeddable, Flow
from fastml.estimators.model import Model
from fastml.estimators.targets import MAX_CLASSES, Labels, Scaling
from fastml.inference import Inference, Link
from fastml.kernels.prediction import SCORE, SOFTMAX
from fastml.losses import Loss, Targets
from fastml.network import Network
from fastml.preprocessing import NETWORK, RAW, Preprocessor, Table
from fastml.preprocessing.tables import as_array
from fastml.segments import segment_edges
from fastml.source import Source
from fastml.sweep import Dataset
from fastml.training import Problem, Recipe, State

_CHANCES, _VALUES = Link(SOFTMAX), Link(SCORE, flat=True)
_FLOAT32 = np.dtype(np.float32)
_RATE, _LEAST_INPUTS = 0.025, 64  # over the root of a layer's inputs; more makes episodes erratic
_CHOICE, _ESTIMATE = Loss("log_loss"), Loss("squared_error")


@dataclass(frozen=True, eq=False)
class Agent:
    """Both networks are None until the first rewards."""

    dice: reinforce.Dice
    policy: Model | None = None
    baseline: Model | None = None  # the return to expect from a state


@dataclass(eq=False, repr=False)
class PolicyGradient(TableEstimator[Agent], Embeddable):
    """Chooses among actions 0 to `n_actions - 1`, and makes those that paid off more likely.

    Call `act` and `learn` in turn. This is REINFORCE (Williams, 1992): an action's advantage is
    its return less the one that a second network, the baseline, expects from its state.

    Parameters
    ----------
    n_actions : int
    hidden_layer_sizes : sequence of int
    activation : str or sequence of str
        As for `MLPClassifier`.
    learning_rate_init : float or "auto"
        Adam's constant rate. "auto" gives each layer one that suits its width.
    gamma : float
        What a reward is worth for each step that it comes later.
    entropy_bonus : float
        The reward for staying undecided, which keeps the agent exploring. An episode earns it once,
        by the mean entropy of its steps.
    batch_size : int
        `learn` makes one pass over its steps, with an update for each batch.
    preprocess : "auto" or None
        "auto" standardises states and returns by all that were seen so far.
    random_state : int, NumPy generator or None
    n_jobs : int, "auto" or None
        The most threads to use. Results do not depend on it.

    Examples
    --------
    >>> agent, states = PolicyGradient(2, random_state=0), np.array([[-1], [1]] * 16)
    >>> for _ in range(30):
    ...     actions = agent.act(states)
    ...     agent = agent.learn(states, actions, rewards=actions == (states[:, 0] > 0))
    >>> agent.predict([[-1], [1]]).tolist()
    [0, 1]
    """

    n_actions: int = 2
    hidden_layer_sizes: Sequence[int] | int = (64,)
    activation: str | Sequence[str] = "silu"
    _: KW_ONLY
    learning_rate_init: float | str = "auto"
    gamma: float = 0.99
    entropy_bonus: float = 0.1
    batch_size: int = 64
    preprocess: str | None = "auto"
    random_state: Any = None
    n_jobs: int | str | None = "auto"

    def act(self, X: Any) -> Any:
        """Draw an action for each row of states, or a single one for a 1-D state."""
        state = _single_state(X)
        agent = self._agent()
        if agent.policy:
            chances = agent.policy.predict(X if state is None else state, _CHANCES, self.n_jobs)
        else:
            shape = Table(X if state is None else state).shape[0], self._action_count(agent)
            chances, self._fitted = np.full(shape, 1 / shape[1]), agent
        actions = agent.dice.choose(chances)
        return actions if state is None else int(actions[0])

    def learn(self, X: Any, actions: Any, rewards: Any, lengths: Any = None) -> Self:
        """Learn from steps that `act` chose since the last call: a state, action and reward each.

        `lengths` lists the steps of each episode. With None, every step is an episode.
        """
        state, agent = _single_state(X), self._agent()
        if state is not None:
            X, actions, rewards = state, np.atleast_1d(actions), np.atleast_1d(rewards)
        table, count = Table(X), self._action_count(agent)
        bonus = checks.number("entropy_bonus", self.entropy_bonus)
        chosen = _read_actions(actions, table.shape[0], count)
        edges = (
            np.arange(len(chosen) + 1) if lengths is None else segment_edges(lengths, len(chosen))
        )
        returns = self._returns(rewards, edges)
        preprocessor, source = self._prepare(agent, table)

        scaling = self._scaling(agent, returns)
        scaled = scaling.encode("rewards", returns, _FLOAT32)
        baseline = self._carried(agent.baseline, preprocessor, scaling, agent.dice.seed + 1)
        policy = self._carried(agent.policy, preprocessor, _logits(count), agent.dice.seed)
        advantages = scaled[:, 0] - self._outputs(baseline, source, _VALUES)
        chances = self._outputs(policy, source, _CHANCES)
        wanted = reinforce.softmax_targets(
            chances, chosen, advantages, bonus * reinforce.shares(edges)
        )
        self._fitted = Agent(
            agent.dice,
            self._trained(policy, source, wanted),
            self._trained(baseline, source, scaled),
        )
        return self

    def predict_proba(self, X: Any) -> Array:
        """(rows, actions) probabilities, or (actions,) for a 1-D state."""
        state = _single_state(X)
        chances = self._policy.predict(X if state is None else state, _CHANCES, self.n_jobs)
        return chances if state is None else chances[0]

    def predict(self, X: Any) -> Any:
        """The likeliest actions: `act` without exploring."""
        return self.predict_proba(X).argmax(axis=-1)

    @property
    def _policy(self) -> Model:
        if not (hasattr(self, "_fitted") and self._fitted.policy):
            raise NotFittedError(
                "This PolicyGradient has had no rewards yet: call act, then learn."
            )
        return self._fitted.policy

    @property
    def preprocessor_(self) -> Preprocessor:
        return self._policy.preprocessor

    @property
    def network_(self) -> Network:
        """The policy: from the prepared states to a logit for each action."""
        return self._policy.network

    @property
    def n_updates_(self) -> int:
        return self._policy.state.updates

    def _flow(self) -> Flow:
        return Flow(self.preprocessor_, self.network_, Labels(np.arange(self.network_.sizes[-1])))

    def _agent(self) -> Agent:
        return getattr(self, "_fitted", None) or Agent(
            reinforce.Dice(checks.seed(self.random_state))
        )

    def _action_count(self, agent: Agent) -> int:
        count = checks.integer("n_actions", self.n_actions, 2, MAX_CLASSES)
        if agent.policy:
            network = agent.policy.network
            before = network.sizes[-1], network.sizes[1:-1], network.activation
            was_prepared = agent.policy.preprocessor.style != RAW
            if (*before, was_prepared) != (count, *self._layers(), self._prepares):
                raise ValueError(
                    "n_actions, hidden_layer_sizes, activation and preprocess cannot change once "
                    "learning has begun. Start anew with sklearn.clone."
                )
        return count

    def _layers(self) -> tuple[tuple[int, ...], tuple[str, ...]]:
        widths = check_sizes("hidden_layer_sizes", self.hidden_layer_sizes)
        return widths, check_activations(self.activation, len(widths))

    def _returns(self, rewards: Any, edges: Array) -> Array:
        gamma = checks.number("gamma", self.gamma, "[0, 1]")
        return reinforce.discounted_returns(
            targets.read_flat("rewards", rewards, int(edges[-1])), edges, gamma
        )

    def _prepare(self, agent: Agent, table: Table) -> tuple[Preprocessor, Source]:
        threads.check_n_jobs(self.n_jobs)
        if agent.policy:
            return agent.policy.preprocessor.resume(table)
        style = NETWORK if self._prepares else RAW
        return Preprocessor.fit(table, style, _FLOAT32, is_stream=True, owner="PolicyGradient")

    def _scaling(self, agent: Agent, returns: Array) -> Scaling:
        scaling: Any = agent.baseline.coding if agent.baseline else Scaling.identity(returns)
        if not self._prepares:
            return scaling
        return scaling.learnt(returns, None, centred=True, robust=False, is_stream=True)

    def _carried(
        self, earlier: Model | None, preprocessor: Preprocessor, coding: Scaling, seed: int
    ) -> Model:
        """The network so far on the latest columns. A new one gives zeros: all actions alike."""
        widths, activations = self._layers()
        sizes = (preprocessor.feature_count, *widths, coding.outputs)
        architecture = Architecture(sizes, activations, _FLOAT32)
        architecture.check_memory("hidden_layer_sizes", copies=24)
        if earlier:
            state = earlier.resumed(preprocessor)
        else:
            state = State(architecture.initial_theta(seed), seed % 2**63)
            weights, biases = architecture.split(state.theta)
            weights[-1][:] = biases[-1][:] = 0
        loss = _ESTIMATE if coding.outputs == 1 else _CHOICE
        return Model(
            preprocessor, Network.from_parts(architecture, loss, state.theta), coding, state
        )

    def _outputs(self, model: Model, source: Source, link: Link) -> Array:
        network = model.network
        return Inference(network.architecture, network.theta).predict(source, link, self.n_jobs)

    def _trained(self, model: Model, source: Source, wanted: Array) -> Model:
        architecture, loss = model.network.architecture, model.network.objective
        data = Dataset(source, Targets(wanted.astype(_FLOAT32), np.ones(wanted.shape[1])))
        recipe = self._recipe(architecture)
        state = training.train(Problem(architecture, loss, data), recipe, model.state, None)
        # The trainer's curve says nothing here, and would grow without end.
        state = replace(state, losses=[], seed=training.epoch_key(state.seed, 0))
        network = Network.from_parts(architecture, loss, state.theta)
        return replace(model, network=network, state=state)

    def _recipe(self, architecture: Architecture) -> Recipe:
        rates = [_RATE / math.sqrt(max(inputs, _LEAST_INPUTS)) for inputs, _ in architecture.shapes]
        if not checks.is_auto(self.learning_rate_init):
            rate = checks.number("learning_rate_init", self.learning_rate_init, "(0, inf)")
            rates = [rate] * len(rates)
        batch = checks.integer("batch_size", self.batch_size)
        # With a smaller epsilon, Adam would follow the rounding of a gradient that is zero.
        return Recipe("adam", tuple(rates), batch, epochs=1, epsilon=1e-5, n_jobs=self.n_jobs)


def _logits(count: int) -> Scaling:
    return Scaling(np.zeros(count), np.ones(count), is_flat=False)


def _single_state(X: Any) -> Array | None:
    """X as a table of one row, if it is one state."""
    if isinstance(X, np.ndarray):
        return X[None] if X.ndim == 1 else None
    if isinstance(X, list | tuple) and X and np.ndim(X[0]) == 0:
        return as_array("X", [X])
    return None


def _read_actions(actions: Any, rows: int, count: int) -> Array:
    values = targets.read_flat("actions", actions, rows)
    if values.min() < 0 or values.max() >= count or np.any(values % 1):
        raise ValueError(f"actions must be whole numbers from 0 to {count - 1}, as act gives them.")
    return values.astype(np.intp)
