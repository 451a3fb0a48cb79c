"""Who gets credit? Compare four models on a table, and give the reasons for one decision.

    python examples/credit_approval.py applicants.csv --target approved

Without a file, it runs on generated applicants.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold, cross_val_score

import fastml
from fastml.preprocessing import UnseenCategoryWarning


def generated_applicants(count=1000):
    rng = np.random.default_rng(0)
    income, debt = rng.lognormal(10.5, 0.5, count), rng.lognormal(9, 1, count)
    age, job = rng.integers(18, 80, count), rng.choice(["salaried", "freelance", "none"], count)
    merit = np.log(income / debt) - np.abs(age - 45) / 12 - 1.5 * (job == "none") + 0.5
    approved = np.where(merit + rng.normal(0, 0.5, count) > 0, "approved", "declined")
    income[rng.random(count) < 0.03] = np.nan
    columns = {"income": income.round(), "debt": debt.round(), "age": age, "job": job}
    return pd.DataFrame(columns | {"target": approved})


def accuracy(model, X, y):
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    # A rare category may fall wholly into one fold.
    with warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning):
        return cross_val_score(model, X, y, cv=folds, error_score="raise").mean()


def compare(X, y):
    alone = {name: accuracy(fastml.LinearClassifier(), X[[name]], y) for name in X}
    best = max(alone, key=alone.get)
    print(f"Accuracy over five folds of {len(X):,} rows")
    print(f"  {alone[best]:6.1%}  the best single column, {best}")
    for kind in (fastml.Pocket, fastml.LinearClassifier, fastml.MLPClassifier):
        print(f"  {accuracy(kind(random_state=0), X, y):6.1%}  {kind.__name__}")


def explain(model, applicant):
    (decision,), (chances,) = model.predict(applicant), model.predict_proba(applicant)
    print(f"\nLinearClassifier gives the first row '{decision}', with chance {chances.max():.0%}")
    for column, amount, favours in model.explain(applicant).reasons():
        print(f"  {abs(amount):5.2f} for '{favours}': {column} = {applicant[column].item()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("csv", nargs="?", help="one applicant a row")
    parser.add_argument("--target", default="target", help="the column with the decision")
    arguments = parser.parse_args()
    if not arguments.csv:
        print("No file given: these applicants are generated.")
    try:
        X = pd.read_csv(arguments.csv) if arguments.csv else generated_applicants()
        if arguments.target not in X:
            parser.error(f"--target must be one of the columns {list(X)}")
        y = X.pop(arguments.target)
        model = fastml.LinearClassifier().fit(X, y)
        compare(X, y)
        explain(model, X.head(1))
    except (OSError, ValueError) as error:
        parser.exit(1, f"{arguments.csv}: {error}\n")


if __name__ == "__main__":
    main()
