# Count the mistakes of many candidate weights at once.
#
# Rows and candidates are scaled to length 1, so one bound holds for the rounding error of all
# their float32 products. A product within that bound of zero decides nothing: `score` does.

from libc.math cimport fabsf, sqrt

cdef enum:
    PANEL = 32  # candidates whose products are held in registers

PANEL_WIDTH = PANEL

cdef double SIGNS[2]  # looked up, since a branch on a label cannot be predicted
SIGNS[:] = [-1, 1]

ctypedef fused Cost:
    int32_t
    int64_t


cdef inline double inverse_length(const double* x, Py_ssize_t count, double last) noexcept nogil:
    """Zero where a score could overflow or underflow, so that `score` is always asked."""
    cdef Py_ssize_t j
    cdef quad sums = quad_of(last * last, 0, 0, 0)
    for j in range(count >> 2):
        sums = sums + (<const quad*> x)[j] * (<const quad*> x)[j]
    cdef double squares = total(sums)
    for j in range(count & ~3, count):
        squares += x[j] * x[j]
    return 1 / sqrt(squares) if 1e-280 < squares < 1e280 else 0


def unit_columns(const double[:, ::1] candidates, const int64_t[::1] chosen, float[:, ::1] out):
    """Column c of `out` becomes candidate `chosen[c]` at length 1."""
    cdef Py_ssize_t c, j, size = out.shape[0]
    cdef double factor
    with nogil:
        for c in range(chosen.shape[0]):
            factor = inverse_length(&candidates[chosen[c], 0], size, 0)
            for j in range(size):
                out[j, c] = <float> (candidates[chosen[c], j] * factor)


cdef inline double signed_factor(const double* x, Py_ssize_t count, bint is_positive) noexcept nogil:
    return inverse_length(x, count, 1) * SIGNS[is_positive]


def unit_rows(Rows rows, const int32_t[::1] picks, const uint8_t[::1] is_positive, float[:, ::1] out):
    """Dense rows with a 1 appended, at length 1, and negated for the negative class."""
    cdef DenseDoubles row
    cdef Py_ssize_t position, j
    cdef double factor
    cdef float* unit
    with nogil:
        for position in range(picks.shape[0]):
            read(&rows.table, &picks[0], position, picks.shape[0], &row)
            for j in range(row.count * row.cell_size // LINE + 1):
                prefetch(row.coming + j * LINE)
            factor = signed_factor(row.values, row.count, is_positive[picks[position]])
            unit = &out[position, row.count] - row.count
            for j in range(row.count):
                unit[j] = <float> (row.values[j] * factor)
            unit[row.count] = <float> factor


def sparse_margins(
    Rows rows,
    const int32_t[::1] picks,
    const uint8_t[::1] is_positive,
    const float[:, ::1] units,
    float[:, ::1] out,
):
    """out = unit_rows · units for sparse rows. The columns of both come in whole panels."""
    cdef SparseDoubles row
    cdef Py_ssize_t position, panel, first, j, c
    cdef double factor
    cdef float x
    cdef float sums[PANEL]
    cdef const float* unit
    with nogil:
        for position in range(picks.shape[0]):
            read(&rows.table, &picks[0], position, picks.shape[0], &row)
            factor = signed_factor(row.values, row.count, is_positive[picks[position]])
            for panel in range(units.shape[1] // PANEL):
                first = panel * PANEL
                for c in range(PANEL):
                    sums[c] = <float> factor * units[rows.table.width, first + c]
                for j in range(row.count):
                    x, unit = <float> (row.values[j] * factor), &units[row.columns[j], first]
                    for c in range(PANEL):
                        sums[c] += x * unit[c]
                for c in range(PANEL):
                    out[position, first + c] = sums[c]


cdef inline int count_close(const float* margins, Py_ssize_t count, float bound) noexcept nogil:
    cdef Py_ssize_t c
    cdef int close = 0
    for c in range(count):
        close += fabsf(margins[c]) <= bound
    return close


cdef inline int add_sure(
    const float* margins, Py_ssize_t count, float bound, Cost cost, Cost* totals
) noexcept nogil:
    """Charge the candidates that are surely wrong. Returns how many are too close to tell."""
    cdef Py_ssize_t c
    cdef int close = 0
    for c in range(count):
        totals[c] += cost & -<Cost> (margins[c] < -bound)
        close += fabsf(margins[c]) <= bound
    return close


cdef inline bint add_close(
    Row* row,
    const double[:, ::1] candidates,
    const int64_t[::1] chosen,
    const float* margins,
    float bound,
    bint is_positive,
    Cost cost,
    Cost* totals,
    Py_ssize_t width,
) except -1 nogil:
    """Score the row again where its margin is too close to tell. False if a score overflows."""
    cdef Py_ssize_t panel, c
    cdef double value
    for panel in range((chosen.shape[0] + PANEL - 1) // PANEL):
        if count_close(margins + panel * PANEL, PANEL, bound):
            for c in range(panel * PANEL, min((panel + 1) * PANEL, chosen.shape[0])):
                if fabsf(margins[c]) <= bound:
                    value = score(row, &candidates[chosen[c], 0], width)
                    if not is_finite(value):
                        return False
                    totals[c] += cost * ((value > 0) != is_positive)
    return True


def tally(
    Rows rows,
    const int32_t[::1] picks,
    const uint8_t[::1] is_positive,
    const int64_t[::1] costs,
    const double[:, ::1] candidates,
    const int64_t[::1] chosen,
    const float[:, ::1] margins,
    float bound,
    Cost[::1] totals,
):
    """Add to totals[c] the costs (None: 1) of the picked rows that `chosen[c]` gets wrong.

    `margins` (picks, whole panels) is right to within `bound`. Returns whether all was finite.
    """
    cdef DenseDoubles dense
    cdef SparseDoubles sparse
    cdef const Table* table = &rows.table
    cdef Py_ssize_t position, i, count = picks.shape[0]
    cdef bint are_finite = True, is_weighted = costs is not None
    cdef const float* line
    cdef Cost cost
    with nogil:
        for position in range(count):
            i, line = picks[position], &margins[position, 0]
            cost = <Cost> costs[i] if is_weighted else 1
            if not add_sure(line, chosen.shape[0], bound, cost, &totals[0]):
                continue
            if table.starts:
                read(table, &picks[0], position, count, &sparse)
                are_finite &= add_close(
                    &sparse, candidates, chosen, line, bound, is_positive[i], cost, &totals[0], table.width
                )
            else:
                read(table, &picks[0], position, count, &dense)
                are_finite &= add_close(
                    &dense, candidates, chosen, line, bound, is_positive[i], cost, &totals[0], table.width
                )
    return are_finite
