"""What "auto" means for a network with hidden layers.

Rates by fan-in, the zero last layer and β₂ follow RealMLP (Holzmüller, Grinsztajn and Steinwart,
2024). Nothing here depends on `max_iter`, so that many short fits equal one long one.
"""

import math
from typing import Any

from fastml.estimators.recipes import DECAYING
from fastml.training import Problem

K = {
    "rate": 0.15,
    "epochs": 40,
    "updates": 1500,
    "decay": 0.02,
    "dropout": 0.0,
    "smoothing": 0.02,
    "beta_2": 0.95,
    "batch": 64,
}


def is_tuned(given: dict[str, Any], prepares: bool) -> bool:
    """Whether fastml picks the whole recipe. If not, "auto" means the textbook's values."""
    return prepares and given["solver"] == "adam" and "rate" not in given


def textbook(given: dict[str, Any], problem: Problem) -> dict[str, Any]:
    return {
        "rate": 1e-3 if given["solver"] == "adam" else 1e-2,
        "batch_size": 200,
        "epochs": 200,
        "tol": 1e-6 if given["solver"] == "lbfgs" else 0.0,
    }


def tuned(given: dict[str, Any], problem: Problem) -> dict[str, Any]:
    rows = problem.data.rows
    batch = min(given.get("batch_size", K["batch"]), rows)
    rate = K["rate"] if given.get("schedule", "linear") in DECAYING else K["rate"] / 5
    return {
        "rates": tuple(rate / math.sqrt(inputs) for inputs, _ in problem.architecture.shapes),
        "schedule": "linear",
        "batch_size": batch,
        "epochs": max(K["epochs"], math.ceil(K["updates"] / math.ceil(rows / batch))),
        "beta_2": K["beta_2"],
        "weight_decay": K["decay"],
        "dropout": K["dropout"],
        "label_smoothing": K["smoothing"],
    }
