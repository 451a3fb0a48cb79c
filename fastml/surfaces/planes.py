"""Choose directions in the space of the parameters."""

import numpy as np

from fastml.architecture import Architecture
from fastml.checks import Array


def random_directions(architecture: Architecture, theta: Array, count: int, seed: int) -> Array:
    """Gaussian, with each neuron's part as long as its own weights and bias (Li et al., 2018).

    So a neuron whose weights are merely large does not make the landscape look flat.
    """
    directions = np.random.default_rng(seed).standard_normal((count, len(theta)))
    start = 0
    for inputs, units in architecture.shapes if theta.any() else ():
        layer = slice(start, start + (inputs + 1) * units)  # the biases are its last row
        lengths = np.linalg.norm(theta[layer].reshape(-1, units), axis=0)
        for direction in directions:
            neurons = direction[layer].reshape(-1, units)
            neurons *= lengths / np.linalg.norm(neurons, axis=0)
        start = layer.stop
    return directions


def principal_directions(thetas: Array, count: int) -> tuple[Array, Array]:
    """The unit directions in which a (points, parameters) path varies most, and their shares.

    Each points from the path's start towards its end.
    """
    from scipy.linalg import eigh

    centred = thetas - thetas.mean(axis=0, dtype=np.float64)
    if not np.ptp(thetas, axis=0).any():
        raise ValueError("The recorded path never moves, so it has no principal directions.")
    centred /= np.abs(centred).max()
    is_wide = len(centred) < centred.shape[1]
    gram = centred @ centred.T if is_wide else centred.T @ centred
    variances, vectors = eigh(gram, subset_by_index=(len(gram) - count, len(gram) - 1))
    vectors = centred.T @ vectors if is_wide else vectors
    directions = np.linalg.qr(vectors[:, ::-1])[0].T  # also completes a straight path's plane
    signs = np.where(directions @ (centred[-1] - centred[0]) < 0, -1, 1)
    return directions * signs[:, None], np.maximum(variances[::-1], 0) / np.trace(gram)
