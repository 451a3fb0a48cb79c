# The one definition of a row's score.
#
# All arithmetic is in float64. Column j's product joins running sum j mod 8, in column order;
# the eight sums fold in a fixed tree; the intercept comes last. Adding a zero changes no sum,
# so dense and sparse rows get the same bits, as do all instruction sets.
# Weights `w` are `width` numbers, then the intercept.

from libc.float cimport DBL_EPSILON, DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, fabs


cdef inline double total(quad q) noexcept nogil:
    return (lane(q, 0) + lane(q, 2)) + (lane(q, 1) + lane(q, 3))


cdef inline double dense_product(const Dense* row, const double* w) noexcept nogil:
    cdef Py_ssize_t j, count = row.count
    cdef quad low = quad_of(0, 0, 0, 0), high = low, last
    for j in range(0, count & ~7, 8):
        prefetch(row.coming + j * row.cell_size)
        low = low + quad_at(row.values + j) * quad_at(w + j)
        high = high + quad_at(row.values + j + 4) * quad_at(w + j + 4)
    j = count & ~3
    if count & 4:
        low, high = high, low + quad_at(row.values + j - 4) * quad_at(w + j - 4)
    if count & 3:  # `low` is now the half whose turn it is
        last = quad_of(
            row.values[j] * w[j],
            row.values[j + 1] * w[j + 1] if count & 2 else 0,
            row.values[j + 2] * w[j + 2] if count & 3 == 3 else 0,
            0,
        )
        low = low + last
    return total(low + high)


cdef double sparse_product(Sparse row, const double* w, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    cdef double sums[8]
    for j in range(8):
        sums[j] = 0
    for j in range(row.count):
        sums[row.columns[j] & 7] += row.values[j] * w[within(row.columns[j], width)]
    return total(
        quad_of(sums[0] + sums[4], sums[1] + sums[5], sums[2] + sums[6], sums[3] + sums[7])
    )


cdef inline double score(const Row* row, const double* w, Py_ssize_t width) noexcept nogil:
    if Row is DenseDoubles or Row is DenseFloats:
        return dense_product(row, w) + w[width]
    else:
        return sparse_product(row[0], w, width) + w[width]


cdef inline double pair_at(const double* w, const int32_t* at, Py_ssize_t width) noexcept nogil:
    return w[within(at[0], width)] + w[within(at[1], width)]


cdef inline double flags_score(
    const double* w, const int32_t* at, Py_ssize_t count, Py_ssize_t width
) noexcept nogil:
    """In few instructions and short chains, since a mistake is only seen at their end."""
    cdef const int32_t* end = at + (count & ~7)
    cdef double even = -0.0, odd = w[width]  # the compiler may leave out adding -0, but not 0
    while at != end:
        even += pair_at(w, at, width) + pair_at(w, at + 2, width)
        odd += pair_at(w, at + 4, width) + pair_at(w, at + 6, width)
        at += 8
    if count & 4:
        even += pair_at(w, at, width) + pair_at(w, at + 2, width)
        at += 4
    if count & 2:
        odd += pair_at(w, at, width)
        at += 2
    if count & 1:
        odd += w[within(at[0], width)]
    return even + odd


cdef inline double stored_order_score(
    const Sparse* row, const double* w, const Table* table
) noexcept nogil:
    cdef Py_ssize_t j, count = row.count, width = table.width
    cdef const int32_t* at = row.columns
    cdef double even = w[width], odd = 0
    if table.has_flags:
        return flags_score(w, at, count, width)
    for j in range(0, count & ~1, 2):
        even += row.values[j] * w[within(at[j], width)]
        odd += row.values[j + 1] * w[within(at[j + 1], width)]
    if count & 1:
        odd += row.values[count - 1] * w[within(at[count - 1], width)]
    return even + odd


cdef double largest_of(const double[:, ::1] weights) except -1 nogil:
    cdef Py_ssize_t k, j
    cdef double largest = 0
    for k in range(weights.shape[0]):
        for j in range(weights.shape[1]):
            largest = max(largest, fabs(weights[k, j]))
    return largest


cdef inline bint is_whole(double x) noexcept nogil:
    return fabs(x) < 2.0**53 and x == <int64_t> x


cdef bint are_whole(const double[:, ::1] weights) except -1 nogil:
    cdef Py_ssize_t k, j
    for k in range(weights.shape[0]):
        for j in range(weights.shape[1]):
            if not is_whole(weights[k, j]):
                return False
    return True


cdef inline double slack_for(
    const Table* table, double largest_weight, bint has_whole_weights
) noexcept nogil:
    """Two ways to add n products and the intercept differ by less than (n + 2)² times this.

    Negative if nothing is rounded, so that even a sum of zero stands.
    """
    if table.has_flags and has_whole_weights and largest_weight * (table.width + 1) < 2.0**53:
        return -1
    cdef double term = table.largest * largest_weight
    return term * (2 * DBL_EPSILON) + DBL_MIN if term < 1e280 else INFINITY


cdef inline double signed_like_score(
    const Row* row, const double* w, const Table* table, double slack
) noexcept nogil:
    """A number with the score's sign, which is finite if the score is.

    A sparse row adds up faster in the order stored, and that will do unless it is close to zero.
    """
    cdef double value
    if Row is SparseDoubles or Row is SparseFloats:
        value = stored_order_score(row, w, table)
        if likely(fabs(value) > slack * ((row.count + 2) * (row.count + 2))):
            return value
    return score(row, w, table.width)


cdef inline bint is_finite(double x) noexcept nogil:
    return fabs(x) <= DBL_MAX


cdef inline void add_row(const Row* row, double step, double* w, const Table* table) noexcept nogil:
    """w += step * row, stored in the pieces in which `score` loads it."""
    cdef Py_ssize_t j, width = table.width
    cdef quad steps = splat(step)
    if Row is DenseDoubles or Row is DenseFloats:
        for j in range(0, width & ~3, 4):
            (<quad*> (w + j))[0] = quad_at(w + j) + steps * quad_at(row.values + j)
        for j in range(width & 3):
            w[(width & ~3) + j] += step * row.values[(width & ~3) + j]
    elif table.has_flags:
        for j in range(0, row.count & ~1, 2):
            w[within(row.columns[j], width)] += step
            w[within(row.columns[j + 1], width)] += step
        if row.count & 1:
            w[within(row.columns[row.count - 1], width)] += step
    else:
        for j in range(row.count):
            w[within(row.columns[j], width)] += step * row.values[j]


cdef bint sign_rows(
    Row* kind, Table table, const int32_t[::1] picks, const double* w, double slack, double* out
) except -1 nogil:
    """For one vector of weights, in a loop small enough to stay in the registers."""
    cdef Row row
    cdef Py_ssize_t position
    cdef double value
    for position in range(picks.shape[0]):
        read(&table, &picks[0], position, picks.shape[0], &row)
        out[position] = value = signed_like_score(&row, w, &table, slack)
        if unlikely(not is_finite(value)):
            return False
    return True


cdef bint score_rows(
    Row* kind,
    Table table,
    const int32_t[::1] picks,
    const double[:, ::1] weights,
    double[:, ::1] out,
    bint needs_only_signs,
) except -1 nogil:
    cdef Row row
    cdef Py_ssize_t position, k, count = picks.shape[0]
    cdef const double* w
    cdef bint are_finite = True
    cdef bint is_quick = needs_only_signs and table.starts != NULL and table.width < 4 * count
    cdef double slack = slack_for(&table, largest_of(weights), are_whole(weights)) if is_quick else 0
    table.is_in_order = count and are_in_order(&picks[0], 0, count)
    if is_quick and weights.shape[0] == 1 and count:
        w = &weights[0, table.width] - table.width
        return sign_rows(kind, table, picks, w, slack, &out[count - 1, 0] - (count - 1))
    for position in range(count):
        read(&table, &picks[0], position, count, &row)
        for k in range(weights.shape[0]):
            w = &weights[k, table.width] - table.width
            if is_quick:
                out[position, k] = signed_like_score(&row, w, &table, slack)
            else:
                out[position, k] = score(&row, w, table.width)
            are_finite &= is_finite(out[position, k])
    return are_finite


def scores(
    Rows rows,
    const int32_t[::1] picks,
    const double[:, ::1] weights,
    double[:, ::1] out,
    bint needs_only_signs,
):
    """out[i, k] = the score of row picks[i] by weights[k]. Returns whether all are finite."""
    cdef Table table = rows.table
    cdef bint finite
    with nogil:
        if table.starts and table.has_floats:
            finite = score_rows(<SparseFloats*> NULL, table, picks, weights, out, needs_only_signs)
        elif table.starts:
            finite = score_rows(<SparseDoubles*> NULL, table, picks, weights, out, needs_only_signs)
        elif table.has_floats:
            finite = score_rows(<DenseFloats*> NULL, table, picks, weights, out, needs_only_signs)
        else:
            finite = score_rows(<DenseDoubles*> NULL, table, picks, weights, out, needs_only_signs)
    return finite
