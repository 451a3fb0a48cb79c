"""Structured output: tell a loaded die from a fair one, throw by throw.

One throw says little, but the casino seldom swaps its dice. A tagger learns that too.
"""

import numpy as np

import fastml

GAMES, THROWS = 400, 100
rng = np.random.default_rng(0)
is_loaded = (rng.random((GAMES, THROWS)) < 0.04).cumsum(axis=1).ravel() % 2 == 1
fair = rng.choice(6, len(is_loaded))
loaded = rng.choice(6, len(is_loaded), p=[0.08] * 5 + [0.6])
X = np.eye(6)[np.where(is_loaded, loaded, fair)]  # a row for each throw, the games end to end
y = np.where(is_loaded, "loaded", "fair")

(X_train, X_test), (y_train, y_test) = np.split(X, 2), np.split(y, 2)
lengths = [THROWS] * (GAMES // 2)
alone = fastml.LinearClassifier().fit(X_train, y_train)
tagger = fastml.StructuredPerceptron(random_state=0).fit(X_train, y_train, lengths)
print(f"Each throw alone: {alone.score(X_test, y_test):.1%} right")
print(f"Whole games:      {tagger.score(X_test, y_test, lengths):.1%} right")
