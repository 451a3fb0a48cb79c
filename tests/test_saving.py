"""Saved models come back whole, and the file is replaced in one step."""

import datetime
import decimal
import os
import pickle
import signal
import stat
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from model_zoo import AMOUNT, CASES, NUMBERS, YES_NO
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import fastml
from fastml.saving import registry


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fastml"


def reloaded(model, path):
    fastml.save(model, path)
    return fastml.load(path)


def test_every_public_model_is_registered_and_has_a_case():
    public = {name: getattr(fastml, name) for name in fastml.__all__}
    models = {n for n, x in public.items() if isinstance(x, type) and issubclass(x, BaseEstimator)}
    assert models == set(registry.ESTIMATORS) == {case.model for case in CASES.values()}


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_model_answers_and_trains_as_the_saved_one(name, path):
    case = CASES[name]
    model = case.fit()
    loaded = reloaded(model, path)
    assert repr(loaded) == repr(model)
    assert_array_equal(case.answer(loaded), case.answer(model), strict=True)
    content = path.read_bytes()
    fastml.save(loaded, path)
    assert path.read_bytes() == content
    if "warm_start" in model.get_params():
        model.warm_start = loaded.warm_start = True
    assert_array_equal(case.answer(case.fit(loaded)), case.answer(case.fit(model)))


@pytest.mark.parametrize("name", CASES)
def test_pickle_joblib_and_clone(name, path):
    case = CASES[name]
    model = case.fit()
    expected = case.answer(model)  # first, so that whatever predicting caches is there
    joblib.dump(model, path)
    copies = [pickle.loads(pickle.dumps(model)), joblib.load(path), case.fit(clone(model))]
    for copy in [*copies, joblib.load(path, mmap_mode="r")]:
        assert_array_equal(case.answer(copy), expected)


def test_a_network_and_a_surface(path):
    network = fastml.Network([3, 4, 2], "tanh", "huber", "float64", huber_delta=2)
    loaded = reloaded(network, path)
    assert (repr(loaded), loaded.objective) == (repr(network), network.objective)
    assert_array_equal(loaded.forward(NUMBERS), network.forward(NUMBERS))
    surface = fastml.error_surface(NUMBERS[:, 0], AMOUNT, w=np.arange(3), b=np.arange(4))
    assert_equal(vars(reloaded(surface, path)), vars(surface))


def test_an_agent_goes_on_drawing_the_same_actions(path):
    for agent in (CASES["policy"].new(), CASES["policy"].fit()):
        agent.act(NUMBERS)
        assert_array_equal(reloaded(agent, path).act(NUMBERS), agent.act(NUMBERS))


def test_edited_weights_are_saved(path):
    model = CASES["mlp"].fit()
    model.coefs_[0][:] *= 2
    assert_array_equal(reloaded(model, path).coefs_[0], model.coefs_[0])


@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.array([2**63, 2**63 + 1], np.uint64),
        np.array([1, 2], ">i2"),
        np.array([-1, 1], np.float16),
        np.array([b"a", b"\xff"]),
        np.array(['"\0x', "\ud800"], object),
        np.array(["否", "是"], np.dtypes.StringDType()),
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
        np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]),
        np.array([decimal.Decimal(1), decimal.Decimal(2)]),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_labels_keep_their_type(classes, path):
    model = fastml.LinearClassifier().fit(NUMBERS, classes[(YES_NO == "yes") * 1])
    loaded = reloaded(model, path)
    assert loaded.predict(NUMBERS).tolist() == model.predict(NUMBERS).tolist()
    assert loaded.classes_.dtype.kind == model.classes_.dtype.kind


@pytest.mark.parametrize(
    "parameters",
    [
        {"random_state": np.random.RandomState(1), "hidden_layer_sizes": np.array([3, 2])},
        {"random_state": np.random.default_rng(1), "hidden_layer_sizes": range(3, 1, -1)},
        {"random_state": 2**64, "alpha": np.float32(0.1), "dtype": np.dtype("f8")},
        {"random_state": np.int8(1), "class_weight": {np.str_("no"): 2}, "dtype": float},
    ],
)
def test_parameters_as_users_give_them(parameters, path):
    model = fastml.MLPClassifier(max_iter=2, **parameters).fit(NUMBERS, YES_NO)
    loaded = reloaded(model, path)
    assert_array_equal(*(each.fit(NUMBERS, YES_NO).network_.theta for each in (loaded, model)))


def test_rare_categories_are_not_written_out(path):
    names = pd.DataFrame({"name": [f"person {chr(0x4E00 + i)}" for i in range(len(AMOUNT))]})
    fastml.save(fastml.LinearRegressor().fit(names, AMOUNT), path)
    assert b"person" not in path.read_bytes()


def test_what_cannot_be_saved_leaves_the_old_file(path):
    model, broken = CASES["linear"].fit(), CASES["linear"].fit()
    fastml.save(model, path)
    content = path.read_bytes()
    broken.network_.theta[0] = np.nan
    subclass = type("LinearRegressor", (fastml.LinearRegressor,), {})
    for refused, error, message in [
        (fastml.MLPRegressor(), NotFittedError, "not fitted"),
        (make_pipeline(model), TypeError, "Pipeline.*joblib"),
        (subclass().fit(NUMBERS, AMOUNT), TypeError, "subclass"),
        (broken, ValueError, "theta.*not finite"),
        (model.set_params(verbose=print), TypeError, "LinearRegressor.verbose"),
    ]:
        with pytest.raises(error, match=message):
            fastml.save(refused, path)
    assert path.read_bytes() == content
    assert os.listdir(path.parent) == [path.name]


def test_paths(path, tmp_path):
    network, link = fastml.Network([1, 1]), tmp_path / "latest"
    with pytest.raises(FileNotFoundError, match="absent/model"):
        fastml.save(network, tmp_path / "absent" / "model")
    with pytest.raises(FileNotFoundError):
        fastml.load(path)
    os.mkfifo(tmp_path / "pipe")
    for odd in (tmp_path, tmp_path / "pipe"):
        with pytest.raises(ValueError, match="must name a file"):
            fastml.save(network, odd)
        with pytest.raises(fastml.ModelFileError, match="must name a file"):
            fastml.load(odd)
    path.touch(0o600)
    link.symlink_to(path)
    fastml.save(network, str(link))
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert_array_equal(fastml.load(path).theta, network.theta)


@pytest.mark.parametrize("action", ["SIG_DFL", "SIG_IGN"], ids=["killed", "disk full"])
def test_a_save_that_ends_in_mid_write_leaves_the_old_file(action, path):
    fastml.save(fastml.Network([1, 1]), path)
    content = path.read_bytes()
    script = f"""
import fastml, resource, signal
network, save = fastml.Network([100, 100]), fastml.save
signal.signal(signal.SIGXFSZ, signal.{action})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
save(network, {str(path)!r})
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert path.read_bytes() == content
    left = [file.stat().st_size for file in path.parent.glob(".*.tmp")]
    if action == "SIG_DFL":
        assert (result.returncode, left) == (-signal.SIGXFSZ, [20_000])
    else:
        assert f"File too large: {str(path)!r}" in result.stderr
        assert not left


def test_any_safetensors_reader_finds_the_weights(path):
    model = CASES["mlp"].fit()
    fastml.save(model, path)
    tensors = safetensors.numpy.load_file(path)
    assert_array_equal(tensors["MLPRegressor.fitted.network.theta"], model.network_.theta)
