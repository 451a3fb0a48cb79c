"""Starting up.

A whole new process that imports, fits a default `MLPClassifier` to scikit-learn's digits and
exits. Compiling is the extra time that such a process takes when the kernel cache is empty.
"""

import os
import subprocess
import sys

from report import duration

DIGITS = """
from sklearn.datasets import load_digits
from {} import MLPClassifier
X, y = load_digits(return_X_y=True)
assert MLPClassifier(random_state=0).fit(X, y).n_iter_
"""
PATHS = {
    "a first dense fit": "model = fastml.MLPRegressor(max_iter=1, preprocess=None).fit(X, y)",
    "then `predict`": "model.predict(X)",
    "then the default `preprocess`": "fastml.MLPRegressor(max_iter=1).fit(X, y)",
    "then `Pocket`": "fastml.Pocket().fit(X, y > 100)",
    "then `KMeans`": "fastml.KMeans(2).fit(X.astype('float32'))",
    "then `error_surface`": "fastml.error_surface(X[:, 0], y, loss='absolute_error')",
    "then `loss_landscape`": "fastml.loss_landscape(model, X, y)",
    "then a first fit in float64": "fastml.MLPRegressor(max_iter=1, dtype='float64').fit(X, y)",
    "then linear models": "fastml.LinearRegressor(loss='absolute_error').fit(X, y)",
}
TIME_EACH = """
import sys, time, fastml
from sklearn.datasets import load_diabetes
X, y = load_diabetes(return_X_y=True)
for statement in sys.argv[1:]:
    start = time.perf_counter()
    exec(statement)
    print(time.perf_counter() - start)
"""


def python(*arguments, **variables):
    command = [sys.executable, "-c", *arguments]
    variables |= {"PYTHONDONTWRITEBYTECODE": ""}
    return subprocess.check_output(command, env=os.environ | variables, text=True)


def test_new_process(race, table):
    ours, peer = DIGITS.format("fastml"), DIGITS.format("sklearn.neural_network")
    peers = {
        "scikit-learn": lambda: python(peer),
        "on one thread": lambda: python(peer, OMP_NUM_THREADS="1"),
    }
    table.speed("Import, fit and exit, cache warm", race(lambda: python(ours), peers), 1)


def test_compiling(table, tmp_path):
    cold, warm = (
        python(TIME_EACH, *PATHS.values(), NUMBA_CACHE_DIR=str(tmp_path)).split() for _ in range(2)
    )
    for path, first, later in zip(PATHS, cold, warm, strict=True):
        seconds, limit = float(first) - float(later), 10 if "first" in path else 5
        cells = f"{duration(float(first))}, later {duration(float(later))}"
        table.value(
            f"Compiling for {path}".replace("for then", "next for"),
            seconds,
            cells,
            at_most=limit,
            unit=" s",
        )
