"""Autoencoder.

Fitted with its defaults on MNIST's 60,000 training images. The error is the mean squared one over
the 10,000 test images, with pixels from 0 to 255; the result is its ratio to that of a PCA with as
many components.
"""

import time

import numpy as np
import pytest
import real_data
from sklearn.decomposition import PCA

from fastml import Autoencoder


@pytest.mark.parametrize("components", [2, 32])
def test_against_pca(components, table):
    X, _, X_test, _ = real_data.mnist()
    Autoencoder(max_iter=1).fit(X[:500])  # loads the kernels
    start = time.perf_counter()
    model = Autoencoder(components, random_state=0).fit(X)
    seconds = time.perf_counter() - start
    ours, theirs = (
        np.mean((each.inverse_transform(each.transform(X_test)) - X_test) ** 2)
        for each in (model, PCA(components).fit(X))
    )
    summary = f"{ours:,.0f}, fitted in {seconds:.1f} s"
    table.value(f"{components} components", ours / theirs, summary, f"PCA {theirs:,.0f}", at_most=1)
