import itertools
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import real_data
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction import DictVectorizer
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastml import StructuredPerceptron, TooLargeError, tagging, threads
from fastml.reference import tagging as reference


def sequences(tags=5, seed=0):
    """Small whole numbers, so that every sum is exact and ties are common."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 8, 30)
    X = rng.integers(-2, 3, (lengths.sum(), 6)) * (rng.random((lengths.sum(), 6)) < 0.6)
    return X, rng.permutation(len(X)) % tags, lengths


def weights_of(model):
    parts = model.transitions_, model.intercept_, model.start_, model.end_
    return reference.Weights(model.coef_.T, *parts)


@parametrize_with_checks([StructuredPerceptron()])
def test_scikit_learn(estimator, check):
    if "_invariance" in check.func.__name__:
        pytest.skip("a row's tag depends on its neighbours")
    check(estimator)


@given(st.integers(2, 7), st.integers(1, 4), st.integers(0, 999))
def test_viterbi_equals_brute_force(tags, length, seed):
    rng, chain = np.random.default_rng(seed), tagging.Chain.zeros(3, tags)
    chain.table[:] = rng.normal(size=chain.table.shape)  # the padding must not count
    X, (W, transitions, anywhere, first, last) = rng.normal(size=(length, 3)), chain.parts()
    paths = np.array(list(itertools.product(range(tags), repeat=length)))
    scores = (X @ W + anywhere)[np.arange(length), paths].sum(axis=1)
    scores += transitions[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    best = paths[np.argmax(scores + first[paths[:, 0]] + last[paths[:, -1]])].tolist()
    assert tagging.decode(chain, X, np.array([0, length])).tolist() == best
    assert reference.viterbi(reference.Weights(*chain.parts()), X).tolist() == best


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("tags", [2, 5, 8, 19])
@pytest.mark.parametrize("average", [True, False])
def test_training_equals_the_reference(form, tags, average, monkeypatch):
    monkeypatch.setattr(threads, "WORK_PER_THREAD", 2e4)  # many calls an epoch
    X, y, lengths = sequences(tags)
    model = StructuredPerceptron(max_iter=3, shuffle=False, average=average, preprocess=None)
    model.fit(form(X), y, lengths)
    visits = list(zip(*(np.split(a, lengths.cumsum()[:-1]) for a in (X, y)), strict=True))
    history = reference.train(visits * 3, 6, tags)
    expected = reference.average(history) if average else history[-1]
    for ours, theirs in zip(weights_of(model), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)
    paths = [reference.viterbi(weights_of(model), rows) for rows, _ in visits]
    assert average or np.array_equal(model.predict(form(X), lengths), np.concatenate(paths))


def test_stopping_early_leaves_the_mean_as_all_epochs_would():
    X, y = np.eye(5)[[0, 1, 2, 1, 3, 4, 1]], np.array([0, 1, 2, 3, 1, 0, 1])
    model = StructuredPerceptron(shuffle=False, preprocess=None).fit(X, y, [2, 3, 2])
    assert model.n_iter_ < 10
    visits = list(zip(np.split(X, [2, 5]), np.split(y, [2, 5]), strict=True))
    expected = reference.average(reference.train(visits * 10, 5, 4))
    for ours, theirs in zip(weights_of(model), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)
    np.testing.assert_array_equal(model.predict(X, [2, 3, 2]), y)


def test_english_parts_of_speech():
    (words, tags, lengths), (new_words, *answers) = map(real_data.tagged_words, ("dev", "test"))
    vectorizer = DictVectorizer()
    model = StructuredPerceptron(random_state=0).fit(vectorizer.fit_transform(words), tags, lengths)
    assert model.score(vectorizer.transform(new_words), *answers) >= 0.90
    sentence = vectorizer.transform(new_words[:7])
    assert tagging.try_shortcut(model._model.chain, sentence, None) is not None


def test_weights_are_in_the_users_units():
    X, y, lengths = sequences()
    X = np.random.default_rng(0).normal(X, 0.1) * [1, 1e3, 1e-3, 1, 1, 1] + 50
    model = StructuredPerceptron(random_state=0).fit(X, y, lengths)
    np.testing.assert_array_equal(model.predict(X), reference.viterbi(weights_of(model), X))


def test_flags_give_one_model_dense_or_sparse():
    _, y, lengths = sequences()
    X = np.eye(12)[np.random.default_rng(0).integers(12, size=len(y))]
    dense, sparse = (
        StructuredPerceptron(random_state=0).fit(rows, y, lengths)
        for rows in (X, scipy.sparse.coo_array(X))
    )
    np.testing.assert_array_equal(dense.coef_, sparse.coef_)
    np.testing.assert_array_equal(dense.predict(X, lengths), sparse.predict(X, lengths))


def test_a_frame_of_words_empty_sequences_and_a_pickle():
    frame = pd.DataFrame({"word": ["they", "fish", "the", "fish"] * 5})
    tags = ["pronoun", "verb", "article", "noun"] * 5
    model = StructuredPerceptron(random_state=0, max_iter=50).fit(frame, tags, [2, 0, 2] * 5)
    assert model.mistake_curve_[-1] == 0 < model.n_iter_ < 50
    assert pickle.loads(pickle.dumps(model)).predict(frame, [0] + [2] * 10).tolist() == tags


@pytest.mark.parametrize("preprocess", ["auto", None])
def test_a_sequence_is_tagged_alone_as_in_a_batch(preprocess):
    X, y, lengths = sequences()
    X = scipy.sparse.csr_array(X * [1, 10, 0.1, 1, 1, 1])
    model = StructuredPerceptron(preprocess=preprocess, random_state=0).fit(X, y, lengths)
    assert tagging.try_shortcut(model._model.chain, X[:9], None) is not None
    alone = [model.predict(X[a:b]) for a, b in itertools.pairwise([0, *lengths.cumsum()])]
    np.testing.assert_array_equal(np.concatenate(alone), model.predict(X, lengths))


@pytest.mark.parametrize("place", [0, 1, -1])
@pytest.mark.parametrize(
    ("part", "value", "message"),
    [
        ("data", np.nan, "NaN"),
        ("data", -np.inf, "infinity"),
        ("indices", 6, "malformed"),
        ("indices", -1, "malformed"),
        ("indptr", 999, "malformed"),
    ],
)
def test_a_damaged_sequence_is_refused(part, value, message, place):
    X, y, lengths = sequences()
    X = scipy.sparse.csr_array(X * 1.0)
    model, sequence = StructuredPerceptron(random_state=0).fit(X, y, lengths), X[:9]
    getattr(sequence, part)[place] = value
    with pytest.raises(ValueError, match=message):
        model.predict(sequence)


def test_rows_without_any_entry():
    X = scipy.sparse.csr_array((6, 3))
    model = StructuredPerceptron(average=False).fit(X, [0, 1, 2] * 2, [3, 3])
    assert model.predict(X[:3]).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("lengths", "message"),
    [
        ([2, 1], "add up to 3, but X has 4"),
        ([5, -1], "whole numbers from 0"),
        ([2.5, 1.5], "whole numbers"),
        ([[2, 2]], "whole numbers"),
        ([np.nan], "whole numbers"),
        ([2**62] * 4 + [4], "add up to"),
    ],
)
def test_bad_lengths(lengths, message):
    with pytest.raises(ValueError, match=message):
        StructuredPerceptron().fit(np.eye(4), [0, 1, 0, 1], lengths)


def test_refusals():
    X, y, lengths = sequences()
    with pytest.raises(ValueError, match="overflow"):
        StructuredPerceptron(preprocess=None).fit(X * 1e200, y, lengths)
    for dicts in ([{"word": "a"}], [[{"word": "a"}]]):
        with pytest.raises(TypeError, match="DictVectorizer"):
            StructuredPerceptron().fit(dicts, ["article"])
    with pytest.raises(TooLargeError, match="number of tags"):
        StructuredPerceptron().fit(np.ones((5000, 1)), np.arange(5000))
    with pytest.raises(ValueError, match="column for each tag"):
        replace(tagging.Chain.zeros(9, 3), tags=5)
