# build: for each instruction set
"""Viterbi's best path, and the averaged structured perceptron (Collins, 2002).

All weights lie in one table with a column for each tag, padded to whole blocks. Its rows are the
features, then the tags (the score of each tag after that one), then `EXTRA_ROWS`. Nothing is
checked here: see `fastml.tagging`.
"""

from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t

import numpy as np

cpdef enum:
    BLOCK = 4  # columns summed at once
    EXTRA_ROWS = 3  # the score of a tag anywhere, first in a sequence, last in a sequence


cdef struct Rows:
    const double* values
    const int32_t* columns  # NULL: dense
    const int64_t* starts


cdef struct Table:
    double* features
    double* transitions
    double* anywhere
    double* first
    double* last
    Py_ssize_t tags
    Py_ssize_t width


cdef Table split(const double[:, ::1] weights, Py_ssize_t tags) noexcept:
    cdef Py_ssize_t width = weights.shape[1]
    cdef double* start = <double*> &weights[0, 0]
    cdef double* extra = start + (weights.shape[0] - EXTRA_ROWS) * width
    return Table(start, extra - tags * width, extra, extra + width, extra + 2 * width, tags, width)


cdef inline void score_row(
    const Table* table, const Rows* rows, Py_ssize_t row, double* out
) noexcept nogil:
    cdef Py_ssize_t block, entry, lane, start = rows.starts[row], stop = rows.starts[row + 1]
    cdef double[BLOCK] sums
    cdef const double* line
    for block in range(table.width // BLOCK):
        for lane in range(BLOCK):
            sums[lane] = table.anywhere[block * BLOCK + lane]
        for entry in range(start, stop):
            line = table.features + block * BLOCK
            line += table.width * (rows.columns[entry] if rows.columns else entry - start)
            for lane in range(BLOCK):
                sums[lane] = sums[lane] + rows.values[entry] * line[lane]
        for lane in range(BLOCK):
            out[block * BLOCK + lane] = sums[lane]


cdef inline void add_best_step(
    const Table* table, const double* before, double* best, double* out
) noexcept nogil:
    """out[j] += max over i of before[i] + transitions[i, j]. `best` is scratch."""
    cdef Py_ssize_t i, j, width = table.width
    cdef const double* line
    cdef double a, b, c, d
    for j in range(width):
        best[j] = before[0] + table.transitions[j]
    for i in range(1, table.tags - 3, 4):  # four at once, to spare loads and stores of `best`
        line = table.transitions + i * width
        a, b, c, d = before[i], before[i + 1], before[i + 2], before[i + 3]
        for j in range(width):
            best[j] = larger(
                larger(larger(a + line[j], b + line[width + j]), best[j]),
                larger(c + line[2 * width + j], d + line[3 * width + j]),
            )
    for i in range(table.tags - (table.tags - 1) % 4, table.tags):
        a, line = before[i], table.transitions + i * width
        for j in range(width):
            best[j] = larger(a + line[j], best[j])
    for j in range(width):
        out[j] += best[j]


cdef inline double larger(double a, double b) noexcept nogil:
    return a if a > b else b


cdef inline int32_t best_tag(
    const double* scores, const double* bonuses, Py_ssize_t step, Py_ssize_t tags
) noexcept nogil:
    """The first of the tags with the highest score plus bonus."""
    cdef int32_t tag, winner = 0
    cdef double score, best = scores[0] + bonuses[0]
    for tag in range(1, tags):
        score = scores[tag] + bonuses[tag * step]
        winner = tag if score > best else winner
        best = larger(score, best)
    return winner


cdef bint best_path(
    const Table* table, const Rows* rows, Py_ssize_t start, Py_ssize_t length,
    double* lattice, int32_t* path,
) noexcept nogil:
    """Returns whether the scores stayed finite.

    The way back finds each predecessor anew, which leaves the way forward without branches.
    """
    cdef Py_ssize_t t, j, width = table.width
    cdef double* scores = lattice
    cdef double check = 0
    score_row(table, rows, start, scores)
    for j in range(width):
        scores[j] += table.first[j]
    for t in range(1, length):
        scores += width
        score_row(table, rows, start + t, scores)
        add_best_step(table, scores - width, scores + width, scores)
    for j in range(table.tags):
        check += scores[j]
    path[length - 1] = best_tag(scores, table.last, 1, table.tags)
    for t in range(length - 1, 0, -1):
        scores -= width
        path[t - 1] = best_tag(scores, table.transitions + path[t], width, table.tags)
    return isfinite(check)


cdef void add_difference(
    Table* table, const Rows* rows, Py_ssize_t start, Py_ssize_t length,
    const int32_t* right, const int32_t* wrong, double step,
) noexcept nogil:
    """Add `step` times the features of the right path, less those of the wrong one."""
    cdef Py_ssize_t t, entry, first, width = table.width
    cdef double* line
    for t in range(length):
        if t and (right[t] != wrong[t] or right[t - 1] != wrong[t - 1]):
            table.transitions[right[t - 1] * width + right[t]] += step
            table.transitions[wrong[t - 1] * width + wrong[t]] -= step
        if right[t] == wrong[t]:
            continue
        shift(table.anywhere, right[t], wrong[t], step)
        if t == 0:
            shift(table.first, right[t], wrong[t], step)
        if t == length - 1:
            shift(table.last, right[t], wrong[t], step)
        first = rows.starts[start + t]
        for entry in range(first, rows.starts[start + t + 1]):
            line = table.features + width * (rows.columns[entry] if rows.columns else entry - first)
            shift(line, right[t], wrong[t], step * rows.values[entry])


cdef inline void shift(double* line, int32_t to, int32_t away, double amount) noexcept nogil:
    line[to] += amount
    line[away] -= amount


cdef class Sequences:
    """Rows as in CSR (`columns` is None if they are dense); sequence s is edges[s]:edges[s + 1]."""

    cdef Rows rows
    cdef const int64_t[::1] edges
    cdef Py_ssize_t longest
    cdef object owners

    def __init__(
        self, const double[::1] values, const int32_t[::1] columns, const int64_t[::1] starts,
        const int64_t[::1] edges,
    ):
        self.owners, self.edges = (values, columns, starts), edges
        self.longest = np.diff(edges).max()
        self.rows = Rows(NULL, NULL, &starts[0])
        if values.shape[0]:
            self.rows.values = &values[0]
            if columns is not None:
                self.rows.columns = &columns[0]

    def decode(
        self, const double[:, ::1] weights, Py_ssize_t tags, Py_ssize_t first, Py_ssize_t stop,
        int32_t[::1] out,
    ):
        """Write the best paths of sequences first to stop. Returns whether scores were finite."""
        cdef Table table = split(weights, tags)
        cdef double[::1] lattice = np.empty((self.longest + 1) * table.width)
        cdef Py_ssize_t s, start, length
        cdef bint is_finite = True
        with nogil:
            for s in range(first, stop):
                start, length = self.edges[s], self.edges[s + 1] - self.edges[s]
                is_finite &= best_path(&table, &self.rows, start, length, &lattice[0], &out[start])
        return is_finite

    def learn(
        self, double[:, ::1] weights, double[:, ::1] lags, Py_ssize_t tags,
        const int32_t[::1] labels, const int64_t[::1] order, int64_t visits,
    ):
        """Visit the sequences in `order`. Returns the wrong tags, or -1 if scores overflowed.

        `lags` sums each update times the visits before it, so the mean of the weights over n
        visits is weights - lags / n (Daumé, 2006).
        """
        cdef Table table = split(weights, tags), lagging = split(lags, tags)
        cdef double[::1] lattice = np.empty((self.longest + 1) * table.width)
        cdef int32_t[::1] guesses = np.empty(self.longest, np.int32)
        cdef int32_t* path = &guesses[0]
        cdef const int32_t* right
        cdef Py_ssize_t i, t, start, length, wrong, mistakes = 0
        with nogil:
            for i in range(order.shape[0]):
                start = self.edges[order[i]]
                length, right = self.edges[order[i] + 1] - start, &labels[start]
                if not best_path(&table, &self.rows, start, length, &lattice[0], path):
                    mistakes = -1
                    break
                wrong = 0
                for t in range(length):
                    wrong += path[t] != right[t]
                if wrong:
                    mistakes += wrong
                    add_difference(&table, &self.rows, start, length, right, path, 1)
                    add_difference(&lagging, &self.rows, start, length, right, path, visits + i)
        return mistakes
