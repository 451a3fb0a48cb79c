"""Error surfaces and landscapes in JAX and PyTorch, each in the fastest form that was found."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import torch

ROW_LOSSES = {
    "squared_error": lambda s, y: (s - y) ** 2,
    "absolute_error": lambda s, y: jnp.abs(s - y),
    "log_loss": lambda s, y: jnp.maximum(s, 0) + jnp.log1p(jnp.exp(-jnp.abs(s))) - y * s,
    "huber": lambda s, y: (r := jnp.clip(s - y, -1, 1)) * (s - y - r / 2),
    "poisson": lambda s, y: jnp.exp(s) - y + y * (jnp.log(jnp.where(y > 0, y, 1)) - s),
}


def jax_surfaces(x, y, w, b, loss, weights=None):
    """By name: one fused reduction, and a loop over w."""
    row_loss, arrays = ROW_LOSSES[loss], [jnp.asarray(v, jnp.float32) for v in (x, y, w, b)]
    mean = functools.partial(jnp.average, axis=-1, weights=weights)

    @jax.jit
    def fused(x, y, w, b):
        return mean(row_loss(w[:, None, None] * x + b[:, None], y))

    @jax.jit
    def looped(x, y, w, b):
        return jax.lax.map(lambda w: mean(row_loss(w * x + b[:, None], y)), w)

    forms = {"JAX, by line": looped}
    # Otherwise XLA stores every row's loss in every cell, which takes gigabytes and seconds.
    if loss == "squared_error" or len(x) * len(w) * len(b) < 1e7:
        forms["JAX, fused"] = fused
    return {name: lambda f=form: np.asarray(f(*arrays)) for name, form in forms.items()}


def _layers(network, directions, convert):
    """For each layer, the weights and the biases of θ, u and v, stacked."""
    vectors = np.vstack([network.theta, directions]).astype(np.float32)
    weights, biases = zip(*map(network.architecture.split, vectors), strict=True)
    return [
        (convert(np.stack(W)), convert(np.stack(b)))
        for W, b in zip(zip(*weights, strict=True), zip(*biases, strict=True), strict=True)
    ]


def _mix(three, a, b):
    return three[0] + a * three[1] + b * three[2]


def jax_landscape(network, directions, X, y, axis):
    """With the first layer's products taken once."""
    activate = getattr(jax.nn, network.architecture.activations[0])

    def cell(layers, y, products, at):
        z = _mix(products, *at)
        for W, b in layers[1:]:
            z = activate(z) @ _mix(W, *at) + _mix(b, *at)
        if network.loss == "squared_error":
            return jnp.mean((z[:, 0] - y) ** 2)
        return jnp.mean(jax.nn.logsumexp(z, 1) - jnp.take_along_axis(z, y[:, None], 1)[:, 0])

    @jax.jit
    def grid(layers, X, y, axis):
        products = X @ layers[0][0] + layers[0][1][:, None]
        places = jnp.stack(jnp.meshgrid(axis, axis, indexing="ij"), -1).reshape(-1, 2)
        return jax.lax.map(functools.partial(cell, layers, y, products), places)

    arrays = (_layers(network, directions, jnp.asarray), *map(jnp.asarray, (X, y, axis)))
    return lambda: np.asarray(grid(*arrays)).reshape(len(axis), -1)


def torch_landscape(network, directions, X, y, axis):
    """With the first layer's products taken once."""
    activate = getattr(torch.nn.functional, network.architecture.activations[0])
    (first, *later), X, y = _layers(network, directions, torch.tensor), *map(torch.tensor, (X, y))

    def cell(line, along, a, b):
        z = torch.add(line, along, alpha=b)
        for W, bias in later:
            z = torch.addmm(_mix(bias, a, b), activate(z, inplace=True), _mix(W, a, b))
        if network.loss == "squared_error":
            return torch.nn.functional.mse_loss(z[:, 0], y).item()
        return torch.nn.functional.cross_entropy(z, y).item()

    @torch.inference_mode()
    def grid():
        products, values = X @ first[0] + first[1][:, None], []
        for a in axis.tolist():
            line = torch.add(products[0], products[1], alpha=a)
            values.append([cell(line, products[2], a, b) for b in axis.tolist()])
        return np.array(values)

    return grid
