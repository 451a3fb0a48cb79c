# Count the mistakes of many candidate weights at once.
#
# Candidates are scaled to length 1, and a row of n terms to length 1 / (n + 4). Rounding both to
# float32 and adding the products in any order then errs by less than half of FLT_EPSILON.
# A product within that bound of zero decides nothing: `score` does.

from libc.float cimport FLT_EPSILON
from libc.math cimport fabsf, sqrt

cdef extern from *:
    "typedef float octet __attribute__((vector_size(32), aligned(4)));"
    ctypedef float octet  # eight floats

cdef enum:
    PANEL = 32  # candidates whose products are held in registers
    OCTETS = 4  # in a panel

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
    for j in range(0, count & ~3, 4):
        sums = sums + quad_at(x + j) * quad_at(x + j)
    cdef double squares = total(sums)
    for j in range(count & 3):
        squares += x[count - 1 - j] * x[count - 1 - j]
    return 1 / sqrt(squares) if 1e-280 < squares < 1e280 else 0


cdef inline int count_close(const float* margins) noexcept nogil:
    cdef Py_ssize_t c
    cdef int close = 0
    for c in range(PANEL):
        close += fabsf(margins[c]) <= FLT_EPSILON
    return close


cdef inline int add_sure(
    const float* margins, Py_ssize_t count, Cost cost, Cost* totals
) noexcept nogil:
    """Charge the candidates that are surely wrong. Returns how many are too close to tell."""
    cdef Py_ssize_t c
    cdef int close = 0
    for c in range(count):
        totals[c] += cost & -<Cost> (margins[c] < -FLT_EPSILON)
        close += fabsf(margins[c]) <= FLT_EPSILON
    return close


cdef class Race:
    """The first `count` of `chosen` name the `candidates` that are still in the race.

    Column c of `units` is candidate `chosen[c]` at length 1, and totals[c] is what its mistakes
    have cost so far: 1 a row unless there are `costs`. `units` and `margins` come in whole panels.
    """

    cdef const double[:, ::1] candidates
    cdef const uint8_t[::1] is_positive
    cdef const int64_t[::1] costs
    cdef int64_t[::1] chosen, totals
    cdef int32_t[::1] counts  # a block's totals if there are no costs: twice as many to a vector
    cdef float[:, ::1] units, margins
    cdef double repeated  # the largest square of a unit weight that several entries of a row share
    cdef bint is_weighted
    cdef readonly Py_ssize_t count

    def __init__(self, candidates, chosen, totals, units, margins, is_positive, costs, is_folded):
        self.candidates, self.chosen, self.totals = candidates, chosen, totals
        self.units, self.margins, self.count = units, margins, len(chosen)
        self.is_positive, self.costs, self.is_weighted = is_positive, costs, costs is not None
        self.counts = np.zeros(self.count, np.int32)
        cdef Py_ssize_t c, j, size = self.candidates.shape[1]
        cdef double factor
        with nogil:
            for c in range(self.count):
                factor = inverse_length(&self.candidates[self.chosen[c], 0], size, 0)
                for j in range(size):
                    self.units[j, c] = <float> (self.candidates[self.chosen[c], j] * factor)
        for c in range(self.count if is_folded else 0):
            self.repeated = max(self.repeated, self.units[0, c] * self.units[0, c])

    cdef inline double factor(self, const double* x, Py_ssize_t count, Py_ssize_t i) noexcept nogil:
        """What takes row i, with a 1 appended, to its length, and negates a negative row."""
        cdef double terms = count + 5
        if self.repeated:  # counted once for each entry, the weights are longer than 1
            terms *= sqrt(1 + count * self.repeated)
        return inverse_length(x, count, 1) * (SIGNS[self.is_positive[i]] / terms)

    def unit_rows(self, Rows rows, const int32_t[::1] picks, float[:, ::1] out):
        """The left side of the product that gives the margins of dense rows."""
        cdef DenseDoubles row
        cdef Table table = rows.table
        cdef Py_ssize_t position, j, width = table.width
        cdef double factor
        cdef float* unit
        with nogil:
            for position in range(picks.shape[0]):
                read(&table, &picks[0], position, picks.shape[0], &row)
                factor = self.factor(row.values, width, picks[position])
                unit = &out[position, width] - width
                for j in range(0, width & ~3, 4):
                    prefetch(row.coming + j * row.cell_size)
                    store_floats(unit + j, quad_at(row.values + j) * splat(factor))
                for j in range(width & 3):
                    unit[width - 1 - j] = <float> (row.values[width - 1 - j] * factor)
                unit[width] = <float> factor

    def sparse_margins(self, Rows rows, const int32_t[::1] picks):
        cdef SparseDoubles row
        cdef Py_ssize_t position, panel
        cdef double factor
        with nogil:
            for position in range(picks.shape[0]):
                read(&rows.table, &picks[0], position, picks.shape[0], &row)
                factor = self.factor(row.values, row.count, picks[position])
                for panel in range((self.count + PANEL - 1) // PANEL):
                    self.sparse_panel(&row, factor, position, panel * PANEL)

    cdef inline int sparse_panel(
        self, const SparseDoubles* row, double factor, Py_ssize_t position, Py_ssize_t first
    ) except -1 nogil:
        cdef Py_ssize_t j, v
        cdef float x = <float> factor
        cdef octet sums[OCTETS]
        cdef const octet* unit = <const octet*> &self.units[self.candidates.shape[1] - 1, first]
        for v in range(OCTETS):
            sums[v] = x * unit[v]
        for j in range(row.count):
            x = <float> (row.values[j] * factor)
            unit = <const octet*> &self.units[row.columns[j], first]
            for v in range(OCTETS):
                sums[v] = sums[v] + x * unit[v]
        for v in range(OCTETS):
            (<octet*> &self.margins[position, first])[v] = sums[v]
        return 0

    def tally(self, Rows rows, const int32_t[::1] picks, int64_t limit):
        """Charge for the picked rows, whose margins are in place, and drop those past `limit`.

        Returns whether all scores were finite.
        """
        cdef Py_ssize_t position
        cdef bint are_finite = True
        with nogil:
            for position in range(picks.shape[0]):
                if not self.charge_sure(&self.margins[position, 0], picks[position]):
                    continue
                if rows.table.starts:
                    are_finite &= charge_close(<SparseDoubles*> NULL, self, rows, &picks[0], position)
                else:
                    are_finite &= charge_close(<DenseDoubles*> NULL, self, rows, &picks[0], position)
            self.drop_past(limit)
        return are_finite

    cdef inline int charge_sure(self, const float* margins, Py_ssize_t i) except -1 nogil:
        if self.is_weighted:
            return add_sure[int64_t](margins, self.count, self.costs[i], &self.totals[0])
        return add_sure[int32_t](margins, self.count, 1, &self.counts[0])

    cdef int drop_past(self, int64_t limit) except -1 nogil:
        """The last candidate takes the place of one that is dropped."""
        cdef Py_ssize_t c, j, last
        for c in reversed(range(self.count)):
            self.totals[c] += self.counts[c]
            self.counts[c] = 0
            if self.totals[c] > limit:
                self.count = last = self.count - 1
                self.totals[c], self.chosen[c] = self.totals[last], self.chosen[last]
                for j in range(self.candidates.shape[1]):
                    self.units[j, c] = self.units[j, last]
        return 0


cdef bint charge_close(
    Row* kind, Race race, Rows rows, const int32_t* picks, Py_ssize_t position
) except -1 nogil:
    """Score a row again where its margin is too close to tell. False if a score overflows."""
    cdef Row row
    cdef Py_ssize_t panel, c, i = picks[position]
    cdef int64_t cost = race.costs[i] if race.is_weighted else 1
    cdef const float* margins = &race.margins[position, 0]
    cdef double value
    read(&rows.table, picks, position, position + 1, &row)
    for panel in range((race.count + PANEL - 1) // PANEL):
        if count_close(margins + panel * PANEL):
            for c in range(panel * PANEL, min((panel + 1) * PANEL, race.count)):
                if fabsf(margins[c]) <= FLT_EPSILON:
                    value = score(&row, &race.candidates[race.chosen[c], 0], rows.table.width)
                    if not is_finite(value):
                        return False
                    race.totals[c] += cost * ((value > 0) != race.is_positive[i])
    return True
