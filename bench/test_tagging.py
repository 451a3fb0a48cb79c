"""Tagging sequences.

Parts of speech in Universal Dependencies' English EWT: trained on its development set, scored on
its test set. `StructuredPerceptron` and python-crfsuite's averaged perceptron each make 10 epochs
over the same nine features a word. Both start from features already in their own form, except in
the rows that start from dicts, where fastml pays for scikit-learn's `DictVectorizer`.
"""

import itertools

import numpy as np
import pycrfsuite
import pytest
import real_data
from sklearn.feature_extraction import DictVectorizer

from fastml import StructuredPerceptron


def sentences(rows, lengths):
    return [rows[a:b] for a, b in itertools.pairwise(np.cumsum([0, *lengths]))]


class Contest:
    def __init__(self, path):
        self.words, self.tags, self.lengths = real_data.tagged_words("dev")
        self.new_words, self.new_tags, self.new_lengths = real_data.tagged_words("test")
        self.path, self.model, self.tagger = path, self.fit_dicts(), pycrfsuite.Tagger()
        self.trainer().train(path)
        self.tagger.open(path)

    def fit_dicts(self):
        self.vectorizer = DictVectorizer()
        self.X = self.vectorizer.fit_transform(self.words)
        return self.fit()

    def fit(self):
        return StructuredPerceptron(random_state=0).fit(self.X, self.tags, self.lengths)

    def trainer(self):
        trainer = pycrfsuite.Trainer("ap", {"max_iterations": 10}, verbose=False)
        both = (sentences(rows, self.lengths) for rows in (self.words, self.tags.tolist()))
        for words, tags in zip(*both, strict=True):
            trainer.append(words, tags)
        return trainer


@pytest.fixture(scope="module")
def contest(tmp_path_factory):
    return Contest(str(tmp_path_factory.mktemp("tagging") / "model"))


def test_training(contest, race, table):
    trainer = contest.trainer()
    times = race(contest.fit, {"python-crfsuite": lambda: trainer.train("")})  # writes no file
    table.speed("Train", times, target=2)


def test_training_from_dicts(contest, race, table):
    times = race(contest.fit_dicts, {"python-crfsuite": lambda: contest.trainer().train("")})
    table.speed("Train, from dicts", times)


def test_tagging(contest, race, table):
    X, lengths = contest.vectorizer.transform(contest.new_words), contest.new_lengths
    items = [pycrfsuite.ItemSequence(words) for words in sentences(contest.new_words, lengths)]

    def peer():
        return [contest.tagger.tag(sentence) for sentence in items]

    times = race(lambda: contest.model.predict(X, lengths), {"python-crfsuite": peer})
    table.speed("Tag the test set", times, target=2)
    ours = 100 * contest.model.score(X, contest.new_tags, lengths)
    theirs = f"python-crfsuite {np.mean(np.concatenate(peer()) == contest.new_tags):.1%}"
    table.value("Tags right", ours, f"{ours:.1f}%", theirs, at_least=90, unit="%")


def test_tagging_from_dicts(contest, race, table):
    words, lengths = contest.new_words, contest.new_lengths
    times = race(
        lambda: contest.model.predict(contest.vectorizer.transform(words), lengths),
        {"python-crfsuite": lambda: [contest.tagger.tag(s) for s in sentences(words, lengths)]},
    )
    table.speed("Tag the test set, from dicts", times)


def test_one_sentence(contest, race, table):
    words = next(s for s in sentences(contest.new_words, contest.new_lengths) if len(s) == 20)
    X, items = contest.vectorizer.transform(words), pycrfsuite.ItemSequence(words)
    peers = {"python-crfsuite": lambda: contest.tagger.tag(items)}
    table.speed(
        "Tag one sentence of 20 words", race(lambda: contest.model.predict(X), peers, calls=200)
    )
