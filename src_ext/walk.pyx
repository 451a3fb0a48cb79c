# build: for each instruction set
"""The perceptron learning algorithm: visit rows, and correct the weights on each wrong one."""

include "rows.pxi"
include "score.pxi"
include "screen.pxi"

# A walk's counters. Its clock is its place in the endless sequence of visits.
cdef enum:
    _CLOCK, _VISITS, _UPDATES, _LAST_ROW, _CLEAN_SINCE, _UPDATE_LIMIT, _COUNTERS

CLOCK, VISITS, UPDATES, LAST_ROW, CLEAN_SINCE, UPDATE_LIMIT, COUNTERS = range(_COUNTERS + 1)

cdef struct Stretch:  # the rows picks[first:end]
    const int32_t* picks
    Py_ssize_t first, end
    double slack  # see `slack_for`

cdef struct Mistake:
    Py_ssize_t walk, row
    Py_ssize_t visits  # since the walk's counters were last moved on
    bint is_positive


cdef inline Py_ssize_t draw_below(uint64_t seed, uint64_t counter, uint64_t size) noexcept nogil:
    """SplitMix64's output at this counter (Steele, Lea and Flood, 2014), scaled to `size`."""
    cdef uint64_t z = seed + (counter + 1) * 0x9E3779B97F4A7C15ULL
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    z = (z ^ (z >> 31)) >> 1
    return ((z >> 32) * size + (((z & 0xFFFFFFFFULL) * size) >> 32)) >> 31  # z * size / 2⁶³


def shuffle(int32_t[::1] rows, uint64_t seed):
    """Fisher and Yates's shuffle, in place."""
    cdef Py_ssize_t i, other
    with nogil:
        for i in range(1, rows.shape[0]):
            other = draw_below(seed, i, i + 1)
            rows[i], rows[other] = rows[other], rows[i]


def draw(const int32_t[::1] rows, uint64_t seed, int64_t clock, int32_t[::1] out):
    """out[i] = the one of `rows` that is drawn at time `clock + i`."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(out.shape[0]):
            out[i] = rows[draw_below(seed, clock + i, rows.shape[0])]


cdef class Walks:
    """Walk k tells the rows whose label is `positives[k]` from the rest.

    Row k of `weights`, `sums` and `counters` is its state, and is changed in place. `sums`, if
    given, adds up each correction times the visits before it, from which the average follows.
    A correction's size is `rate`, times the row's weight if there are `row_weights`.
    """

    cdef double[:, ::1] weights, sums
    cdef int64_t[:, ::1] counters
    cdef const int32_t[::1] labels, positives
    cdef const double[::1] row_weights
    cdef int32_t[::1] walking, trail
    cdef double steps[2]  # looked up by label, since a branch on it cannot be predicted
    cdef double largest_at_first, largest_step
    cdef Py_ssize_t epoch, walking_count, trail_length
    cdef bint has_intercept, averages, is_weighted, leaves_trail, stays_whole

    def __init__(
        self, weights, sums, counters, labels, positives, row_weights, rate, has_intercept, epoch
    ):
        self.weights, self.sums, self.counters = weights, sums, counters
        self.labels, self.positives, self.row_weights = labels, positives, row_weights
        self.steps, self.has_intercept, self.epoch = [-rate, rate], has_intercept, epoch
        self.averages, self.is_weighted = sums is not None, row_weights is not None
        self.largest_at_first = largest_of(self.weights)
        self.stays_whole = is_whole(rate) and not self.is_weighted and are_whole(self.weights)
        self.largest_step = rate * float(row_weights.max()) if self.is_weighted else rate

    def leave_trail(self, trail):
        """Note the row of each update from now on. The limit on updates must leave room."""
        self.trail, self.leaves_trail, self.trail_length = trail, True, 0

    def run(self, Rows rows, const int32_t[::1] picks, int64_t origin, int64_t stop, walking):
        """Advance the walks named by `walking`, whose clocks agree, until the clock is `stop`.

        At time t they visit row picks[(t - origin) % len(picks)]. A walk drops out at its limit
        of updates, or after a whole epoch without one. Returns whether all scores were finite.
        """
        self.walking, self.walking_count = walking, len(walking)
        cdef int64_t clock = self.counters[self.walking[0], _CLOCK]
        cdef Py_ssize_t first, count
        cdef double largest, slack
        cdef bint are_finite = True
        with nogil:
            while are_finite and self.walking_count and clock < stop:
                first = (clock - origin) % picks.shape[0]
                count = min(stop - clock, picks.shape[0] - first, self.epoch - clock % self.epoch)
                largest = self.largest_after(count, &rows.table)
                slack = slack_for(&rows.table, largest, self.stays_whole)
                are_finite = sweep(self, rows.table, Stretch(&picks[0], first, first + count, slack))
                clock += count
                self.move_on(count)
        return are_finite

    cdef double largest_after(self, Py_ssize_t visits, const Table* table) except -1 nogil:
        """No weight can be larger after so many more visits to sparse rows."""
        cdef Py_ssize_t place
        cdef int64_t updates = 0
        for place in range(self.walking_count):
            updates = max(updates, self.counters[self.walking[place], _UPDATES])
        return self.largest_at_first + (updates + visits) * self.largest_step * table.largest

    cdef int move_on(self, Py_ssize_t visits) except -1 nogil:
        cdef Py_ssize_t place
        cdef int64_t* counters
        for place in reversed(range(self.walking_count)):
            counters = &self.counters[self.walking[place], 0]
            counters[_CLOCK] += visits
            counters[_VISITS] += visits
            if counters[_CLOCK] % self.epoch == 0:
                if counters[_CLOCK] - counters[_CLEAN_SINCE] >= self.epoch:
                    self.drop(place, 0)
        return 0

    cdef int drop(self, Py_ssize_t place, Py_ssize_t visits) except -1 nogil:
        """The last walk takes this one's place."""
        self.counters[self.walking[place], _CLOCK] += visits
        self.counters[self.walking[place], _VISITS] += visits
        self.walking_count -= 1
        self.walking[place] = self.walking[self.walking_count]
        return 0


cdef inline bint correct(
    const Row* row, Walks walks, Mistake mistake, double* w, const Table* table
) except -1 nogil:
    """Returns whether the walk has reached its limit."""
    cdef Py_ssize_t k = mistake.walk, width = table.width
    cdef int64_t* counters = &walks.counters[k, 0]
    cdef double step = walks.steps[mistake.is_positive]
    if walks.is_weighted:
        step *= walks.row_weights[mistake.row]
    add_row(row, step, w, table)
    if walks.has_intercept:
        w[width] += step
    if walks.averages:
        step *= counters[_VISITS] + mistake.visits
        add_row(row, step, &walks.sums[k, 0], table)
        walks.sums[k, width] += step if walks.has_intercept else 0
    counters[_UPDATES] += 1
    counters[_LAST_ROW] = mistake.row
    counters[_CLEAN_SINCE] = counters[_CLOCK] + mistake.visits + 1
    if walks.leaves_trail:
        walks.trail[walks.trail_length] = <int32_t> mistake.row
        walks.trail_length += 1
    return counters[_UPDATES] >= counters[_UPDATE_LIMIT]


cdef inline bint sweep_alone(Row* kind, Walks walks, Table table, Stretch stretch) except -1 nogil:
    """`sweep_together` for one walk.

    No CPU foresees a mistake, so each one empties the pipeline. What comes next is therefore
    looked up beforehand.
    """
    cdef Row row, following
    cdef Py_ssize_t position, last = stretch.end - 1, k = walks.walking[0]
    cdef int32_t positive = walks.positives[k]
    cdef double* w = &walks.weights[k, 0]
    cdef const char* cells = find(&table, stretch.picks, stretch.first, last + 1, &following)
    cdef Mistake mistake
    cdef double value
    for position in range(stretch.first, last + 1):
        row = following
        take(&table, cells, &row)
        value = signed_like_score(&row, w, &table, stretch.slack)
        cells = find(&table, stretch.picks, min(position + 1, last), last + 1, &following)
        mistake = Mistake(k, stretch.picks[position], position - stretch.first, False)
        mistake.is_positive = walks.labels[mistake.row] == positive
        if unlikely(not is_finite(value)):
            return False
        if (value > 0) != mistake.is_positive:
            if unlikely(correct(&row, walks, mistake, w, &table)):
                walks.drop(0, mistake.visits + 1)
                break
    return True


cdef bint sweep_together(Row* kind, Walks walks, Table table, Stretch stretch) except -1 nogil:
    """Visit the rows, reading each once for all walks. False if a score is not finite."""
    cdef Row row
    cdef Py_ssize_t position, place, k, i
    cdef Mistake mistake
    cdef double value
    for position in range(stretch.first, stretch.end):
        read(&table, stretch.picks, position, stretch.end, &row)
        i = stretch.picks[position]
        for place in reversed(range(walks.walking_count)):
            k = walks.walking[place]
            mistake = Mistake(k, i, position - stretch.first, walks.labels[i] == walks.positives[k])
            value = signed_like_score(&row, &walks.weights[k, 0], &table, stretch.slack)
            if unlikely(not is_finite(value)):
                return False
            if (value > 0) != mistake.is_positive:
                if unlikely(correct(&row, walks, mistake, &walks.weights[k, 0], &table)):
                    walks.drop(place, mistake.visits + 1)
        if not walks.walking_count:
            break
    return True


cdef bint sweep_plain_sparse(Sparse* kind, Walks walks, Table table, Stretch stretch) except -1 nogil:
    """The compiler makes a loop for each common case, free of the questions settled here."""
    table.conversion, table.is_gathered = NULL, False
    if table.has_flags and table.is_in_order:
        table.step = 0
        return sweep_alone(kind, walks, table, stretch)
    return sweep_alone(kind, walks, table, stretch)


cdef bint sweep_as(Row* kind, Walks walks, Table table, Stretch stretch) except -1 nogil:
    if Row is SparseDoubles or Row is SparseFloats:
        if walks.walking_count == 1 and (table.has_floats or not table.conversion):
            return sweep_plain_sparse(kind, walks, table, stretch)
    if walks.walking_count == 1:
        return sweep_alone(kind, walks, table, stretch)
    return sweep_together(kind, walks, table, stretch)


cdef bint sweep(Walks walks, Table table, Stretch stretch) except -1 nogil:
    table.is_in_order = are_in_order(stretch.picks, stretch.first, stretch.end)
    if table.starts and table.has_floats:
        return sweep_as(<SparseFloats*> NULL, walks, table, stretch)
    if table.starts:
        return sweep_as(<SparseDoubles*> NULL, walks, table, stretch)
    if table.has_floats:
        return sweep_as(<DenseFloats*> NULL, walks, table, stretch)
    return sweep_as(<DenseDoubles*> NULL, walks, table, stretch)


def replay(
    Rows rows,
    const int32_t[::1] picks,
    const double[::1] steps,
    bint has_intercept,
    double[::1] weights,
    const int32_t[::1] columns,
    double[:, ::1] out,
):
    """Add steps[i] times row picks[i] to the weights, and copy their `columns` to out[i]."""
    cdef SparseDoubles sparse
    cdef DenseDoubles dense
    cdef Py_ssize_t i, j, width = rows.table.width
    with nogil:
        for i in range(picks.shape[0]):
            if rows.table.starts:
                read(&rows.table, &picks[0], i, picks.shape[0], &sparse)
                add_row(&sparse, steps[i], &weights[0], &rows.table)
            else:
                read(&rows.table, &picks[0], i, picks.shape[0], &dense)
                add_row(&dense, steps[i], &weights[0], &rows.table)
            weights[width] += steps[i] if has_intercept else 0
            for j in range(columns.shape[0]):
                out[i, j] = weights[columns[j]]
