"""Learning from few labels.

scikit-learn's digits, with 30% held out; mean accuracy over ten seeds, with default settings. The
result is the gain in points. Self-training is scikit-learn's `SelfTrainingClassifier` with its
default threshold. Active learning asks `select_queries` for ten rows at a time, from no labels.
"""

import numpy as np
import pytest
from learning_loops import ask_in_batches, digits
from sklearn.base import clone
from sklearn.model_selection import train_test_split
from sklearn.semi_supervised import SelfTrainingClassifier

from fastml import LinearClassifier, MLPClassifier


def self_training(model, X, y, seed):
    rows, _ = train_test_split(np.arange(len(X)), train_size=100, stratify=y, random_state=seed)
    known = np.full(len(y), -1)
    known[rows] = y[rows]
    return SelfTrainingClassifier(model).fit(X, known), clone(model).fit(X[rows], y[rows])


def active(model, X, y, seed):
    rows = np.random.default_rng(seed).permutation(len(X))[:200]
    return ask_in_batches(clone(model), X, y, 120, seed), clone(model).fit(X[rows], y[rows])


@pytest.mark.parametrize("kind", [MLPClassifier, LinearClassifier])
@pytest.mark.parametrize(
    ("fit_both", "case", "rival", "target"),
    [
        (self_training, "Self-training from 100 labels", "those rows alone", 1),
        (active, "120 chosen labels", "200 random labels", 0),
    ],
)
def test_gain(kind, fit_both, case, rival, target, table):
    scores = []
    for seed in range(10):
        X, X_test, y, y_test = digits(seed)
        scores.append(
            [m.score(X_test, y_test) for m in fit_both(kind(random_state=seed), X, y, seed)]
        )
    ours, theirs = np.mean(scores, axis=0)
    title, gain = f"{case}, `{kind.__name__}`", 100 * (ours - theirs)
    table.value(title, gain, f"{ours:.1%}", f"{rival} {theirs:.1%}", at_least=target)
