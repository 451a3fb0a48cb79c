"""Adam on shuffled batches, in each library. `Fit(case).run()` is what gets timed.

All but scikit-learn start from the same weights. Libraries are imported on first use, since a
process must be pinned to its cores before they count them.
"""

import functools
import warnings

import numpy as np
from network_cases import EPOCHS, RATE, Outcome, data, mean_loss

import fastml


def first_layers(case):
    """(W, b) for each layer."""
    network = fastml.Network(case.sizes, dtype=case.dtype, random_state=0)
    return list(zip(network.weights, network.biases, strict=True))


class Fit:
    def __init__(self, case):
        self.case, (self.X, self.y) = case, data(case)

    def outcome(self):
        return Outcome(self.updates(), mean_loss(self.case, self.scores()))


class Fastml(Fit):
    def __init__(self, case, n_jobs="auto", **settings):
        super().__init__(case)
        kind = fastml.MLPClassifier if case.classifies else fastml.MLPRegressor
        self.model = kind(
            case.sizes[1:-1],
            case.activation,
            learning_rate_init=RATE,
            batch_size=case.batch,
            max_iter=EPOCHS,
            preprocess=None,
            dtype=case.dtype,
            random_state=0,
            n_jobs=n_jobs,
        ).set_params(**settings)

    def run(self):
        self.model.fit(self.X, self.y)

    def updates(self):
        return self.model.n_updates_

    def scores(self):
        return self.model.network_.forward(self.X)


class Reference(Fit):
    def run(self):
        case, reference = self.case, fastml.reference
        hidden = [case.activation] * (len(case.sizes) - 2)
        self.model = reference.network.Model(case.sizes, hidden)
        settings = reference.training.Settings(
            reference.losses.squared_error, RATE, case.batch, EPOCHS, reference.optimisers.Adam()
        )
        theta = fastml.Network(case.sizes, dtype=case.dtype, random_state=0).theta
        self.theta, self.curve = reference.training.train(
            self.model, theta, self.X, self.y, settings
        )

    def updates(self):
        return len(self.curve) * len(range(0, len(self.X), self.case.batch))

    def scores(self):
        return fastml.reference.network.forward(self.model, self.theta, self.X).a[-1]


class ScikitLearn(Fit):
    def run(self):
        from sklearn.neural_network import MLPRegressor

        self.model = MLPRegressor(
            hidden_layer_sizes=self.case.sizes[1:-1],
            alpha=0,
            batch_size=self.case.batch,
            learning_rate_init=RATE,
            max_iter=EPOCHS,
            random_state=0,
        )
        with warnings.catch_warnings(action="ignore"):  # of stopping at max_iter
            self.model.fit(self.X, self.y.squeeze())

    def updates(self):
        return self.model.n_iter_ * len(range(0, len(self.X), self.case.batch))

    def scores(self):
        return self.model.predict(self.X)


def torch_network(layers):
    import torch

    modules = []
    for W, b in layers:
        linear = torch.nn.Linear(*W.shape)
        linear.load_state_dict({"weight": torch.tensor(W.T), "bias": torch.tensor(b)})
        modules += [linear, torch.nn.ReLU(inplace=True)]
    return torch.nn.Sequential(*modules[:-1])


class PyTorch(Fit):
    """Tensors are indexed directly, without a DataLoader, and Adam is the fused one."""

    def run(self):
        import torch

        X, y = torch.from_numpy(self.X), torch.from_numpy(self.y)
        self.network, self.steps = torch_network(first_layers(self.case)), 0
        optimiser = torch.optim.Adam(self.network.parameters(), RATE, fused=True)
        generator = torch.Generator().manual_seed(0)
        for _ in range(EPOCHS):
            for rows in torch.randperm(len(X), generator=generator).split(self.case.batch):
                optimiser.zero_grad()
                scores = self.network(X.index_select(0, rows))
                torch.nn.functional.mse_loss(scores, y.index_select(0, rows)).backward()
                optimiser.step()
                self.steps += 1

    def updates(self):
        return self.steps

    def scores(self):
        import torch

        return self.network(torch.from_numpy(self.X)).detach()


def jax_forward(activation, layers, X):
    import jax

    for W, b in layers[:-1]:
        X = getattr(jax.nn, activation)(X @ W + b)
    return X @ layers[-1][0] + layers[-1][1]


def _jax_loss(case, layers, X, y):
    import jax
    import jax.numpy as jnp

    scores = jax_forward(case.activation, layers, X)
    if not case.classifies:
        return jnp.mean((scores - y) ** 2)
    if case.sizes[-1] == 1:
        return jnp.mean(jax.nn.softplus(scores[:, 0]) - y * scores[:, 0])
    return -jnp.mean(jnp.take_along_axis(jax.nn.log_softmax(scores), y[:, None], axis=1))


def _jax_update(case, state, X, y):
    import jax
    import jax.numpy as jnp

    layers, means, squares, step = state
    loss, gradient = jax.value_and_grad(functools.partial(_jax_loss, case))(layers, X, y)
    means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, gradient)
    squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, gradient)
    age = (step + 1).astype(case.dtype)
    rate = RATE * jnp.sqrt(1 - 0.999**age) / (1 - 0.9**age)
    layers = jax.tree.map(lambda w, m, v: w - rate * m / (v**0.5 + 1e-8), layers, means, squares)
    return (layers, means, squares, step + 1), loss


def _jax_epoch(case, state, X, y, order):
    import jax

    def update(state, rows):
        return _jax_update(case, state, X[rows], y[rows])

    if order is None:
        return _jax_update(case, state, X, y)
    whole = case.rows - case.rows % case.batch
    state, losses = jax.lax.scan(update, state, order[:whole].reshape(-1, case.batch))
    if whole < case.rows:
        state, _ = update(state, order[whole:])
    return state, losses.mean()


class Jax(Fit):
    """An epoch is one jitted `lax.scan`. Compiling, and moving X to the device, are not timed.

    NumPy draws the orders, since `jax.random.permutation` sorts.
    """

    def __init__(self, case):
        import jax

        super().__init__(case)
        jax.clear_caches()
        jax.config.update("jax_enable_x64", case.dtype == "float64")
        self.X, self.y, self.layers = *jax.device_put(data(case)), first_layers(case)
        self.epoch = jax.jit(functools.partial(_jax_epoch, case), donate_argnums=0)
        self.run(epochs=2)

    def run(self, epochs=EPOCHS):
        import jax

        moments = [jax.tree.map(np.zeros_like, self.layers) for _ in range(2)]
        state = jax.tree.map(np.copy, self.layers), *moments, np.int32(0)
        rng, rows = np.random.default_rng(0), self.case.rows
        for _ in range(epochs):
            order = rng.permutation(rows).astype(np.int32) if self.case.batch < rows else None
            state, _ = self.epoch(state, self.X, self.y, order)
        self.state = jax.block_until_ready(state)

    def updates(self):
        return int(self.state[-1])

    def scores(self):
        return jax_forward(self.case.activation, self.state[0], self.X)
