"""Train a network on scikit-learn's handwritten digits, score it, and draw loss landscapes.

Usage: python examples/demo.py [picture.png]
"""

import sys
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import fastml

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0)

model = fastml.MLPClassifier(random_state=0)
model.fit(X, y)  # the first fit on a machine also compiles the kernels
start = time.perf_counter()
model.fit(X, y)
seconds = time.perf_counter() - start
print(f"Trained on {len(X):,} digits for {model.n_iter_} epochs in {seconds:.2f} s.")
print(f"Right on {model.score(X_test, y_test):.1%} of {len(X_test):,} others.")

# Three small networks, trained by plain descent with momentum from different starts.
plain = {"solver": "sgd", "learning_rate_init": 0.1, "momentum": 0.9, "max_iter": 40}
first, *others = (
    fastml.MLPClassifier((32, 32), "relu", **plain, record_path=True, random_state=seed).fit(X, y)
    for seed in range(3)
)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.1), layout="constrained")
fastml.loss_landscape(first, X, y, axes=(np.linspace(-9.5, 5, 51), None)).plot(left)
left.set_title("A network's way downhill (training digits)")
fastml.loss_landscape(first, X_test, y_test, towards=others, resolution=61).plot(right)
right.set_title("Three starts, three valleys (test digits)")
right.set(xlabel="from network 1 to network 2", ylabel="from network 1 to network 3")

picture = Path(sys.argv[1] if len(sys.argv) > 1 else "build/demo.png")
picture.parent.mkdir(parents=True, exist_ok=True)
figure.savefig(picture, dpi=100)
print(f"Drew two loss landscapes in {picture}.")
