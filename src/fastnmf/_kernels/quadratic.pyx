"""Exact solutions of min h'Gh / 2 - p'h over h >= 0, for many p and one small G. float64 only.

A primal active-set method, with a problem in each lane. Lanes differ in which entries are free,
so the factorisation runs over all entries, and a held entry's pivot is inverted to 0.
"""

cimport numpy as cnp

from fastnmf._kernels.matrix cimport Matrix, at, get, pieces, put, readable, writable
from fastnmf._kernels.simd cimport LANES, if_less, maximum, minimum, real, splat, total, vec
from fastnmf._kernels.team cimport run

import numpy as np

cnp.import_array()

cdef enum:
    JUMPS = 10  # they mostly find the zeros at once, but could cycle

cdef struct Problems:
    Matrix H, P, M  # M is G, with the terms that `solve` adds
    bint on_simplex
    real scale, ridge

cdef struct Lanes:
    vec* h  # the current point, always feasible
    vec* p
    vec* free  # 1 or 0
    vec* z  # the minimiser over the free entries
    vec* inverse  # of the pivots
    vec* scaled
    vec* lower  # rows of L D, packed, and then those of the right-hand sides p and 1


cdef inline vec* row(const Lanes* s, Py_ssize_t i) noexcept nogil:
    return s.lower + i * (i + 1) // 2


cdef inline vec eliminate(vec value, const vec* a, const vec* b, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        value -= a[k] * b[k]
    return value


cdef inline vec minimise_free(const Problems* job, const Lanes* s, Py_ssize_t size) noexcept nogil:
    """Solve M z = p - nu 1 on the free entries, and return nu, the multiplier of sum(z) = 1."""
    cdef vec* y = row(s, size)
    cdef vec* ones = row(s, size + 1)
    cdef vec nu = splat(0), excess = splat(-1), weight = splat(0), z
    cdef Py_ssize_t i, j
    for j in range(size):
        for i in range(j):
            s.scaled[i] = row(s, j)[i] * s.inverse[i]
        for i in range(j, size):
            row(s, i)[j] = eliminate(splat(at(job.M, j, i)[0]), row(s, i), s.scaled, j)
        s.inverse[j] = s.free[j] / maximum(row(s, j)[j], splat(job.ridge))
        y[j] = eliminate(s.p[j], y, s.scaled, j)
        if job.on_simplex:
            ones[j] = eliminate(splat(1), ones, s.scaled, j)
            excess += ones[j] * s.inverse[j] * y[j]
            weight += ones[j] * s.inverse[j] * ones[j]
    if job.on_simplex:
        nu = excess / weight
        for j in range(size):
            y[j] -= nu * ones[j]
    for i in range(size - 1, -1, -1):
        z = s.z[i] = y[i] * s.inverse[i]
        for j in range(i):
            y[j] -= row(s, i)[j] * z
    return nu


cdef inline vec advance(const Lanes* s, Py_ssize_t size, vec running) noexcept nogil:
    """Move h toward z, and hold the entries that reach 0 on the way. Return 1 where any did."""
    cdef vec zero = splat(0), one = splat(1), step = one, blocked = zero, stops, moved
    cdef vec* reach = s.scaled
    cdef Py_ssize_t k
    for k in range(size):
        reach[k] = if_less(s.z[k], zero, s.h[k] / (s.h[k] - s.z[k]), splat(2))
        step = minimum(step, reach[k])
    for k in range(size):
        stops = if_less(step, reach[k], zero, running)
        moved = if_less(step, one, s.h[k] + step * (s.z[k] - s.h[k]), s.z[k])
        s.h[k] = if_less(zero, running, maximum(moved, zero) * (one - stops), s.h[k])
        s.free[k] -= stops
        blocked = maximum(blocked, stops)
    return blocked


cdef inline vec jump(
    const Problems* job, const Lanes* s, Py_ssize_t size, vec running
) noexcept nogil:
    """Do as `advance` does, but hold all entries that z has below 0. The objective may rise."""
    cdef vec zero = splat(0), blocked = zero, mass = zero, scale = splat(1), stops
    cdef Py_ssize_t k
    for k in range(size):
        stops = if_less(s.z[k], zero, running, zero)
        s.free[k] -= stops
        blocked = maximum(blocked, stops)
        mass += maximum(s.z[k], zero)
    if job.on_simplex:
        scale = if_less(zero, blocked, splat(1) / maximum(mass, splat(1)), scale)
    for k in range(size):
        s.h[k] = if_less(zero, running, maximum(s.z[k], zero) * scale, s.h[k])
    return blocked


cdef inline vec release(
    const Problems* job, const Lanes* s, Py_ssize_t size, vec nu, vec arrived
) noexcept nogil:
    """Free every held entry that would lower the objective. Return 1 where there is one."""
    cdef vec zero = splat(0), released = zero, rounding = zero, descent, joins
    cdef Py_ssize_t i, k
    for k in range(size):
        rounding += s.h[k] * splat(4e-15 * job.scale)
    for k in range(size):
        descent = s.p[k] - nu
        for i in range(size):
            descent -= splat(at(job.M, k, i)[0]) * s.h[i]
        joins = if_less(rounding, descent, arrived * (splat(1) - s.free[k]), zero)
        s.free[k] += joins
        released = maximum(released, joins)
    return released


cdef inline void begin(
    const Problems* job, const Lanes* s, Py_ssize_t size, Py_ssize_t j
) noexcept nogil:
    """Load vector j of the problems, and make its start feasible."""
    cdef Py_ssize_t rank = job.H.rows, k
    cdef vec zero = splat(0), mass = zero
    for k in range(rank):
        s.h[k], s.p[k] = maximum(get(job.H, k, j), zero), get(job.P, k, j)
        mass += s.h[k]
    if size > rank:
        s.h[rank], s.p[rank] = if_less(mass, splat(1 - 1e-14), splat(1) - mass, zero), zero
        mass += s.h[rank]
    for k in range(size):
        if job.on_simplex:
            s.h[k] = if_less(zero, mass, s.h[k] / mass, splat(1.0 / size))
            s.p[k] += splat(job.scale)
        s.p[k] += splat(job.ridge) * s.h[k]
        s.free[k] = if_less(zero, s.h[k], splat(1), zero)


cdef void solve_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* room) noexcept nogil:
    cdef Problems job = (<Problems*>pointer)[0]
    cdef Py_ssize_t size = job.M.rows, j, k, turn
    cdef vec* v = <vec*>room
    cdef Lanes s = Lanes(
        v, v + size, v + 2 * size, v + 3 * size, v + 4 * size, v + 5 * size, v + 6 * size
    )
    cdef vec running, nu, blocked, mass
    for j in range(first, last):
        begin(&job, &s, size, j)
        running = splat(1)
        for turn in range(5 * size + 30):  # only rounding can make it cycle, at the optimum
            nu = minimise_free(&job, &s, size)
            blocked = jump(&job, &s, size, running) if turn < JUMPS else advance(&s, size, running)
            running = blocked + release(&job, &s, size, nu, running - blocked)
            if total(running) == 0:
                break
        mass = splat(1 - job.on_simplex)  # a p far larger than G costs the sum its last digits
        for k in range(size * job.on_simplex):
            mass += s.h[k]
        for k in range(job.H.rows):
            put(job.H, k, j, if_less(splat(0), mass, s.h[k] / mass, splat(1.0 / size)))


def solve(H, G, P, constraint=None):
    """Overwrite each column of H, which is its start, with the minimiser for that column of P.

    `constraint` is None, "sum<=1" or "sum=1". A slack entry turns the second into the third, on
    which adding a multiple of 11' to G changes nothing but its condition. As G may still be
    singular, 1e-12 max(G) |h - start|^2 / 2 is added too: unlike a ridge, it moves no fixed point.
    """
    cdef Problems job
    job.H = writable(H, -1, -1)
    job.P = readable(P, job.H.rows, job.H.columns)
    cdef Matrix gram = readable(G, job.H.rows, job.H.rows)
    cdef Py_ssize_t size = gram.rows + (constraint == "sum<=1"), i, k
    job.on_simplex, job.scale = constraint is not None, 0
    for k in range(gram.rows):
        job.scale = max(job.scale, at(gram, k, k)[0])
    job.scale = job.scale if job.scale > 1e-200 else 1
    job.ridge = 1e-12 * job.scale
    M = np.full((size, size), job.scale * job.on_simplex)
    job.M = writable(M, size, size)
    for k in range(size):
        at(job.M, k, k)[0] += job.ridge
    for k in range(gram.rows):
        for i in range(gram.rows):
            at(job.M, k, i)[0] += at(gram, k, i)[0]
    cdef Py_ssize_t items = pieces(job.H.columns, LANES), vectors = (size + 2) * (size + 16) // 2
    run(solve_task, &job, items, <double>items * size * size * (size + 16), vectors * sizeof(vec))
