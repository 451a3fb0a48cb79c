# Rows as the walk sees them, and the one definition of a row's score.
#
# All arithmetic is in float64. Column j's product joins running sum j mod 8, in column order;
# the eight sums fold in a fixed tree; the intercept comes last. Adding a zero changes no sum,
# so dense and sparse rows get the same bits, as do all instruction sets.

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

import numpy as np


cdef extern from *:
    """
    typedef double quad __attribute__((vector_size(32), aligned(8), may_alias));
    #define quad_of(a, b, c, d) ((quad){a, b, c, d})
    #define lane(q, l) ((q)[l])
    """
    ctypedef double quad  # four doubles, which + and * treat one by one
    quad quad_of(double, double, double, double) noexcept nogil
    double lane(quad, int) noexcept nogil
    void prefetch "__builtin_prefetch"(const void*) noexcept nogil
    bint unlikely(bint) noexcept nogil
    void Py_FatalError(const char*) noexcept nogil
    const bint FASTML_BOUNDS_CHECKS

cdef enum:
    LINE = 64  # bytes in a cache line
    SHORT_ROW = 512  # bytes; longer rows are prefetched bit by bit, while one is scored

cdef enum Kind:
    FLOAT64, FLOAT32, UINT8

KINDS = (np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.uint8))

ctypedef fused Cell:
    double
    float
    uint8_t

cdef struct DenseRow:
    const double* values
    Py_ssize_t count
    const char* coming  # the cells of a later row
    Py_ssize_t cell_size

cdef struct SparseRow:
    const double* values
    Py_ssize_t count
    const int32_t* columns

ctypedef fused Row:
    DenseRow
    SparseRow

cdef struct Table:
    const char* cells
    Kind kind
    Py_ssize_t cell_size, height, width
    Py_ssize_t step  # bytes from one dense row to the next
    Py_ssize_t entries
    const int64_t* starts  # CSR's indptr; null for dense rows
    const int32_t* columns
    const double* centres
    const double* scales  # null: cells are read as they are
    bint is_ready  # cells are float64 and need no scaling
    bint is_gathered
    double* buffer  # one converted row


cdef inline Py_ssize_t within(Py_ssize_t index, Py_ssize_t size) noexcept nogil:
    """Cython's bounds checks do not see pointers, so their indices pass through here."""
    if FASTML_BOUNDS_CHECKS and not 0 <= index < size:
        Py_FatalError("an index is out of bounds")
    return index


cdef class Rows:
    """A checked dense or CSR matrix, read in place by one thread.

    With `scales`, a dense cell reads as (x - centre) * scale and NaN as 0, a sparse one as
    x * scale. If `is_gathered`, the matrix holds just the picked rows, in the order picked.
    """

    cdef Table table
    cdef list arrays

    def __init__(self, matrix, centres=None, scales=None, bint is_gathered=False):
        is_dense = isinstance(matrix, np.ndarray)
        cells = matrix if is_dense else matrix.data
        self.arrays = []
        self.table.height, self.table.width = matrix.shape
        self.table.cells = <const char*> self.hold(cells)
        self.table.kind = <Kind> <int> KINDS.index(cells.dtype)
        self.table.cell_size, self.table.step = cells.itemsize, cells.strides[0]
        self.table.is_gathered = is_gathered
        self.table.is_ready = self.table.kind == FLOAT64 and scales is None
        if not self.table.is_ready:
            self.table.buffer = <double*> self.hold(np.empty(self.table.width))
        if scales is not None:
            self.table.centres = <const double*> self.hold(centres)
            self.table.scales = <const double*> self.hold(scales)
        if not is_dense:
            self.table.entries = len(cells)
            self.table.starts = <const int64_t*> self.hold(np.asarray(matrix.indptr, np.int64, "C"))
            self.table.columns = <const int32_t*> self.hold(np.asarray(matrix.indices, np.int32, "C"))

    cdef void* hold(self, array) except? NULL:
        cdef Py_buffer view
        self.arrays.append(array)
        PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
        address = view.buf
        PyBuffer_Release(&view)
        return address


cdef inline void convert(const Table* table, const Cell* cells, Row* row) noexcept nogil:
    cdef Py_ssize_t j
    cdef double x
    cdef double* out = table.buffer
    cdef const double* centres = table.centres
    cdef const double* scales = table.scales
    if scales == NULL:
        for j in range(row.count):
            out[j] = cells[j]
    elif Row is SparseRow:
        for j in range(row.count):
            out[j] = cells[j] * scales[within(row.columns[j], table.width)]
    else:
        for j in range(row.count):
            x = cells[j]
            out[j] = ((x if x == x else centres[j]) - centres[j]) * scales[j]
    row.values = out


cdef inline Py_ssize_t place_of(
    const Table* table, const int32_t* picks, Py_ssize_t position
) noexcept nogil:
    return within(position if table.is_gathered else picks[position], table.height)


cdef inline void read(
    const Table* table, const int32_t* picks, Py_ssize_t position, Py_ssize_t count, Row* row
) noexcept nogil:
    """Point `row` at the row of `picks[position]`, and start loading a later one."""
    cdef Py_ssize_t size = table.width * table.cell_size, offset
    cdef Py_ssize_t ahead = 16 if Row is SparseRow or size <= SHORT_ROW else 2
    cdef Py_ssize_t here = place_of(table, picks, within(position, count))
    cdef Py_ssize_t later = place_of(table, picks, min(position + ahead, count - 1))
    cdef const char* cells
    if Row is SparseRow:
        prefetch(table.starts + place_of(table, picks, min(position + 2 * ahead, count - 1)))
        cells = table.cells + table.starts[later] * table.cell_size
        prefetch(cells)
        prefetch(cells + LINE)
        prefetch(cells + 2 * LINE)
        prefetch(table.columns + table.starts[later])
        prefetch(table.columns + table.starts[later] + LINE // 4)
        offset = table.starts[here]
        row.count = within(table.starts[here + 1], table.entries + 1) - offset
        row.columns = table.columns + offset
        cells = table.cells + offset * table.cell_size
    else:
        row.count, row.cell_size = table.width, table.cell_size
        row.coming = table.cells + later * table.step
        prefetch(row.coming + size - 1)
        prefetch(row.coming + (table.width & ~7) * table.cell_size)
        cells = table.cells + here * table.step
    if table.is_ready:
        row.values = <const double*> cells
    elif table.kind == FLOAT32:
        convert(table, <const float*> cells, row)
    elif table.kind == FLOAT64:
        convert(table, <const double*> cells, row)
    else:
        convert(table, <const uint8_t*> cells, row)


cdef inline double score(const Row* row, const double* w, Py_ssize_t width) noexcept nogil:
    """w holds `width` weights, then the intercept."""
    cdef const double* x = row.values
    cdef Py_ssize_t j, column
    cdef double sums[8]
    cdef quad low = quad_of(0, 0, 0, 0), high = low, last = low
    if Row is SparseRow:
        for j in range(8):
            sums[j] = 0
        for j in range(row.count):
            column = within(row.columns[j], width)
            sums[column & 7] += x[j] * w[column]
        return (
            ((sums[0] + sums[4]) + (sums[2] + sums[6]))
            + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
        ) + w[width]
    else:
        for j in range(0, width & ~7, 8):
            prefetch(row.coming + j * row.cell_size)
            low = low + (<const quad*> (x + j))[0] * (<const quad*> (w + j))[0]
            high = high + (<const quad*> (x + j))[1] * (<const quad*> (w + j))[1]
        j = width & ~3
        if width & 4:
            low = low + (<const quad*> (x + j - 4))[0] * (<const quad*> (w + j - 4))[0]
        if width & 3:
            last = quad_of(
                x[j] * w[j],
                x[j + 1] * w[j + 1] if width & 2 else 0,
                x[j + 2] * w[j + 2] if width & 3 == 3 else 0,
                0,
            )
            if width & 4:
                high = high + last
            else:
                low = low + last
        low = low + high
        return ((lane(low, 0) + lane(low, 2)) + (lane(low, 1) + lane(low, 3))) + w[width]


cdef inline void add_row(const Row* row, double step, double* w, Py_ssize_t width) noexcept nogil:
    """w += step * row, stored in the pieces in which `score` loads it."""
    cdef const double* x = row.values
    cdef Py_ssize_t j
    cdef quad steps = quad_of(step, step, step, step)
    if Row is SparseRow:
        for j in range(row.count):
            w[within(row.columns[j], width)] += step * x[j]
    else:
        for j in range(width >> 2):
            (<quad*> w)[j] = (<quad*> w)[j] + steps * (<const quad*> x)[j]
        for j in range(width & 3):
            w[(width & ~3) + j] += step * x[(width & ~3) + j]


cdef inline bint is_finite(double x) noexcept nogil:
    return x - x == 0


cdef bint score_rows(
    Row* row, Table table, const int32_t[::1] picks, const double[:, ::1] weights, double[:, ::1] out
) except -1 nogil:
    cdef Py_ssize_t position, k, count = picks.shape[0]
    cdef Row own
    cdef double check = 0
    for position in range(count):
        read(&table, &picks[0], position, count, &own)
        for k in range(weights.shape[0]):
            out[position, k] = score(&own, &weights[k, table.width] - table.width, table.width)
            check += out[position, k] * 0
    return check == 0


def scores(Rows rows, const int32_t[::1] picks, const double[:, ::1] weights, double[:, ::1] out):
    """out[i, k] = the score of row picks[i] by weights[k]. Returns whether all are finite."""
    cdef bint are_finite
    with nogil:
        if rows.table.starts:
            are_finite = score_rows(<SparseRow*> NULL, rows.table, picks, weights, out)
        else:
            are_finite = score_rows(<DenseRow*> NULL, rows.table, picks, weights, out)
    return are_finite
