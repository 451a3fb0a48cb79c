"""A fitted way from raw tables to a model's inputs. It never changes: learning gives a new one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from fastml import checks, matrices, stages
from fastml.checks import Array
from fastml.matrices import Matrix
from fastml.preprocessing import encodings, keys
from fastml.preprocessing.categories import FIRST_CODE
from fastml.preprocessing.columns import NUMBER
from fastml.preprocessing.schema import Cells, Schema, row_blocks
from fastml.preprocessing.summary import Sample, Summary, refuse_infinity, summarise
from fastml.preprocessing.tables import Table
from fastml.source import Encoding, Source

# Raw numbers; standardised and so still linear in the columns; the same without centring;
# robustly scaled, clipped and widened.
RAW, LINEAR, UNCENTRED, NETWORK = "raw", "linear", "uncentred", "network"


class Prepared(NamedTuple):
    preprocessor: "Preprocessor"
    source: Source  # the rows that it was given, checked and ready for many passes

    def without_ramps(self) -> "Prepared":
        """Itself, if it has none."""
        preprocessor, source = self
        features = preprocessor.encoding.features
        if features is None or not features.is_ramp.any():
            return self
        plain = features.without_ramps()
        return Prepared(
            replace(
                preprocessor,
                encoding=replace(preprocessor.encoding, features=plain),
                feature_keys=preprocessor.feature_keys[~features.is_ramp],
            ),
            Source(source.matrix, replace(source.encoding, features=plain)),
        )


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """`transform(X)` gives the features that `get_feature_names_out()` names."""

    style: str
    dtype: np.dtype[Any]
    schema: Schema
    encoding: Encoding
    feature_keys: Array
    takes_sparse: bool = True  # if not, sparse rows are made dense a block at a time
    stream: Summary | None = None  # of all chunks so far, while more may come
    owner: str = "the model"

    def __post_init__(self) -> None:
        features, cells = self.encoding.features, self.schema.cell_count
        self.encoding.check_columns(cells)
        if self.feature_keys.shape != (features.count if features else cells,):
            raise ValueError("The preprocessor's features and their keys differ in number.")

    def __repr__(self) -> str:
        return f"Preprocessor({self.style!r}, {self.schema.width} → {self.feature_count} columns)"

    @classmethod
    def fit(
        cls,
        table: Table,
        style: str,
        dtype: np.dtype[Any],
        weights: Array | None = None,
        *,
        is_stream: bool = False,
        owner: str = "the model",
        n_jobs: Any = None,
        in_place: bool = False,
    ) -> Prepared:
        """With `in_place`, a matrix is neither copied nor read to check its values."""
        width = table.shape[1]
        checks.memory((16.0 if style == RAW else 128.0) * width, f"The {width:,} columns of X")
        schema = Schema(width, table.names)
        blank = cls(style, dtype, schema, Encoding(), schema.numeric_keys, owner=owner)
        if style == RAW:
            return Prepared(blank, blank._for_training(blank._cells(table), in_place=in_place))
        return blank._learn(table, weights, is_stream, n_jobs, in_place)

    def resume(
        self, table: Table, weights: Array | None = None, n_jobs: Any = None, in_place: bool = False
    ) -> Prepared:
        """For more training. A stream's statistics take in the rows; see `carry`."""
        if self.stream:
            return self._learn(table, weights, True, n_jobs, in_place)
        return Prepared(self, self._for_training(self._cells(table), in_place=in_place))

    def carry(self, earlier: "Preprocessor", values: Array) -> Array:
        """Move one row of `values` for each earlier feature to its place now; new ones get 0."""
        return keys.carried(values, earlier.feature_keys, self.feature_keys)

    def _learn(
        self, table: Table, weights: Array | None, is_stream: bool, n_jobs: Any, in_place: bool
    ) -> Prepared:
        schema, cells = self._learn_schema(table, is_stream)
        summary = summarise(schema, cells, weights, n_jobs)
        summary = self.stream.merged(summary) if self.stream else summary
        is_sparse, is_network = summary.nonzero is not None, self.style == NETWORK
        if is_network and not (is_stream or is_sparse):
            sample = Sample(cells, len(schema.numeric_keys), weights)
            encoding, found = encodings.robust(schema, summary, sample)
        else:
            centred = self.style != UNCENTRED
            encoding, found = encodings.standardised(schema, summary, centred, soft=is_network)
        stream = summary if is_stream else None
        fitted = replace(
            self,
            schema=schema,
            encoding=encoding,
            feature_keys=found,
            takes_sparse=is_sparse,
            stream=stream,
        )
        return Prepared(fitted, fitted._for_training(cells, not is_network or is_sparse, in_place))

    def _learn_schema(self, table: Table, is_stream: bool) -> tuple[Schema, Cells | Matrix]:
        schema, stream = self.schema, self.stream
        if stream and stream.nonzero is not None:
            return schema, self._as_sparse(self._cells(table))
        if table.matrix is not None and schema.is_numeric:
            return schema, self._dense(self._cells(table)) if stream else table.matrix
        undecided = np.arange(schema.width)
        if stream:  # a column may have held nothing but missing values so far
            empty = keys.column_of(stream.numeric_keys[stream.moments.weights == 0])
            undecided = np.setdiff1d(empty, schema.dates)
        columns = [table.column(place) for place in self._places(table)]
        parts = len(keys.DATE_PARTS) if self.style == NETWORK else 1
        schema = replace(schema, date_parts=parts).learnt(columns, undecided, is_stream)
        return schema, schema.cells(columns, table.shape[0])

    def _as_sparse(self, cells: Cells | Matrix) -> Matrix:
        dense = cells.block(slice(None)) if isinstance(cells, Cells) else cells
        return matrices.as_matrix("X", scipy.sparse.csr_array(dense))

    def _dense(self, cells: Cells | Matrix) -> Cells | Matrix:
        if matrices.is_sparse(cells) and not (self.takes_sparse and self.encoding.features is None):
            raise TypeError(
                f"X is sparse, but {self.owner} was fitted on dense rows, which it centres. "
                "Pass X.toarray(), or fit on sparse rows from the start."
            )
        return cells

    def _places(self, table: Table) -> Any:
        return table.places_of(self.schema.names, self.schema.width, self.owner)

    def _cells(self, table: Table) -> Cells | Matrix:
        places = self._places(table)
        if table.matrix is not None and self.schema.is_numeric:
            return table.matrix
        columns = [table.column(place) for place in places]
        if self.style == RAW:
            for place, column in zip(places, columns, strict=True):
                if column.kind != NUMBER:
                    raise ValueError(
                        f"{table.title(place)} holds {column.kind}, but preprocess=None takes "
                        "only numbers. Use preprocess='auto'."
                    )
        return self.schema.cells(columns, table.shape[0])

    def _for_training(
        self, cells: Cells | Matrix, is_checked: bool = False, in_place: bool = False
    ) -> Source:
        if in_place and not isinstance(cells, Cells):
            return Source(self._dense(cells), self.encoding)
        if isinstance(cells, Cells) or not (matrices.is_sparse(cells) or is_quick_to_read(cells)):
            return self._scaled_copy(cells)
        source = self._in_place(cells)
        if not (is_checked or source.is_sparse):
            for _ in stages.encoded_chunks(
                Source(cells, replace(self.encoding, features=None)), self.dtype
            ):
                pass  # reading the rows checks them
        return source

    def _in_place(self, matrix: Matrix) -> Source:
        if matrices.is_sparse(self._dense(matrix)):
            matrices.check_finite("X", matrix)
        return Source(matrix, self.encoding)

    def _scaled_copy(self, cells: Cells | Array) -> Source:
        """Centred before it is narrowed, so that a column far from zero keeps its digits."""
        encoding = self.encoding
        shape = (cells.rows if isinstance(cells, Cells) else len(cells), self.schema.cell_count)
        checks.memory(shape[0] * shape[1] * self.dtype.itemsize, "A copy of X")
        copy = np.empty(shape, self.dtype)
        for rows in row_blocks(*shape):
            block = cells.block(rows) if isinstance(cells, Cells) else cells[rows]
            if block.dtype.kind == "f":
                refuse_infinity(self.schema, block, rows.start, nan_too=not encoding.allows_nan)
            if encoding.scales is not None:
                with np.errstate(over="ignore"):
                    block = block - encoding.centres
                    block *= encoding.scales
            copy[rows] = checks.narrowed("X", block, self.dtype)
        return Source(copy, encoding.already_scaled())

    def source(self, X: Any) -> Source:
        """For one pass, whose kernel reports dense values that are not finite."""
        cells = self._cells(X if isinstance(X, Table) else Table(X))
        return self._scaled_copy(cells) if isinstance(cells, Cells) else self._in_place(cells)

    def checked_source(self, X: Any) -> Source:
        """For any number of passes. Nothing is learnt from X."""
        return self._for_training(self._cells(X if isinstance(X, Table) else Table(X)))

    def sources(self, X: Any) -> Iterator[Source]:
        """As `source`, but in blocks if sparse rows have to be made dense."""
        table = X if isinstance(X, Table) else Table(X)
        if self.takes_sparse or not matrices.is_sparse(table.matrix):
            yield self.source(table)
        else:
            matrix: Matrix = self._cells(table)
            matrices.check_finite("X", matrix)
            for rows in row_blocks(*table.shape):
                yield Source(matrix[rows].toarray(), self.encoding)

    def cells(self, X: Any) -> Array:
        """The dense float64 rows that `encoding` takes, as `cell_names` names them."""
        table = Table(X)
        checks.memory(8.0 * table.shape[0] * self.schema.cell_count, "A dense copy of X")
        cells = self._cells(table)
        if isinstance(cells, Cells):
            cells = cells.block(slice(None))
        elif matrices.is_sparse(cells):
            matrices.check_finite("X", cells)
            cells = cells.toarray()
        return np.ascontiguousarray(cells, np.float64)

    @property
    def cell_names(self) -> list[str]:
        numeric = self.get_feature_names_out()[: len(self.schema.numeric_keys)]
        return [*numeric, *(self.schema.name(text.column) for text in self.schema.texts)]

    def transform(self, X: Any) -> Any:
        """The (rows, features) inputs of the model. If fitted on sparse rows, those stay so."""
        parts = [stages.encoded(source, self.dtype) for source in self.sources(X)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    @property
    def feature_count(self) -> int:
        return len(self.feature_keys)

    @property
    def column_names(self) -> list[str]:
        return [self.schema.name(column) for column in range(self.schema.width)]

    @property
    def feature_columns(self) -> Array:
        """The column that each feature comes from."""
        return keys.column_of(self.feature_keys)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        labels = {text.column: text.labels for text in self.schema.texts}
        places = zip(
            self.feature_columns.tolist(), keys.slot_of(self.feature_keys).tolist(), strict=True
        )
        names = [self.schema.name(at) + _suffix(slot, labels.get(at, ())) for at, slot in places]
        return np.array(names, object)

    def affine(self) -> tuple[Array, Array]:
        """(centres, factors) such that a linear style's features are (raw - centre) * factor.

        A raw flag is 0 or 1, a raw date counts days since 1970, a missing number is its centre.
        """
        encoding, features = self.encoding, self.encoding.features
        centres, factors = np.zeros(self.feature_count), np.ones(self.feature_count)
        numeric = features.numeric if features else self.feature_count
        if encoding.centres is not None and encoding.scales is not None:
            centres[:numeric], factors[:numeric] = (
                encoding.centres[:numeric],
                encoding.scales[:numeric],
            )
        if features:
            centres[numeric:] = -features.curves[2, numeric:]
        return centres, factors


def is_quick_to_read(matrix: Array) -> bool:
    """Whether the kernels read it in vectors, or it lies on a disk and must not be copied."""
    in_vectors = matrix.dtype.kind == "f" and matrix.strides[1] == matrix.itemsize
    return in_vectors or matrices.is_mapped(matrix)


def _suffix(slot: int, labels: tuple[str, ...]) -> str:
    if slot >= keys.CODES + FIRST_CODE:
        return f"={labels[slot - keys.CODES - FIRST_CODE]}"
    if slot >= keys.IS_MISSING:
        return " is missing" if slot in (keys.IS_MISSING, keys.CODES) else " is other"
    part, ramp = (
        divmod(slot - keys.RAMPS, keys.RAMPS_PER_PART) if slot >= keys.RAMPS else (slot, -1)
    )
    return (f" {keys.DATE_PARTS[part]}" if part else "") + (
        f" ramp {ramp + 1}" if ramp >= 0 else ""
    )
