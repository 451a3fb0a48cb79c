"""What users pass as X: a matrix of numbers, or columns of any kinds."""

import difflib
from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastml import matrices
from fastml.matrices import Matrix
from fastml.preprocessing.columns import Column, read_column


class Table:
    """`matrix` is None unless X is an array of numbers. `names` is None unless it is a frame."""

    def __init__(self, X: Any) -> None:
        self.matrix: Matrix | None = None
        self.names: tuple[str, ...] | None = None
        self._columns: Any = X
        if not (isinstance(X, np.ndarray) or matrices.is_sparse(X)):
            self._columns = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(self._columns, nw.DataFrame):
            self.names = tuple(map(str, self._columns.columns))
            self._columns = self._columns.get_column, self._columns.columns
            self.shape = (len(X), len(self.names))
        elif matrices.is_sparse(X) or (array := as_array("X", X)).dtype.kind in "biufc":
            self.matrix = matrices.as_matrix("X", X if matrices.is_sparse(X) else array)
            self.shape = self.matrix.shape
        else:
            self._columns = (
                (lambda place: array[:, place]),
                range(array.shape[-1] if array.ndim else 0),
            )
            self.shape = array.shape
        matrices.check_shape("X", self.shape)

    def places_of(self, names: Sequence[str] | None, count: int, owner: str) -> Sequence[int]:
        """Where the columns that a model was fitted on are: by name, or else by position."""
        if names is None or self.names is None:
            if self.shape[1] != count:
                raise ValueError(
                    f"X has {self.shape[1]} features, but {owner} is expecting {count} features "
                    "as input."
                )
            return range(count)
        places = {name: place for place, name in enumerate(self.names)}
        if absent := [name for name in names if name not in places]:
            spare = {name.strip().lower(): name for name in places.keys() - names}
            near = difflib.get_close_matches(absent[0].lower(), spare, n=1)
            raise ValueError(
                f"X lacks {len(absent)} of the columns that {owner} was fitted on: "
                + ", ".join(map(repr, absent[:5]))
                + (f". It has {spare[near[0]]!r}." if near else ".")
            )
        return [places[name] for name in names]

    def title(self, place: int) -> str:
        return f"Column {self.names[place] if self.names else place!r} of X"

    def column(self, place: int) -> Column:
        if self.matrix is None:
            get, labels = self._columns
            return read_column(self.title(place), get(labels[place]))
        if matrices.is_sparse(self.matrix):
            raise TypeError("X is sparse, but the model was fitted on text or dates.")
        return Column("numbers", self.matrix[:, place].__getitem__)


def as_array(name: str, X: Any) -> Any:
    if isinstance(X, np.ndarray):
        return X if isinstance(X, np.ma.MaskedArray) else np.asarray(X)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of equal length: {error}") from None
    # NumPy would turn the numbers beside any text into text.
    return np.asarray(X, object) if array.dtype.kind in "US" else array
