"""Distances between rows need one unit for all columns: the user's own, or their deviations."""

from typing import Any

from fastml import checks
from fastml.preprocessing import Table
from fastml.preprocessing.columns import NUMBER


def standardises(preprocess: Any, table: Table) -> bool:
    """By default a table of numbers keeps its units. Text and dates share none."""
    choice = checks.option("preprocess", preprocess, ("auto", "standardize", None))
    if choice == "auto" and table.matrix is None:
        return any(table.column(place).kind != NUMBER for place in range(table.shape[1]))
    return bool(choice == "standardize")
