"""From a raw table to the inputs of a model.

A `Schema` says what each column is, and turns a table into cells: numbers first, then category
codes. An `Encoding` scales the cells and widens them into features, a batch at a time.
"""

from fastml.preprocessing.preprocessor import (
    LINEAR,
    NETWORK,
    RAW,
    UNCENTRED,
    Prepared,
    Preprocessor,
)
from fastml.preprocessing.schema import UnseenCategoryWarning
from fastml.preprocessing.tables import Table

__all__ = [
    "LINEAR",
    "NETWORK",
    "RAW",
    "UNCENTRED",
    "Prepared",
    "Preprocessor",
    "Table",
    "UnseenCategoryWarning",
]
