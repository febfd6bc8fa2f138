"""Projections of the form c max(y - t, 0): on the simplex, and on a given sparseness.

Neither sorts. Each finds the t that suits the entries still above it, until none drops out.
y's largest entry is subtracted first, so that nothing is lost to a large common part.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, sqrt

from fastnmf._kernels.matrix cimport (
    Matrix, at, get, pieces, put, readable, start_of, workspace, writable,
)
from fastnmf._kernels.simd cimport (
    LANES, if_less, lane, maximum, real, splat, total, vec,
)
from fastnmf._kernels.team cimport run

cnp.import_array()

cdef struct Projection:
    Matrix source, out
    bint equality
    bint* is_finite

cdef struct Moments:  # of the entries above a level
    vec count, sum, squares


cdef inline Moments above(const vec* y, Py_ssize_t size, vec peak, vec level) noexcept nogil:
    cdef vec zero = splat(0), kept
    cdef Moments m = Moments(zero, zero, zero)
    cdef Py_ssize_t i
    for i in range(size):
        m.count += if_less(level, y[i] - peak, splat(1), zero)
        kept = if_less(level, y[i] - peak, y[i] - peak, zero)
        m.sum += kept
        m.squares += kept * kept
    return m


cdef inline vec peak_of(const vec* y, Py_ssize_t size, bint across) noexcept nogil:
    """The largest entry of each lane, or of all if one vector lies `across` the lanes."""
    cdef vec peak = y[0]
    cdef Py_ssize_t i
    for i in range(size):
        peak = maximum(peak, y[i])
    if across:
        for i in range(LANES):
            peak = maximum(peak, splat(lane(peak, i)))
    return peak


cdef inline void to_simplex(
    const Projection* job, vec* y, Py_ssize_t size, bint across
) noexcept nogil:
    cdef vec peak = peak_of(y, size, across), level = splat(-1), before = splat(0)
    cdef Moments m
    cdef Py_ssize_t i
    while True:
        m = above(y, size, peak, level)
        if across:
            m.count, m.sum = splat(total(m.count)), splat(total(m.sum))
        if total((m.count - before) * (m.count - before)) == 0:
            break
        level, before = maximum((m.sum - splat(1)) / m.count, level), m.count
    if not job.equality:  # where t < 0, clipping is enough
        before = peak + level
        peak = if_less(before, splat(0), splat(0), peak)
        level = if_less(before, splat(0), splat(0), level)
    for i in range(size):
        y[i] = maximum(y[i] - peak - level, splat(0))


cdef inline Py_ssize_t read_row(Matrix a, Py_ssize_t k, vec* y) noexcept nogil:
    """Copy a row, and return its number of vectors."""
    cdef Py_ssize_t size = pieces(a.columns, LANES), i
    for i in range(size):
        y[i] = get(a, k, i)
    return size


cdef inline void pad(vec* y, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(length, pieces(length, LANES) * LANES):
        (<real*>y)[i] = -INFINITY


cdef inline void check(const Projection* job, const vec* y, Py_ssize_t size) noexcept nogil:
    cdef vec zero = splat(0)
    cdef Py_ssize_t i
    for i in range(size):
        zero += y[i] * splat(0)
    if total(zero) != 0:
        job.is_finite[0] = False


cdef void columns_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* room) noexcept nogil:
    cdef Projection job = (<Projection*>pointer)[0]
    cdef vec* y = <vec*>room
    cdef Py_ssize_t j, k
    for j in range(first, last):
        for k in range(job.out.rows):
            y[k] = get(job.source, k, j)
        check(&job, y, job.out.rows)
        to_simplex(&job, y, job.out.rows, False)
        for k in range(job.out.rows):
            put(job.out, k, j, y[k])


cdef void rows_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* room) noexcept nogil:
    cdef Projection job = (<Projection*>pointer)[0]
    cdef vec* y = <vec*>room
    cdef Py_ssize_t size, j, k
    for k in range(first, last):
        size = read_row(job.source, k, y)
        check(&job, y, size)
        pad(y, job.out.columns)
        to_simplex(&job, y, size, True)
        for j in range(size):
            put(job.out, k, j, y[j])


cdef void short_rows_task(
    void* pointer, Py_ssize_t first, Py_ssize_t last, void* room
) noexcept nogil:
    """Rows too short to fill vectors get a lane each."""
    cdef Projection job = (<Projection*>pointer)[0]
    cdef real* y = <real*>room
    cdef Py_ssize_t group, i, k, size = job.out.columns, final = job.out.rows - 1
    for group in range(first, last):
        for k in range(size):
            for i in range(LANES):
                y[k * LANES + i] = at(job.source, min(group * LANES + i, final), k)[0]
        check(&job, <vec*>y, size)
        to_simplex(&job, <vec*>y, size, False)
        for i in range(min(LANES, job.out.rows - group * LANES)):
            for k in range(size):
                at(job.out, group * LANES + i, k)[0] = y[k * LANES + i]


def simplex(A, int axis, bint equality, out):
    """Project A's columns (axis 0) or rows on {h >= 0, sum h <= 1}, or on sum h = 1.

    Return whether A is finite, as it must be.
    """
    cdef Projection job
    cdef bint is_finite = True
    job.source, job.equality, job.is_finite = readable(A, -1, -1), equality, &is_finite
    job.out = writable(out, job.source.rows, job.source.columns)
    cdef Py_ssize_t rows = job.out.rows, columns = job.out.columns
    cdef double work = 2.0 * rows * columns / LANES  # low, as one call must pay to wake the team
    if axis == 0:
        run(columns_task, &job, pieces(columns, LANES), work, rows * sizeof(vec))
    elif columns < 8 * LANES:
        run(short_rows_task, &job, pieces(rows, LANES), work, columns * sizeof(vec))
    else:
        run(rows_task, &job, rows, work, (columns + LANES) * sizeof(real))
    return is_finite


cdef real sparse_level(vec* y, Py_ssize_t size, real ratio, vec* peak) noexcept nogil:
    """The t at which v = max(y - peak - t, 0) has |v|_1 = ratio |v|_2.

    For k entries of mean u and centred sum of squares V, t = u - ratio sqrt(V / k (k - ratio^2)).
    """
    cdef real level = -INFINITY, before = 0, count, mean, spread
    cdef real* entries = <real*>y
    cdef Moments m
    cdef Py_ssize_t i
    while True:
        m = above(y, size, peak[0], splat(level))
        count = total(m.count)
        if count == before:
            return level
        mean = total(m.sum) / count
        spread = total(m.squares) - count * mean * mean
        if spread > 0 and count > ratio * ratio * (1 + 1e-13):
            level = max(level, mean - ratio * sqrt(spread / (count * (count - ratio * ratio))))
            before = count
            continue
        # Either the entries left must all be equal, or they tie and the earlier ones are favoured.
        for i in range(size * LANES):
            if entries[i] - lane(peak[0], 0) > level:
                entries[i] = -i if count > ratio * ratio * (1 + 1e-13) else 0
            else:
                entries[i] = -INFINITY
        peak[0], level, before = peak_of(y, size, True), -INFINITY, 0
        if count <= ratio * ratio * (1 + 1e-13):
            return -1


def hoyer(Y, double ratio, out):
    """Write the unit vector >= 0 with L1 norm `ratio` that is nearest to each row of Y.

    An entry of minus infinity stays 0. A row needs ratio^2 other entries, and no NaN.
    """
    cdef Matrix source = readable(Y, -1, -1), result = writable(out, source.rows, source.columns)
    cdef cnp.ndarray room = workspace(source.columns + LANES)
    cdef vec* y = <vec*>start_of(room)
    cdef vec peak, level, scale
    cdef Py_ssize_t size, j, k
    with nogil:
        for k in range(source.rows):
            size = read_row(source, k, y)
            pad(y, source.columns)
            peak = peak_of(y, size, True)
            level, scale = splat(sparse_level(y, size, ratio, &peak)), splat(0)
            for j in range(size):
                y[j] = maximum(y[j] - peak - level, splat(0))
                scale += y[j] * y[j]
            scale = splat(1 / sqrt(total(scale)))
            for j in range(size):
                put(result, k, j, y[j] * scale)
