# build: for each instruction set
"""Matrix factorisation by gradient descent, a rating at a time (Koren, Bell and Volinsky, 2009).

A row of factors is padded with zeros to whole blocks, and zeros stay zeros. Sums are taken in
`BLOCK` lanes on every CPU, so all builds give the same bits. Nothing is checked here: see
`fastml.factorization`.
"""

from libc.stdint cimport int32_t

cdef extern from *:
    void __builtin_prefetch(const void*) nogil

cpdef enum:
    BLOCK = 8

cdef enum:
    AHEAD = 4  # ratings between asking for a row and using it
    LINE = 16  # floats in a cache line


cdef inline float dot(const float* p, const float* q, Py_ssize_t width) noexcept nogil:
    cdef float[BLOCK] sums
    cdef Py_ssize_t block, lane
    for lane in range(BLOCK):
        sums[lane] = 0
    for block in range(width // BLOCK):
        for lane in range(BLOCK):
            sums[lane] = sums[lane] + p[block * BLOCK + lane] * q[block * BLOCK + lane]
    for lane in range(4):
        sums[lane] = sums[lane] + sums[lane + 4]
    return (sums[0] + sums[2]) + (sums[1] + sums[3])


cdef inline void pull_together(
    float* p, float* q, Py_ssize_t width, float kept, float step
) noexcept nogil:
    cdef Py_ssize_t j
    cdef float a, b
    for j in range(width):
        a, b = p[j], q[j]
        p[j] = kept * a + step * b
        q[j] = kept * b + step * a


cdef inline void prefetch(const float* row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t line
    for line in range((width + LINE - 1) // LINE):
        __builtin_prefetch(row + line * LINE)


cdef class Factors:
    """rating ≈ user's bias + item's bias + user's factors · item's factors."""

    cdef float[:, ::1] P, Q
    cdef float[::1] user_biases, item_biases

    def __init__(
        self, float[:, ::1] P, float[::1] user_biases, float[:, ::1] Q, float[::1] item_biases
    ):
        self.P, self.user_biases, self.Q, self.item_biases = P, user_biases, Q, item_biases

    def descend(
        self, const int32_t[::1] users, const int32_t[::1] items, const float[::1] ratings,
        float rate, float kept,
    ):
        """One update for each rating, in order. Returns the sum of the squared errors.

        `kept` is what the penalty leaves of a parameter: 1 - rate × alpha.
        """
        cdef Py_ssize_t i, count = ratings.shape[0], width = self.P.shape[1]
        cdef float* P = &self.P[0, 0]
        cdef float* Q = &self.Q[0, 0]
        cdef float* p
        cdef float* q
        cdef float* b
        cdef float* c
        cdef float error
        cdef double loss = 0
        with nogil:
            for i in range(count):
                if i + AHEAD < count:
                    prefetch(P + users[i + AHEAD] * width, width)
                    prefetch(Q + items[i + AHEAD] * width, width)
                p, b = P + users[i] * width, &self.user_biases[users[i]]
                q, c = Q + items[i] * width, &self.item_biases[items[i]]
                error = (ratings[i] - b[0] - c[0]) - dot(p, q, width)
                loss += error * error
                b[0] = kept * b[0] + rate * error
                c[0] = kept * c[0] + rate * error
                pull_together(p, q, width, kept, rate * error)
        return loss


def estimate(
    const float[:, ::1] P, const float[::1] user_biases,
    const float[:, ::1] Q, const float[::1] item_biases,
    const int32_t[::1] users, const int32_t[::1] items, double[::1] out,
):
    """A user or an item numbered -1 is unknown: its bias and its factors are zero."""
    cdef Py_ssize_t i
    cdef double total
    with nogil:
        for i in range(out.shape[0]):
            total = user_biases[users[i]] if users[i] >= 0 else 0
            if items[i] >= 0:
                total += item_biases[items[i]]
                if users[i] >= 0:
                    total += dot(&P[users[i], 0], &Q[items[i], 0], P.shape[1])
            out[i] = total
