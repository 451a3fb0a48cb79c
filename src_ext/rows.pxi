# Rows of a matrix, read where they lie.

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp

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
    LANES = 8  # the running sums of a score

SCORE_LANES = LANES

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
    const int32_t* groups  # null unless sparse rows are folded: see `Rows.folded`
    const double* constants
    double* buffer  # one row
    int32_t* column_buffer
    Py_ssize_t width  # before folding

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
    bint has_flags  # every sparse value reads as 1
    bint is_in_order  # of the picks at hand: the CPU then foresees which rows come


cdef inline Py_ssize_t within(Py_ssize_t index, Py_ssize_t size) noexcept nogil:
    """Cython's bounds checks do not see pointers, so their indices pass through here."""
    if FASTML_BOUNDS_CHECKS and not 0 <= index < size:
        Py_FatalError("an index is out of bounds")
    return index


cdef double size_of(values) except -1:
    return max(-float(values.min(initial=0)), float(values.max(initial=0)))


cdef class Rows:
    """A checked dense or CSR matrix, read in place by one thread.

    With `scales`, a dense cell reads as (x - centre) * scale and NaN as 0, and a sparse one as
    x * scale. If `is_gathered`, the matrix holds just the picked rows, in the order picked.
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
        table.is_gathered, self.conversion.width = is_gathered, table.width
        self.conversion.kind = <Kind> <int> KINDS.index(cells.dtype)
        table.has_floats = self.conversion.kind == FLOAT32 and scales is None
        if cells is not matrix:
            self.hold_sparse(matrix, scales)
        if self.conversion.kind != FLOAT64 or scales is not None:
            self.start_converting()
        if scales is not None:
            self.conversion.centres = <const double*> self.hold(centres)
            self.conversion.scales = <const double*> self.hold(scales)

    cdef hold_sparse(self, matrix, scales):
        cdef Table* table = &self.table
        cdef Py_ssize_t rest = (table.entries - 1) * table.step
        values = matrix.data
        if table.entries and not memcmp(table.cells, table.cells + table.step, rest):
            # All values are alike, as with flags, so every row can read them from the start.
            table.step, values = 0, values[:1]
            table.has_flags = scales is None and bool(values[0] == 1)
        table.largest = max(1, size_of(values) * (1 if scales is None else size_of(scales)))
        table.starts = <const int64_t*> self.hold(np.asarray(matrix.indptr, np.int64, "C"))
        table.columns = <const int32_t*> self.hold(np.asarray(matrix.indices, np.int32, "C"))

    cdef start_converting(self):
        cdef Py_ssize_t i, longest = 0 if self.table.starts else self.table.width
        for i in range(self.table.height if self.table.starts else 0):
            longest = max(longest, self.table.starts[i + 1] - self.table.starts[i])
        self.table.conversion = &self.conversion
        self.conversion.buffer = <double*> self.hold(np.empty(longest))
        if self.conversion.groups:
            self.conversion.column_buffer = <int32_t*> self.hold(np.empty(longest, np.int32))

    def folded(self, groups, constants, Py_ssize_t width):
        """These sparse rows in fewer columns, for weights that differ in only a few.

        Column j moves to LANES * groups[j] + j % LANES. Group 0 takes all whose weight is
        `constants[j]`: their values are multiplied by it, and their new weight is to be 1.
        The same products then join the same sums in the same order, so scores keep their bits.
        """
        cdef Rows rows = Rows.__new__(Rows)
        rows.table, rows.conversion, rows.arrays = self.table, self.conversion, [self]
        rows.table.width, rows.table.has_floats, rows.table.has_flags = width, False, False
        rows.table.largest *= max(1, size_of(constants))
        rows.conversion.groups = <const int32_t*> rows.hold(groups)
        rows.conversion.constants = <const double*> rows.hold(constants)
        rows.start_converting()
        return rows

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
    const Conversion* how, const char* cells, const double* scales, Py_ssize_t count
) noexcept nogil:
    if how.kind == FLOAT32:
        convert_cells(<const float*> cells, how.centres, scales, count, how.buffer)
    elif how.kind == FLOAT64:
        convert_cells(<const double*> cells, how.centres, scales, count, how.buffer)
    else:
        convert_cells(<const uint8_t*> cells, how.centres, scales, count, how.buffer)
    return how.buffer


cdef SparseDoubles convert_sparse(
    const Conversion* how, const char* cells, SparseDoubles row
) noexcept nogil:
    cdef Py_ssize_t j, column
    cdef double factors[2]  # looked up, since a branch on the group cannot be predicted
    row.values = convert(how, cells, NULL, row.count)
    for j in range(row.count if how.scales else 0):
        how.buffer[j] *= how.scales[within(row.columns[j], how.width)]
    if how.groups:
        factors[0] = 1
        for j in range(row.count):
            column = within(row.columns[j], how.width)
            factors[1] = how.constants[column]
            how.buffer[j] *= factors[how.groups[column] == 0]
            how.column_buffer[j] = LANES * how.groups[column] + (column & (LANES - 1))
        row.columns = how.column_buffer
    return row


cdef inline Py_ssize_t place_of(
    const Table* table, const int32_t* picks, Py_ssize_t position
) noexcept nogil:
    return within(position if table.is_gathered else picks[position], table.height)


cdef inline bint are_in_order(const int32_t* picks, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    """A guess, which decides only whether to prefetch."""
    return picks[end - 1] - picks[first] == end - 1 - first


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
    cdef Py_ssize_t later
    if Row is SparseDoubles or Row is SparseFloats:
        if not table.is_in_order:
            prefetch_sparse(table, place_of(table, picks, min(position + table.ahead, count - 1)))
            later = place_of(table, picks, min(position + 2 * table.ahead, count - 1))
            prefetch(table.starts + later)
        row.count = within(table.starts[here + 1], table.entries + 1) - table.starts[here]
        row.columns = table.columns + table.starts[here]
        return table.cells + table.starts[here] * table.step
    else:
        later = place_of(table, picks, min(position + table.ahead, count - 1))
        row.count, row.cell_size = table.width, table.cell_size
        row.coming = table.cells + later * table.step
        prefetch(row.coming + (table.width & ~7) * table.cell_size)  # `score` sees to the rest
        prefetch(row.coming + table.width * table.cell_size - 1)
        return table.cells + here * table.step


cdef inline void take(const Table* table, const char* cells, Row* row) noexcept nogil:
    if Row is DenseFloats or Row is SparseFloats:
        row.values = <const float*> cells
    elif not table.conversion:
        row.values = <const double*> cells
    elif Row is SparseDoubles:
        row[0] = convert_sparse(table.conversion, cells, row[0])
    else:
        row.values = convert(table.conversion, cells, table.conversion.scales, row.count)


cdef inline void read(
    const Table* table, const int32_t* picks, Py_ssize_t position, Py_ssize_t count, Row* row
) noexcept nogil:
    take(table, find(table, picks, position, count, row), row)
