"""Check a matrix of numbers, dense or sparse, so that kernels may read it where it lies."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse

from fastml import checks
from fastml.checks import Array
from fastml.kernels.table import KINDS

Matrix: TypeAlias = Any  # a 2-D ndarray, or a CSR array with sorted int32 indices and no repeats

MAX_COLUMNS = 2**31 - 1

_COMPRESSED = {kind: getattr(scipy.sparse, f"{kind}_array") for kind in ("csr", "csc", "bsr")}


def is_sparse(matrix: Any) -> bool:
    return bool(scipy.sparse.issparse(matrix))


def check_shape(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        advice = " Reshape your data: .reshape(-1, 1) for one column, .reshape(1, -1) for one row."
        raise ValueError(
            f"{name} must be 2-D, rows by columns; got shape {shape}.{advice * (len(shape) < 2)}"
        )
    for count, kind, plain in zip(shape, ("sample", "feature"), ("rows", "columns"), strict=True):
        if count == 0:
            raise ValueError(
                f"{name} has no {plain}: found 0 {kind}(s) (shape={shape}) "
                "while a minimum of 1 is required."
            )
    checks.integer(f"The number of columns in {name}", shape[1], high=MAX_COLUMNS)


def _readable(values: Array) -> Array:
    if values.dtype == bool:
        return values.view(np.uint8)
    if values.dtype in KINDS:
        return values
    return values.astype(np.float32 if values.dtype.itemsize < 4 else np.float64, order="C")


def _checked_csr(name: str, matrix: Any) -> Matrix:
    try:
        if matrix.format in _COMPRESSED:  # SciPy's own conversions trust these arrays
            parts = (matrix.data, matrix.indices, matrix.indptr)
            matrix = _COMPRESSED[matrix.format](parts, shape=matrix.shape)
            matrix.check_format(full_check=True)
            if np.any(matrix.indptr[1:] < matrix.indptr[:-1]):
                raise ValueError("indptr must not decrease")
        elif matrix.format == "coo":
            matrix = type(matrix)((matrix.data, (matrix.row, matrix.col)), shape=matrix.shape)
        csr = matrix if matrix.format == "csr" else scipy.sparse.csr_array(matrix)
        if matrix.format == "lil":
            csr.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"{name} is a malformed sparse matrix: {error}") from None
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    csr.data = np.ascontiguousarray(_readable(checks.numeric(name, csr.data)))
    csr.indices = np.ascontiguousarray(csr.indices, np.int32) if csr.nnz < 2**31 else csr.indices
    csr.indptr = csr.indptr.astype(csr.indices.dtype, copy=False)
    return csr


def as_matrix(name: str, values: Any) -> Matrix:
    """Check type and shape, but not yet the values. What kernels can read is not copied."""
    if is_sparse(values):
        check_shape(name, values.shape)
        return _checked_csr(name, values)
    array = checks.numeric(name, values)
    check_shape(name, array.shape)
    return _readable(array)


def check_finite(name: str, matrix: Matrix, *, allow_nan: bool = False, remedy: str = "") -> None:
    if not is_sparse(matrix):
        checks.finite(name, matrix, allow_nan=allow_nan, remedy=remedy)
    elif not (is_finite := np.isfinite(matrix.data)).all():
        entry = int(is_finite.argmin())
        row = np.searchsorted(matrix.indptr, entry, side="right") - 1
        what = "NaN" if np.isnan(matrix.data[entry]) else "infinity"
        raise ValueError(
            f"{name} contains {what} at row {row}, column {matrix.indices[entry]}; "
            "a sparse matrix must be finite."
        )


def is_mapped(matrix: Any) -> bool:
    """Whether it is a view of a file, which may be larger than memory."""
    while isinstance(matrix, np.ndarray) and not isinstance(matrix, np.memmap):
        matrix = matrix.base
    return isinstance(matrix, np.memmap)
