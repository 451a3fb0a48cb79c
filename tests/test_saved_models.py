"""The files that each version wrote still load, give their answers, and train on."""

import numpy as np
import pytest
from model_zoo import CASES
from numpy.testing import assert_allclose
from write_saved_models import SAVED, answer

import fastml
from fastml.saving import registry

FILES = sorted(SAVED.glob("*/*.fastml"))


def test_each_public_model_has_a_file():
    assert {registry.name_of(fastml.load(path)) for path in FILES} == registry.PUBLIC


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_saved_file(path):
    name, model = path.stem, fastml.load(path)
    with np.load(path.with_name("answers.npz")) as answers:
        expected = answers[name]
    # Another CPU sums float32 in another order.
    assert_allclose(answer(name, model), expected, 0, 1e-5 * abs(expected).max())
    if name in CASES:
        if "warm_start" in model.get_params():
            model.warm_start = True
        assert np.isfinite(answer(name, CASES[name].fit(model))).all()
