# Rows of a matrix, read where they lie.

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

import numpy as np


# A vector type, and `inline` as an order: a call costs as much as scoring a short row.
cdef extern from *:
    """
    typedef double quad __attribute__((vector_size(32), aligned(8)));
    typedef float float_quad __attribute__((vector_size(16), aligned(4)));
    #define quad_of(a, b, c, d) ((quad){a, b, c, d})
    #define splat(x) quad_of(x, x, x, x)
    #define store_floats(to, q) (*(float_quad*) (to) = __builtin_convertvector(q, float_quad))
    #define lane(q, l) ((q)[l])
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    """
    ctypedef double quad  # four doubles, which + and * treat one by one
    quad quad_of(double, double, double, double) noexcept nogil
    quad splat(double) noexcept nogil
    void store_floats(float*, quad) noexcept nogil
    double lane(quad, int) noexcept nogil
    void prefetch "__builtin_prefetch"(const void*) noexcept nogil
    bint likely(bint) noexcept nogil
    bint unlikely(bint) noexcept nogil
    void Py_FatalError(const char*) noexcept nogil
    const bint FASTML_BOUNDS_CHECKS

cdef enum:
    LINE = 64  # bytes in a cache line
    BYTES_AHEAD = 4096  # how far prefetching runs before the row in hand

cdef enum Kind:
    FLOAT64, FLOAT32, UINT8

KINDS = (np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.uint8))

ctypedef fused Cell:
    double
    float
    uint8_t

ctypedef fused Real:
    double
    float

cdef struct DenseDoubles:
    const double* values
    Py_ssize_t count, cell_size
    const char* coming  # the cells of a later row

cdef struct DenseFloats:
    const float* values
    Py_ssize_t count, cell_size
    const char* coming

cdef struct SparseDoubles:
    const double* values
    Py_ssize_t count
    const int32_t* columns

cdef struct SparseFloats:
    const float* values
    Py_ssize_t count
    const int32_t* columns

ctypedef fused Dense:
    DenseDoubles
    DenseFloats

ctypedef fused Sparse:
    SparseDoubles
    SparseFloats

ctypedef fused Row:  # any matrix can be read as doubles; plain float32 is quicker as floats
    DenseDoubles
    DenseFloats
    SparseDoubles
    SparseFloats

cdef struct Conversion:
    Kind kind
    const double* centres
    const double* scales  # null: values stay as they are
    double* buffer  # one row

cdef struct Table:
    const char* cells
    Py_ssize_t cell_size, height, width, entries
    Py_ssize_t step  # bytes from one dense row, or one sparse entry, to the next
    Py_ssize_t ahead  # rows
    double largest  # at least 1, and at least the size of any sparse value
    const int64_t* starts  # CSR's indptr; null for dense rows
    const int32_t* columns
    const Conversion* conversion  # null: the cells are plain doubles
    bint has_floats, is_gathered


cdef inline Py_ssize_t within(Py_ssize_t index, Py_ssize_t size) noexcept nogil:
    """Cython's bounds checks do not see pointers, so their indices pass through here."""
    if FASTML_BOUNDS_CHECKS and not 0 <= index < size:
        Py_FatalError("an index is out of bounds")
    return index


cdef class Rows:
    """A checked dense or CSR matrix, read in place by one thread.

    With `scales`, which only a dense matrix may have, a cell reads as (x - centre) * scale and
    NaN as 0. If `is_gathered`, the matrix holds just the picked rows, in the order picked.
    """

    cdef Table table
    cdef Conversion conversion
    cdef list arrays

    def __init__(self, matrix, centres=None, scales=None, bint is_gathered=False):
        cdef Table* table = &self.table
        cells = matrix if isinstance(matrix, np.ndarray) else matrix.data
        self.arrays = []
        table.cells, table.entries = <const char*> self.hold(cells), cells.size
        table.height, table.width = matrix.shape
        table.cell_size, table.step = cells.itemsize, cells.strides[0]
        table.ahead = min(16, 1 + BYTES_AHEAD * table.height // (cells.nbytes + 1))
        table.is_gathered = is_gathered
        if cells is not matrix:
            low, high = (float(cells.min()), float(cells.max())) if len(cells) else (0.0, 0.0)
            table.largest = max(-low, high, 1)
            if low == high:  # as with flags: every row can read its values from the start
                table.step = 0
            table.starts = <const int64_t*> self.hold(np.asarray(matrix.indptr, np.int64, "C"))
            table.columns = <const int32_t*> self.hold(np.asarray(matrix.indices, np.int32, "C"))
        self.conversion.kind = <Kind> <int> KINDS.index(cells.dtype)
        table.has_floats = self.conversion.kind == FLOAT32 and scales is None
        if self.conversion.kind != FLOAT64 or scales is not None:
            table.conversion = &self.conversion
            self.conversion.buffer = <double*> self.hold(np.empty(table.width))
        if scales is not None:
            self.conversion.centres = <const double*> self.hold(centres)
            self.conversion.scales = <const double*> self.hold(scales)

    cdef void* hold(self, array) except? NULL:
        cdef Py_buffer view
        self.arrays.append(array)
        PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
        address = view.buf
        PyBuffer_Release(&view)
        return address


cdef inline quad quad_at(const Real* x) noexcept nogil:
    if Real is float:
        return quad_of(x[0], x[1], x[2], x[3])
    else:
        return (<const quad*> x)[0]


cdef void convert_cells(
    const Cell* cells, const double* centres, const double* scales, Py_ssize_t count, double* out
) noexcept nogil:
    cdef Py_ssize_t j
    cdef double x
    if scales == NULL:
        for j in range(count):
            out[j] = cells[j]
    else:
        for j in range(count):
            x = (cells[j] - centres[j]) * scales[j]
            out[j] = x if cells[j] == cells[j] else 0


cdef const double* convert(
    const Conversion* how, const char* cells, Py_ssize_t count
) noexcept nogil:
    if how.kind == FLOAT32:
        convert_cells(<const float*> cells, how.centres, how.scales, count, how.buffer)
    elif how.kind == FLOAT64:
        convert_cells(<const double*> cells, how.centres, how.scales, count, how.buffer)
    else:
        convert_cells(<const uint8_t*> cells, how.centres, how.scales, count, how.buffer)
    return how.buffer


cdef inline Py_ssize_t place_of(
    const Table* table, const int32_t* picks, Py_ssize_t position
) noexcept nogil:
    return within(position if table.is_gathered else picks[position], table.height)


cdef inline void prefetch_sparse(const Table* table, Py_ssize_t i) noexcept nogil:
    cdef int64_t first = table.starts[i], end = table.starts[i + 1]
    prefetch(table.columns + first)
    prefetch(table.columns + end - 1)
    if table.step:
        prefetch(table.cells + first * table.step)
        prefetch(table.cells + first * table.step + LINE)
        prefetch(table.cells + end * table.step - 1)


cdef inline const char* find(
    const Table* table, const int32_t* picks, Py_ssize_t position, Py_ssize_t count, Row* row
) noexcept nogil:
    """The cells of row `picks[position]`; fills in the rest of `row`. Starts loading a later one."""
    cdef Py_ssize_t here = place_of(table, picks, within(position, count))
    cdef Py_ssize_t later = place_of(table, picks, min(position + table.ahead, count - 1))
    if Row is SparseDoubles or Row is SparseFloats:
        if later != here + table.ahead:  # the CPU foresees rows that come in order
            prefetch_sparse(table, later)
            later = place_of(table, picks, min(position + 2 * table.ahead, count - 1))
            prefetch(table.starts + later)
        row.count = within(table.starts[here + 1], table.entries + 1) - table.starts[here]
        row.columns = table.columns + table.starts[here]
        return table.cells + table.starts[here] * table.step
    else:
        row.count, row.cell_size = table.width, table.cell_size
        row.coming = table.cells + later * table.step
        prefetch(row.coming + (table.width & ~7) * table.cell_size)  # `score` sees to the rest
        prefetch(row.coming + table.width * table.cell_size - 1)
        return table.cells + here * table.step


cdef inline void take(const Table* table, const char* cells, Row* row) noexcept nogil:
    if Row is DenseFloats or Row is SparseFloats:
        row.values = <const float*> cells
    elif table.conversion:
        row.values = convert(table.conversion, cells, row.count)
    else:
        row.values = <const double*> cells


cdef inline void read(
    const Table* table, const int32_t* picks, Py_ssize_t position, Py_ssize_t count, Row* row
) noexcept nogil:
    take(table, find(table, picks, position, count, row), row)
