"""The compiled interior-point step against its twin."""

import numpy as np
import pytest

from fastml import reference
from fastml.linear.interior import Iterate


@pytest.mark.parametrize("penalty", [0, 0.3])
@pytest.mark.parametrize(("rows", "size"), [(37, 1), (64, 8), (203, 19), (700, 64)])
def test_steps_match_the_reference(rows, size, penalty):
    rng = np.random.default_rng(rows)
    X, y = rng.normal(size=(rows, size)), rng.standard_t(3, rows)
    penalties = np.diag(penalty * rng.random(size))
    iterate = Iterate(X, y, rng.uniform(0.1, 1, (2, rows)) / rows, penalties)
    padded = np.pad(X, [(0, iterate.parts.shape[1] - rows), (0, 0)])
    twin = iterate.weights.copy(), iterate.parts.copy(), iterate.slacks.copy()
    for _ in range(4):
        assert iterate.advance()
        twin = reference.interior.step(padded, penalties, iterate.bounds, *twin)
        found = iterate.weights, iterate.parts, iterate.slacks
        for actual, expected in zip(found, twin, strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-7)
    np.testing.assert_allclose((iterate.parts[0] - iterate.parts[1])[:rows], y - X @ twin[0])
