"""Kernels stay inside their arrays. Here a step outside meets a closed page, and crashes."""

import ctypes
import mmap
import sys

import numpy as np
import pytest
import scipy.sparse
from engine_cases import DTYPES
from hypothesis import given, settings
from hypothesis import strategies as st
from test_kernels import OPTIMISERS, RECIPES, cases

from fastml import DivergenceError, Network, moments
from fastml.kernels.memory import address_of, aligned_zeros
from fastml.kernels.target import CACHE_LINE
from fastml.linear.gram import mean_products

pytestmark = pytest.mark.parametrize("dtype", DTYPES)
LIBC, PAGE = ctypes.CDLL(None), mmap.PAGESIZE


def last_bytes(count):
    """Zero bytes that end where a closed page begins."""
    size = count + -count % PAGE
    block = np.frombuffer(mmap.mmap(-1, size + PAGE), np.uint8)
    assert LIBC.mprotect(ctypes.c_void_p(block.ctypes.data + size), ctypes.c_size_t(PAGE), 0) == 0
    return block[size - count : size]


def fenced(array):
    copy = last_bytes(array.nbytes).view(array.dtype).reshape(array.shape)
    copy[:] = array
    return copy


def fenced_zeros(size, dtype):
    length = size * np.dtype(dtype).itemsize
    return last_bytes(length + -length % CACHE_LINE + CACHE_LINE)[:length].view(dtype)


@pytest.mark.parametrize("stored", ["f4", "f8", "u1"])
@pytest.mark.parametrize("columns", [1, 3, 16, 17])
def test_the_callers_arrays_are_not_read_past_their_ends(dtype, stored, columns):
    network = Network([columns, 5, 3], dtype=dtype)
    X, y = np.arange(1, 1 + 7 * columns).reshape(7, -1).astype(stored), np.ones((7, 3), dtype)
    sparse = scipy.sparse.csr_array(X)
    sparse.data, sparse.indices = fenced(sparse.data), fenced(sparse.indices)
    for rows in (fenced(X), sparse):
        np.testing.assert_allclose(network.forward(rows), network.forward(X), atol=1e-4)
        loss, _ = network.loss_and_gradient(rows, fenced(y), fenced(np.ones(7)))
        assert loss == pytest.approx(network.loss_and_gradient(X, y)[0], rel=1e-4)
        means = moments.column_moments(rows, fenced(np.ones(7))).means
        np.testing.assert_allclose(means, X.mean(axis=0))


def everything(case):
    network, source = case.network, case.source
    gram = mean_products(source, case.weights, case.y, None)
    passes = [
        network.forward(case.X[:3]),
        network.forward(case.X),
        network.backward(case.X, case.y),
    ]
    try:
        return [gram, *passes, case.train().theta]
    except DivergenceError as error:
        return [gram, *passes, str(error)]


@settings(max_examples=40)
@given(data=st.data(), recipe=RECIPES)
def test_the_engines_own_buffers_are_large_enough(dtype, data, recipe):
    case = data.draw(cases(dtype, settings=recipe | OPTIMISERS["adam"]))
    expected = everything(case)
    with pytest.MonkeyPatch.context() as patch:
        for name, module in list(sys.modules.items()):
            if name.startswith("fastml.") and vars(module).get("aligned_zeros") is aligned_zeros:
                patch.setattr(module, "aligned_zeros", fenced_zeros)
        case.__post_init__()  # a new network, whose θ is fenced too
        np.testing.assert_equal(everything(case), expected)


def test_addresses_are_those_that_numpy_reports(tmp_path, dtype):
    base = np.arange(24, dtype=dtype).reshape(4, 6)
    mapped = np.memmap(tmp_path / "cells", dtype, "w+", shape=(5, 3))
    for array in (base, base[::-1, 1::2], base.T, np.broadcast_to(base[2], (3, 6)), mapped[2:]):
        assert address_of(array) == array.ctypes.data
