"""A source of batches: a matrix, and how its rows become a network's inputs."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from fastml import matrices
from fastml.checks import Array
from fastml.kernels.expansion import MISSING, Expansion, Group
from fastml.kernels.memory import aligned_zeros
from fastml.kernels.table import KINDS, Table
from fastml.matrices import Matrix


@dataclass(frozen=True, eq=False)
class Features:
    """The arrays behind a `kernels.expansion.Expansion`, which explains them."""

    numeric: int
    radius: float
    reach: float
    groups: Array  # (groups, 4): column, start, width, is_ramp
    curves: Array  # (4, features): knots, slopes, lows, highs

    def __post_init__(self) -> None:
        # The kernel trusts these numbers, and they may come from a file.
        is_whole = self.groups.ndim == self.curves.ndim == 2 and self.groups.dtype.kind == "i"
        if is_whole and self.groups.shape[1] == len(self.curves) == 4:
            column, start, width, is_ramp = self.groups.T.astype(object)
            ends = np.cumsum([self.numeric, *width])
            is_whole = self.numeric >= 0 and all(width > 0) and all(column >= 0)
            is_whole = is_whole and all(column[is_ramp != 0] < self.numeric)
            if is_whole and np.array_equal(ends, [*start, self.count]):
                return
        raise ValueError("The groups of features do not fit together.")

    @functools.cached_property
    def columns_read(self) -> int:
        return max(self.numeric, int(self.groups[:, 0].max(initial=-1)) + 1)

    @property
    def count(self) -> int:
        return int(self.curves.shape[1])

    @property
    def is_ramp(self) -> Array:
        """One flag a feature."""
        groups = np.repeat(self.groups[:, 3] != 0, self.groups[:, 2])
        return np.concatenate([np.zeros(self.numeric, bool), groups])

    def without_ramps(self) -> "Features":
        groups = self.groups[self.groups[:, 3] == 0]
        groups[:, 1] = self.numeric + np.cumsum(groups[:, 2]) - groups[:, 2]
        return replace(self, groups=groups, curves=self.curves.compress(~self.is_ramp, axis=1))

    def record(self, dtype: np.dtype[Any]) -> Expansion:
        curves = aligned_zeros(self.curves.size, dtype).reshape(self.curves.shape)
        curves[:] = self.curves
        groups = [
            Group(column=column, start=start, width=width, is_ramp=is_ramp)
            for column, start, width, is_ramp in self.groups.tolist()
        ]
        return Expansion(
            numeric=self.numeric,
            radius=self.radius,
            reach=self.reach,
            groups=groups,
            group_count=len(groups),
            knots=curves[0],
            slopes=curves[1],
            lows=curves[2],
            highs=curves[3],
        )


@dataclass(frozen=True, eq=False)
class Encoding:
    """Scale each column, then perhaps expand. The default leaves numbers as they are."""

    centres: Array | None = None
    scales: Array | None = None  # factors
    allows_nan: bool = False  # NaN then reads as the centre
    features: Features | None = None

    def check_columns(self, count: int) -> None:
        """Kernels read one centre and one scale for each column, unchecked."""
        given = [self.centres, self.scales] if self.scales is not None else []
        fits = all(
            x is not None and x.shape == (count,) and x.dtype == np.float64 and x.flags.c_contiguous
            for x in given
        )
        if not fits or (self.features and self.features.columns_read > count):
            raise ValueError(f"This encoding is not one for {count} columns.")

    @property
    def fill(self) -> float:
        return MISSING if self.features else 0.0 if self.allows_nan else math.nan

    def already_scaled(self) -> "Encoding":
        return replace(self, centres=None, scales=None)


@dataclass(frozen=True, eq=False)
class Source:
    """Dense, sparse or memory-mapped rows. A sparse one is neither centred nor expanded."""

    matrix: Matrix
    encoding: Encoding = Encoding()

    def __post_init__(self) -> None:
        self.encoding.check_columns(self.matrix.shape[1])

    @property
    def rows(self) -> int:
        return int(self.matrix.shape[0])

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.matrix, np.ndarray)

    @property
    def expanded_columns(self) -> int:
        """The columns of the matrix if they are expanded, and else 0."""
        return int(self.matrix.shape[1]) if self.encoding.features else 0

    @property
    def inputs(self) -> int:
        """The width of an encoded row."""
        features = self.encoding.features
        return features.count if features else int(self.matrix.shape[1])

    @property
    def entries_per_row(self) -> float | None:
        return self.matrix.nnz / self.rows if self.is_sparse else None

    def table(self) -> Table:
        matrix, encoding = self.matrix, self.encoding
        cells = matrix.data if self.is_sparse else matrix
        table = Table(
            data=cells,
            kind=KINDS.index(cells.dtype),
            columns=matrix.shape[1],
            column_step=cells.strides[-1] if cells.shape[-1] > 1 else cells.itemsize,
            row_step=cells.strides[0],
            centres=encoding.centres,
            scales=encoding.scales,
            fill=encoding.fill,
        )
        if self.is_sparse:
            table.point("row_starts", np.ascontiguousarray(matrix.indptr, np.int64))
            table.point("indices", np.ascontiguousarray(matrix.indices, np.int32))
        return table

    def expansion(self, dtype: np.dtype[Any]) -> Expansion | None:
        return self.encoding.features.record(dtype) if self.encoding.features else None

    def explain_bad_input(self, dtype: np.dtype[Any]) -> NoReturn:
        """A kernel met a number that is not finite: say which."""
        matrices.check_finite("X", self.matrix, allow_nan=self.encoding.allows_nan)
        raise ValueError(f"X holds a value too large for {dtype}: rescale or remove it.")
