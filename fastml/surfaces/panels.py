"""Cross-entropy along a finely divided b, from a polynomial through a few of its values.

In b the loss is analytic up to π from the real line, and changes by at most a factor of e a unit.
So on a panel of width 4, each further Chebyshev node divides the relative error by 3.4.
"""

from collections.abc import Iterator

import numpy as np
from numpy.polynomial import chebyshev

from fastml.checks import Array

NODES = 28
_WIDTH, _LEAST_CELLS, _MOST_CELLS = 4.0, 40, 4096
_LEAST_STEPS = 1e5  # of float64 across a panel, so that rounding barely moves the nodes


def split(b: Array) -> Iterator[tuple[slice, bool]]:
    """Cut an ascending axis into stretches, and say of each whether it is a panel."""
    places = np.arange(len(b))
    ends = np.minimum(np.searchsorted(b, b + _WIDTH, side="right"), places + _MOST_CELLS)
    is_wide = b[ends - 1] - b > _LEAST_STEPS * np.spacing(np.abs(b) + _WIDTH)
    starts, done = np.flatnonzero(is_wide & (ends - places >= _LEAST_CELLS)), 0
    while (k := np.searchsorted(starts, done)) < len(starts):
        if starts[k] > done:
            yield slice(done, starts[k]), False
        done = ends[starts[k]]
        yield slice(starts[k], done), True
    if done < len(b):
        yield slice(done, len(b)), False


def interpolation(panel: Array) -> tuple[Array, Array]:
    """The nodes, and the (nodes, cells) matrix that takes their values to the panel's."""
    half = (panel[-1] - panel[0]) / 2
    nodes = panel[0] + half * (chebyshev.chebpts2(NODES) + 1)
    at_nodes, at_cells = (
        chebyshev.chebvander((b - panel[0]) / half - 1, NODES - 1) for b in (nodes, panel)
    )
    return nodes, np.linalg.solve(at_nodes.T, at_cells.T)
