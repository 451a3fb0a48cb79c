"""What an installed fastml must do without its extras. Uses each compiled module."""

import platform
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import numpy as np

import fastml

assert Path(fastml.__file__).is_relative_to(sys.prefix), fastml.__file__
assert metadata.version("fastml") == fastml.__version__
for name in fastml.__all__:
    getattr(fastml, name)

X = np.random.default_rng(0).normal(size=(1000, 3))
y, side = X[:, 0] * X[:, 1], X[:, 0] > X[:, 2]
pairs = np.indices((40, 25)).reshape(2, -1).T
jobs = [
    (fastml.MLPRegressor(random_state=0), X, y),
    (fastml.Pocket(random_state=0), X, side),
    (fastml.StructuredPerceptron(random_state=0), X, side),
    (fastml.MatrixFactorization(random_state=0), pairs, pairs.sum(axis=1)),
]
with tempfile.TemporaryDirectory() as folder:
    for model, *data in jobs:
        fastml.save(model.fit(*data), f"{folder}/model.fastml")
        assert fastml.load(f"{folder}/model.fastml").score(*data) > 0.9, model

network = jobs[0][0]
assert network.njit_predictor().predict(X[0]) == network.predict(X[:1])[0]
assert fastml.error_surface([0, 1], [1, 3], w=[1, 2], b=[0, 1]).lowest.coordinates == (2, 1)

versions = [f"{name} {metadata.version(name)}" for name in ("numba", "numpy", "scikit-learn")]
print(f"fastml works on Python {platform.python_version()}", *versions, sep=", ")
