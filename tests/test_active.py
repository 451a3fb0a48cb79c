import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.datasets import make_blobs
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.semi_supervised import SelfTrainingClassifier

from fastml import LinearClassifier, LinearRegressor, MLPClassifier, Perceptron, select_queries

X, GROUPS = make_blobs(200, centers=[[0, 0], [0, 40], [40, 0], [40, 40]], random_state=0)


@pytest.mark.parametrize("model", [None, MLPClassifier()])
@pytest.mark.parametrize(
    "form", [np.asarray, pd.DataFrame, scipy.sparse.coo_array, lambda X: X * [1e6, 1e-6] + 5]
)
def test_before_any_label_each_group_is_asked_about(model, form):
    assert sorted(GROUPS[select_queries(model, form(X), 4, random_state=0)]) == [0, 1, 2, 3]


@pytest.mark.parametrize("model", [LogisticRegression(), LinearClassifier(), Perceptron()])
def test_queries_lie_along_the_whole_boundary(model):
    pool = np.random.default_rng(0).uniform(-1, 1, (2000, 2))
    model.fit(pool, pool[:, 0] > 0)
    chosen = pool[select_queries(model, pool, 5, random_state=0)]
    assert np.abs(chosen[:, 0]).max() < 0.1
    assert np.diff(np.sort(chosen[:, 1])).min() > 0.15


def test_a_multilabel_model_asks_near_either_boundary():
    pool = np.random.default_rng(0).uniform(-1, 1, (2000, 2))
    model = LinearClassifier().fit(pool, pool > 0)
    assert np.abs(pool[select_queries(model, pool, 6, random_state=0)]).min(axis=1).max() < 0.1


@pytest.mark.parametrize(
    "exclude", [range(190), set(range(190)), dict.fromkeys(range(190)).keys(), np.arange(200) < 190]
)
def test_excluded_rows_are_left_out(exclude):
    assert sorted(select_queries(None, X, 10, exclude=exclude)) == list(range(190, 200))


def test_repeated_rows_give_distinct_positions_and_a_seed_the_same_ones():
    frame = pd.DataFrame({"colour": ["red", "blue"] * 10, "size": 1.0}, index=range(50, 70))
    chosen = select_queries(None, frame, 5, random_state=1)
    assert (len(set(chosen)), frame.iloc[chosen]["colour"].nunique()) == (5, 2)
    np.testing.assert_array_equal(chosen, select_queries(None, frame, 5, random_state=1))


@pytest.mark.filterwarnings("error")
def test_a_pipeline_over_raw_text():
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(["good", "bad"], [1, 0])
    texts = ["good"] * 10 + ["good bad"] * 5 + ["bad"] * 10
    assert texts[select_queries(model, texts, 1)[0]] == "good bad"


@pytest.mark.parametrize("form", [list, pd.Series])
def test_raw_text_before_any_label(form):
    model, texts = make_pipeline(CountVectorizer(), LinearClassifier()), ["good"] * 9 + ["bad"] * 3
    assert {texts[row] for row in select_queries(model, form(texts), 2)} == {"good", "bad"}
    assert not hasattr(model[0], "vocabulary_")


@pytest.mark.parametrize("kind", [LinearClassifier, MLPClassifier])
def test_self_training_spreads_a_few_labels(kind):
    known = np.where(np.arange(200) < 40, GROUPS, -1)
    model = SelfTrainingClassifier(kind(random_state=0)).fit(X, known)
    np.testing.assert_array_equal(model.transduction_, GROUPS)


def test_refusals():
    with pytest.raises(ValueError, match="only 199 rows"):
        select_queries(None, X, 200, exclude=[0])
    with pytest.raises(ValueError, match="exclude must be"):
        select_queries(None, X, 2, exclude=[200])
    with pytest.raises(ValueError, match="n must be"):
        select_queries(None, X, 0)
    with pytest.raises(TypeError, match="got a LinearRegressor"):
        select_queries(LinearRegressor(), X, 2)
