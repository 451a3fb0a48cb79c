"""Read y: classes become codes, and quantities are scaled."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from fastml import checks, matrices
from fastml.checks import Array
from fastml.moments import Moments, column_moments
from fastml.preprocessing import columns
from fastml.preprocessing.categories import count_labels
from fastml.preprocessing.misreads import numeric_remedy
from fastml.preprocessing.tables import as_array

MAX_CLASSES = 100_000
_BYTES_A_TARGET = 16.0  # the least for its code or its scaled copy, and a place in the order
_DROP = " Drop the rows whose target is missing."


def _read(name: str, y: Any, rows: int | None) -> Array:
    if y is None:
        raise ValueError(f"This requires {name} to be passed, but the target {name} is None.")
    values = y.toarray() if matrices.is_sparse(y) else as_array(name, y)
    if isinstance(values, np.ma.MaskedArray):
        if np.ma.is_masked(values):
            raise ValueError(f"{name} has masked (missing) values.{_DROP}")
        values = values.data
    if values.ndim not in (1, 2) or 0 in values.shape[1:]:
        raise ValueError(f"{name} must be 1-D, or 2-D with columns; got shape {values.shape}.")
    if rows is not None and len(values) != rows:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {rows:,} and {len(values):,} rows."
        )
    checks.memory(_BYTES_A_TARGET * values.size, f"Working with {len(values):,} rows of {name}")
    return values


def read_quantities(name: str, y: Any, rows: int) -> Array:
    """Finite numbers, (rows,) or (rows, outputs)."""
    values = _read(name, y, rows)
    if values.dtype.kind in "OUST":
        column = columns.read_column(name, values.ravel())
        if column.kind != columns.NUMBER:
            remedy = numeric_remedy(count_labels(column.factorised()))
            raise ValueError(f"{name} must hold numbers, not {column.kind}; {remedy}")
        values = column.read(slice(None)).reshape(values.shape)
    return checks.finite(name, checks.numeric(name, values), remedy=_DROP)


def read_flat(name: str, y: Any, rows: int) -> Array:
    """Finite numbers, (rows,)."""
    values = read_quantities(name, y, rows)
    if values.size != rows:
        raise ValueError(f"{name} must hold one number a row; got shape {values.shape}.")
    return values.ravel()


@dataclass(frozen=True, eq=False)
class Scaling:
    """A model learns (y - offsets) / scales, with one of each for every output."""

    offsets: Array
    scales: Array
    is_flat: bool  # y was 1-D
    stream: Moments | None = None  # of all chunks so far, while more may come

    @classmethod
    def identity(cls, y: Array) -> "Scaling":
        outputs = y.size // len(y)
        return cls(np.zeros(outputs), np.ones(outputs), y.ndim == 1)

    @property
    def outputs(self) -> int:
        return len(self.scales)

    def learnt(
        self, y: Array, weights: Array | None, *, centred: bool, robust: bool, is_stream: bool
    ) -> "Scaling":
        """Mean and deviation; if `robust`, the median and the typical distance from it."""
        matrix = matrices.as_matrix("y", self._columns("y", y))
        found = column_moments(matrix, weights)
        found = self.stream.merged(found) if self.stream else found
        offsets = found.means * centred
        scales = found.deviations if centred else found.root_mean_squares
        if robust and not is_stream:
            offsets = _median(matrix, weights) * centred
            distances = _median(np.abs(matrix - offsets), weights)
            scales = np.where(distances > 0, 1.5 * distances, scales)  # 1.5: a normal's deviation
        # A constant target is its offset, give or take what rounding leaves.
        scales = np.where(scales > 1e-300, scales, np.maximum(np.abs(offsets) * 1e-9, 1e-100))
        return Scaling(offsets, scales, self.is_flat, found if is_stream else None)

    def _columns(self, name: str, y: Array) -> Array:
        matrix = y.reshape(len(y), -1)
        if matrix.shape[1] != self.outputs:
            raise ValueError(
                f"{name} has {matrix.shape[1]} columns, but the model has {self.outputs} outputs."
            )
        return matrix

    def encode(self, name: str, y: Array, dtype: np.dtype[Any]) -> Array:
        """(rows, outputs) scaled values."""
        matrix = self._columns(name, y)
        if np.count_nonzero(self.offsets) or np.count_nonzero(self.scales != 1):
            with np.errstate(over="ignore"):
                matrix = checks.finite(
                    f"{name}, once scaled,", (matrix - self.offsets) / self.scales
                )
        return checks.narrowed(name, matrix, dtype)


def _median(matrix: Array, weights: Array | None) -> Array:
    floats, middle = matrix.astype(np.float64, copy=False), (len(matrix) - 1) // 2
    if weights is None:  # the same, without most of the overhead
        return np.partition(floats, middle, axis=0)[middle].copy()
    return np.quantile(floats, 0.5, axis=0, method="inverted_cdf", weights=weights)


@dataclass(frozen=True, eq=False)
class Labels:
    """The sorted classes. For a multilabel y they count its columns, which are 0 or 1."""

    classes: Array
    indicator: np.dtype[Any] | None = None  # the dtype of a multilabel y

    @property
    def outputs(self) -> int:
        """Two classes share one score."""
        return 1 if self.indicator is None and len(self.classes) == 2 else len(self.classes)

    @property
    def offsets(self) -> Array:
        return np.zeros(self.outputs)

    @property
    def scales(self) -> Array:
        return np.ones(self.outputs)

    def codes(self, name: str, found: "Labels", codes: Array) -> Array:
        """The `codes` of the labels `found`, renumbered as these classes."""
        if found is self:
            return codes
        if self.indicator is not None or found.indicator is not None:
            if codes.shape[1:] != (self.outputs,) or self.indicator is None:
                raise ValueError(f"{name} has shape {codes.shape}, unlike the y of the first fit.")
            return codes
        places = {label: place for place, label in enumerate(self.classes.tolist())}
        if new := [label for label in found.classes.tolist() if label not in places]:
            raise ValueError(
                f"{name} holds the class {new[0]!r}, which is not among the model's classes, "
                f"{np.array2string(self.classes, threshold=10)}."
            )
        return np.array([places[label] for label in found.classes.tolist()], np.int32)[codes]


def read_labels(
    name: str, y: Any, rows: int | None, multilabel: bool = False
) -> tuple[Labels, Array]:
    """The labels that occur, and each row's int32 code; for a multilabel y, its rows."""
    values = _read(name, y, rows)
    if values.ndim == 2 and values.shape[1] > 1:
        if not multilabel:
            raise ValueError(f"{name} should be a 1d array of classes; got shape {values.shape}.")
        return _read_indicators(name, values)
    if values.ndim == 2:
        message = (
            f"A column-vector {name} was passed when a 1d array was expected; it is flattened."
        )
        warnings.warn(message, DataConversionWarning, stacklevel=3)
    values = values.ravel()
    if values.dtype.kind in "biufc":
        numbers = checks.finite(name, checks.numeric(name, values), remedy=_DROP)
        classes, codes = _read_numbers(numbers)
    else:
        classes, codes = _read_objects(name, values, is_meant=_is_categorical(y))
    if classes.dtype.kind == "f" and np.any(classes % 1):
        raise ValueError(
            f"Unknown label type: continuous. {name} holds {classes[classes % 1 != 0][0]}, but "
            "classes are whole numbers or text. To predict a quantity, use a regressor."
        )
    checks.integer(f"The number of classes in {name}", len(classes), 0, MAX_CLASSES)
    return Labels(classes), codes.astype(np.int32)


def _read_numbers(values: Array) -> tuple[Array, Array]:
    if len(values):  # two classes need no sorting
        ends = np.array([values.min(), values.max()])
        is_second = values == ends[1]
        if np.all(is_second != (values == ends[0])):
            return ends, is_second
    classes = np.unique(values)
    return classes, np.searchsorted(classes, values)


def _read_indicators(name: str, values: Array) -> tuple[Labels, Array]:
    numbers = read_quantities(name, values, len(values))
    if np.any((numbers != 0) & (numbers != 1)):
        raise ValueError(
            f"{name} has several columns, so it must hold only 0 and 1: one column a label."
        )
    return Labels(np.arange(values.shape[1]), numbers.dtype), numbers


def _is_categorical(y: Any) -> bool:
    return str(getattr(y, "dtype", "")).lower().startswith(("categor", "enum"))


def _read_objects(name: str, values: Array, is_meant: bool) -> tuple[Array, Array]:
    codes, distinct = columns.factorise(name, values)
    for code, label in enumerate(distinct):
        if columns.is_missing(label):
            raise ValueError(
                f"{name} has a missing value at row {np.argmax(codes == code)}.{_DROP}"
            )
    if len({isinstance(label, str) for label in distinct}) > 1:
        raise ValueError(f"Unknown label type: {name} mixes text with other values. Use one kind.")
    if distinct and isinstance(distinct[0], str) and not is_meant:
        _refuse_respellings(name, distinct)
    is_text = all(isinstance(label, str) for label in distinct)
    dtype = values.dtype if is_text or values.dtype != object else None
    classes, places = np.unique(np.array(distinct, dtype), return_inverse=True)
    return classes, places[codes]


def _refuse_respellings(name: str, labels: tuple[str, ...]) -> None:
    """Case does tell the shortest codes apart, as in "a" and "A"."""
    spellings: dict[str, str] = {}
    for label in labels:
        bare = label.strip()
        other = spellings.setdefault(bare.casefold() if len(bare) > 1 else bare, label)
        if other != label:
            raise ValueError(
                f"{name} holds both {other!r} and {label!r}. If they are one class, spell it one "
                f"way; if they are two, give {name} a categorical dtype."
            )


def learn_labels(
    y: Any, rows: int, known: Labels | None, classes: Any = None, multilabel: bool = False
) -> tuple[Labels, Array]:
    """The model's labels and y's codes. `known` are an earlier fit's; `classes` the user's."""
    found, codes = read_labels("y", y, rows, multilabel)
    labels = known or found
    if classes is not None and found.indicator is None:
        stated = read_labels("classes", classes, None)[0]
        if known and stated.classes.tolist() != known.classes.tolist():
            raise ValueError(f"classes must stay as in the first call, {known.classes}.")
        labels = known or stated
    if len(labels.classes) < 2:
        raise ValueError(
            f"y holds only one class, {labels.classes.tolist()}; a classifier needs two or more."
        )
    return labels, labels.codes("y", found, codes)


def require_classes(classes: Any, is_first_call: bool) -> None:
    if classes is None and is_first_call:
        raise ValueError("classes must be passed on the first call to partial_fit.")


def row_weights(
    class_weight: Any, labels: Labels, codes: Array, weights: Array | None, is_stream: bool = False
) -> Array | None:
    """Each row's sample weight times its class's weight."""
    if class_weight is None:
        return weights
    if labels.indicator is not None:
        raise ValueError("class_weight does not apply to a multilabel y; use sample_weight.")
    factors = _class_factors(class_weight, labels, codes, weights, is_stream)[codes]
    combined = factors if weights is None else factors * weights
    if not combined.any():
        raise ValueError("class_weight leaves every row with a weight of zero.")
    return combined


def _class_factors(
    class_weight: Any, labels: Labels, codes: Array, weights: Array | None, is_stream: bool
) -> Array:
    classes = labels.classes.tolist()
    if isinstance(class_weight, dict):
        unknown = [label for label in class_weight if label not in classes]
        if unknown and not all(label in class_weight for label in classes):
            raise ValueError(f"class_weight names {unknown[0]!r}, which is not a class of y.")
        return np.array([checks.number("class_weight", class_weight.get(c, 1)) for c in classes])
    if not (isinstance(class_weight, str) and class_weight == "balanced"):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict; got {class_weight!r}.")
    if is_stream:
        raise ValueError(
            "class_weight='balanced' needs all rows at once; give partial_fit a dict of weights."
        )
    totals = np.bincount(codes, weights, len(classes))
    return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
