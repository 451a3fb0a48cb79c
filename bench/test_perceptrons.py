"""Perceptron and Pocket.

All times are of the public `fit` with `preprocess=None`, on float64 rows; the default's time,
with `preprocess="auto"`, stands beside each. Generated rows are normal, with 5% of the labels
flipped. `Perceptron` and scikit-learn's (`tol=None`) make five passes; with ten classes,
both may use all cores. `Pocket` makes 1,000 updates. Its peer is a NumPy loop that
makes the same updates, and counts each one's mistakes with one matrix-vector product.
Memory is the peak of what `fit` allocates, as a share of X.
"""

import functools

import numpy as np
import pytest
import real_data
import report
import scipy.sparse
from perceptron_cases import noisy, peak_bytes, textbook, weights_of
from sklearn import linear_model

from fastml import Perceptron, Pocket
from fastml.reference import perceptron as twin

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

PASSES, UPDATES = 5, 1000


def generated(rows, columns):
    """The first row is positive: scikit-learn would correct a negative one at w = 0 too."""
    X, y = noisy(rows, columns)
    return X, y * y[0]


def a9a():
    """With the 32-bit indices that scikit-learn needs."""
    X, y = real_data.a9a()
    return scipy.sparse.csr_array((X.data, X.indices.astype("i4"), X.indptr.astype("i4"))), y


def mnist():
    X, y, _, _ = real_data.mnist()
    return X / 255, y


def hashed_words(rows=20_000, columns=2**18, words=40):
    """Counts of words whose frequencies follow Zipf's law."""
    rng = np.random.default_rng(0)
    places = rng.permutation(columns)[rng.zipf(1.3, rows * words) % columns].astype(np.int32)
    starts = np.arange(0, rows * words + 1, words, dtype=np.int32)
    X = scipy.sparse.csr_array((np.ones(len(places)), places, starts), (rows, columns))
    X.sum_duplicates()
    scores = X @ rng.normal(size=columns)
    return X, np.where((scores > np.median(scores)) != (rng.random(rows) < 0.05), 1.0, -1.0)


CASES = {
    "400×4": functools.partial(generated, 400, 4),
    "100,000×20": functools.partial(generated, 100_000, 20),
    "20,000×784": functools.partial(generated, 20_000, 784),
    "a9a (sparse)": a9a,
    "MNIST (ten classes)": mnist,
    "5,000×784": functools.partial(generated, 5000, 784),
    "20,000×262,144 (sparse)": hashed_words,
}
WALKED = ["400×4", "100,000×20", "20,000×784", "a9a (sparse)", "MNIST (ten classes)"]
POCKETED = ["400×4", "100,000×20", "5,000×784", "a9a (sparse)", "20,000×262,144 (sparse)"]


@functools.lru_cache(maxsize=1)
def load(case):
    return CASES[case]()


def race_with_default(race, case, model, peers, **options):
    """The times, and the case's title with the default's time in it."""
    X, y = load(case)
    default = type(model)(**model.get_params() | {"preprocess": "auto"})
    times = race(lambda: model.fit(X, y), peers | {"default": lambda: default.fit(X, y)}, **options)
    return times, f"{case} (default: {report.duration(times.pop('default'))})"


@pytest.mark.parametrize("order", ["cyclic", "shuffled"])
@pytest.mark.parametrize("case", WALKED)
def test_perceptron(race, table, case, order):
    X, y = load(case)
    ours = textbook(Perceptron, order=order, max_iter=PASSES)
    options = {"max_iter": PASSES, "tol": None, "shuffle": order == "shuffled", "random_state": 0}
    theirs = linear_model.Perceptron(**options)
    peers, timing = {"scikit-learn": lambda: theirs.fit(X, y)}, {"calls": 1 + 20_000 // len(y)}
    if is_long := case.startswith("MNIST"):
        threaded = linear_model.Perceptron(n_jobs=-1, **options)
        peers["on all cores"] = lambda: threaded.fit(X, y)
        timing = {"rounds": 2, "warm_up": False}
    times, title = race_with_default(race, case, ours, peers, **timing)

    assert ours.n_iter_ == theirs.n_iter_ == PASSES
    if order == "cyclic" and not (is_long or scipy.sparse.issparse(X)):
        np.testing.assert_allclose(weights_of(ours), weights_of(theirs), atol=1e-9)
    else:  # other shuffles, or another rule for the intercept and for a score of zero
        assert min(ours.score(X, y), theirs.score(X, y)) > 0.6
    table.speed(f"`Perceptron`, {order}, {title}", times, target=2, group=order)


def test_perceptron_on_average(table):
    for order in "cyclic", "shuffled":
        table.mean(f"`Perceptron`, {order}, geometric mean", target=3, group=order)


def corrected_rows(X, y):
    """Those of the pocket's walk. The rows to visit do not depend on the weights."""
    w, b, rows, visits = np.zeros(X.shape[1]), 0.0, [], twin.visits("random", len(y))
    while len(rows) < UPDATES:
        columns, values = entries(X, row := next(visits))
        if (values @ w[columns] + b > 0) != (y[row] > 0):
            w[columns] += y[row] * values
            b += y[row]
            rows.append(row)
    return rows


def entries(X, row):
    if isinstance(X, np.ndarray):
        return slice(None), X[row]
    span = slice(X.indptr[row], X.indptr[row + 1])
    return X.indices[span], X.data[span]


def numpy_pocket(X, y, rows):
    """The fewest mistakes along the way. Being told the `rows` spares it choosing them."""
    is_positive, w, b = y > 0, np.zeros(X.shape[1]), 0.0
    least, pocket = np.count_nonzero(is_positive), (w.copy(), b)
    for row in rows:
        columns, values = entries(X, row)
        w[columns] += y[row] * values
        b += y[row]
        if (mistakes := np.count_nonzero((X @ w > -b) != is_positive)) < least:
            least, pocket = mistakes, (w.copy(), b)
    return least, np.append(*pocket)


@pytest.mark.parametrize("case", POCKETED)
def test_pocket(race, table, case):
    X, y = load(case)
    ours = textbook(Pocket, max_updates=UPDATES)
    rows = corrected_rows(X, y)
    peers = {"NumPy": lambda: numpy_pocket(X, y, rows)}
    times, title = race_with_default(race, case, ours, peers, rounds=3, warm_up=False)

    mistakes, weights = numpy_pocket(X, y, rows)
    assert (ours.n_updates_, ours.n_mistakes_) == (len(rows), mistakes)
    np.testing.assert_array_equal(weights_of(ours)[0], weights)
    table.speed(f"`Pocket`, {title}", times, target=10 if case == "100,000×20" else None)


@pytest.mark.parametrize("case", ["100,000×20", "20,000×784", "a9a (sparse)", POCKETED[-1]])
def test_memory(table, case):
    X, y = load(case)
    size = X.nbytes if isinstance(X, np.ndarray) else X.data.nbytes + X.indices.nbytes
    for model in Perceptron(max_iter=PASSES, random_state=0), Pocket(random_state=0):
        peak = max(
            peak_bytes(model.set_params(preprocess=preprocess).fit, X, y)
            for preprocess in (None, "auto")
        )
        title = f"`{type(model).__name__}`, extra memory with either `preprocess`, {case}"
        table.value(title, peak / size, f"{report.figure(peak / 1e6)} MB", at_most=1, unit="×")
