"""The most multiply-adds that one core can do: independent chains, all in registers."""

import time

import numba
import numpy as np

from fastml.kernels.target import lane_count
from fastml.kernels.vectors import fma, splat, total

CHAINS, STEPS = 12, 5_000_000


@numba.njit
def _spin(numbers):
    factor, term = splat(numbers, numbers[0]), splat(numbers, numbers[1])
    a, b, c, d = factor + 1.0, factor + 2.0, factor + 3.0, factor + 4.0
    e, f, g, h = a + term, b + term, c + term, d + term
    i, j, k, m = e + term, f + term, g + term, h + term
    for _ in range(STEPS):
        a, b, c = fma(a, factor, term), fma(b, factor, term), fma(c, factor, term)
        d, e, f = fma(d, factor, term), fma(e, factor, term), fma(f, factor, term)
        g, h, i = fma(g, factor, term), fma(h, factor, term), fma(i, factor, term)
        j, k, m = fma(j, factor, term), fma(k, factor, term), fma(m, factor, term)
    return total(a + b + c + d + e + f + g + h + i + j + k + m)


class Peak:
    """A peer for `race`: the seconds that `count` float32 multiply-adds take at best."""

    def __init__(self, count):
        self._share = count / (CHAINS * STEPS * lane_count(np.dtype(np.float32)))

    def seconds(self):
        numbers, times = np.array([0.5, 0.3], np.float32), []
        for _ in range(10):
            start = time.perf_counter()
            _spin(numbers)
            times.append(time.perf_counter() - start)
        return min(times) * self._share
