"""Public data sets, from the folder that FASTML_DATA names. Without it, callers are skipped."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_svmlight_file

REGRESSION_TABLES = ["housing", "concrete", "abalone", "wine", "bike"]
CLASSIFICATION_TABLES = ["credit", "adult", "letter", "magic", "spam"]

# Hung-yi Lee's ten points.
LEE_X = np.array([338.0, 333, 328, 207, 226, 25, 179, 60, 208, 606])
LEE_Y = np.array([640.0, 633, 619, 393, 428, 27, 193, 66, 226, 1591])


def path(name):
    if not os.environ.get("FASTML_DATA"):
        pytest.skip("FASTML_DATA does not name the folder of real data")
    return Path(os.environ["FASTML_DATA"]) / name


def homework(name):
    rows = np.loadtxt(path(f"ntu/{name}.dat"))
    return rows[:, :-1], rows[:, -1]


def table(name):
    frame = pd.read_csv(path(f"tables/{name}.csv"))
    return frame.drop(columns="target"), frame["target"]


def mnist():
    """X_train, y_train, X_test, y_test, with one row of 784 bytes an image."""
    with np.load(path("images/mnist.npz")) as file:
        train, test = (file[f"X_{part}"].reshape(-1, 784) for part in ("train", "test"))
        return train, file["y_train"], test, file["y_test"]


def a9a(part="a9a"):
    return load_svmlight_file(str(path(f"sparse/{part}")), n_features=123)


def ratings():
    """FilmTrust: (user, film) pairs, and their ratings."""
    rows = np.loadtxt(path("ratings/filmtrust.txt"))
    return rows[:, :2].astype(int), rows[:, 2]


def tagged_words(part):
    """English EWT's "dev" or "test": a dict of features and a tag a word, and sentence lengths."""
    features, tags, lengths = [], [], []
    for block in path(f"tagging/en_ewt-ud-{part}.conllu").read_text("utf-8").strip().split("\n\n"):
        lines = [line.split("\t") for line in block.split("\n")]
        words, own = zip(*((line[1], line[3]) for line in lines if line[0].isdigit()), strict=True)
        lower = ["<s>", *(word.lower() for word in words), "</s>"]
        features += [_word_features(word, *lower[i : i + 3]) for i, word in enumerate(words)]
        tags += own
        lengths.append(len(words))
    return features, np.array(tags), lengths


def _word_features(word, before, lower, after):
    texts = {"word": lower, "before": before, "after": after, "first": word[0]}
    texts |= {"last2": lower[-2:], "last3": lower[-3:]}
    texts |= {"title": word.istitle(), "digit": word.isdigit()}
    return {"bias": 1.0} | {f"{name}={text}": 1.0 for name, text in texts.items()}
