"""Semi-supervised learning: spread 100 labels over the digits that have none."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.semi_supervised import SelfTrainingClassifier

import fastml

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
labelled, _ = train_test_split(np.arange(len(X)), train_size=100, stratify=y, random_state=0)
known = np.full(len(y), -1)  # -1 marks a row without a label
known[labelled] = y[labelled]

alone = fastml.MLPClassifier(random_state=0).fit(X[labelled], y[labelled])
spread = SelfTrainingClassifier(fastml.MLPClassifier(random_state=0)).fit(X, known)
print(f"The labelled rows alone: {alone.score(X_test, y_test):.1%} right")
print(f"With the other {len(X) - 100:,}:    {spread.score(X_test, y_test):.1%} right")
