"""A bad file gets a clear error. One with a true checksum but wrong contents does no harm."""

import contextlib
import copy
import functools
import json
import pickle
import warnings
from typing import NamedTuple

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from model_zoo import CASES
from numpy.testing import assert_array_equal

import fastml
from fastml.saving import container
from fastml.saving.encoding import encode


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "model.fastml"


@functools.cache
def fitted(name):
    return CASES[name].fit()


def refused(path, message):
    with pytest.raises(fastml.ModelFileError, match=message) as caught:
        fastml.load(path)
    assert path.name in str(caught.value)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"size,city\n1,Taipei\n",
        pickle.dumps(np.eye(3)),
        safetensors.numpy.save({"weight": np.eye(3)}),
        safetensors.numpy.save({"weight": np.eye(3)}, {"format": "pt"}),
    ],
    ids=["empty", "csv", "pickle", "safetensors", "torch"],
)
def test_a_foreign_file(content, path):
    path.write_bytes(content)
    refused(path, "not a file of fastml.save")


def test_a_newer_file(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT", container.FORMAT + 1)
        fastml.save(fitted("linear"), path)
    refused(path, "newer fastml.*Upgrade")
    description, tensors = encode(fitted("linear"))
    description["fields"]["later_option"] = 1
    container.write(path, description, tensors)
    refused(path, "later_option.*newer fastml")


@pytest.mark.parametrize("name", ["pathlib.Path", "fastml.threads.Crew", "Crew"])
def test_only_registered_types_are_built(name, path):
    container.write(path, {"type": name, "fields": {}}, {})
    refused(path, "is unknown")


def test_a_file_of_something_else_than_a_model(path):
    container.write(path, [1], {})
    refused(path, "not a model")


@given(st.floats(0, 1, exclude_max=True))
def test_a_truncated_file(path, share):
    fastml.save(fitted("mlp"), path)
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    refused(path, "cut short")


@settings(max_examples=200)
@given(st.randoms(use_true_random=False), st.integers(0, 7))
def test_a_flipped_bit(path, random, bit):
    fastml.save(fitted("mlp"), path)
    content = bytearray(path.read_bytes())
    place = random.randrange(len(content))
    content[place] ^= 1 << bit
    path.write_bytes(content)
    with contextlib.suppress(fastml.ModelFileError):
        loaded = fastml.load(path)
        assert 0 <= place - content.index(b"sha256") + 40 < 40  # only the writer's version is free
        assert_array_equal(CASES["mlp"].answer(loaded), CASES["mlp"].answer(fitted("mlp")))


ODD_VALUES = [None, True, -1, 0, 1, 7, 2**31, 2**62, 2**70, -0.5, 1e300, "", "relu", [], [1], {}]
ODD_VALUES += [{"type": "tuple", "items": items} for items in ([], [-1], [9, 9])]
ODD_VALUES += [{"type": "float", "text": "nan"}, {"type": "dtype", "text": "<f2"}]
ARRAY_CHANGES = [
    lambda x: x.ravel()[:-1],
    lambda x: x[:0],
    lambda x: x[None],
    lambda x: x[..., :1].copy(),
    lambda x: np.concatenate([x, x]),
    lambda x: x.astype(np.uint8),
    lambda x: x.astype(np.float32),
    lambda x: x.astype(np.float64),
    lambda x: np.full_like(
        x, np.nan if x.dtype.kind == "f" else np.iinfo(np.result_type(x, np.uint8)).max
    ),
    lambda x: (x + 100).astype(x.dtype),
    lambda x: ~x if x.dtype == bool else -x,
    np.zeros_like,
]


def slots(node):
    """Each (list or dict, key) below a node; of a long list only the start."""
    for key in node if isinstance(node, dict) else range(min(len(node), 3)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from slots(node[key])


class Contents(NamedTuple):
    description: dict
    tensors: dict

    def _repr_pretty_(self, printer, _cycle):  # too long for Hypothesis to print
        printer.text("...")


@st.composite
def rewritten(draw, name):
    description, tensors = copy.deepcopy(encode(fitted(name)))
    random = draw(st.randoms(use_true_random=False))
    if random.random() < 0.5:
        key = random.choice(sorted(tensors))
        with np.errstate(all="ignore"):
            tensors[key] = random.choice(ARRAY_CHANGES)(tensors[key])
    else:
        places = list(slots(description["fields"]["fitted"]))
        (node, key), (other, other_key) = random.choice(places), random.choice(places)
        node[key] = json.loads(json.dumps(random.choice([*ODD_VALUES, other[other_key]])))
        if random.random() < 0.1:
            del node[key]
    return Contents(description, tensors)


@pytest.mark.parametrize("name", CASES)
@given(st.data())
def test_wrong_contents_under_a_true_checksum(path, name, data):
    container.write(path, *data.draw(rewritten(name)))
    try:
        model = fastml.load(path)
    except (fastml.ModelFileError, fastml.TooLargeError):
        return
    case = CASES[name]
    if "warm_start" in model.get_params():
        model.warm_start = True
    with warnings.catch_warnings(action="ignore"):
        for use in (case.answer, lambda model: case.answer(case.fit(model))):
            with contextlib.suppress(ValueError, TypeError):
                assert np.isfinite(use(model)).all()
