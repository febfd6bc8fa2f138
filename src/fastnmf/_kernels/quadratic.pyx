"""Exact solutions of min h'Gh / 2 - p'h over h >= 0, for many p and one small G. float64 only.

A primal active-set method, with a problem in each lane. Lanes differ in which entries are free,
so the factorisation runs over all entries, and a held entry's pivot is inverted to 0.
"""

cimport numpy as cnp

from fastnmf._kernels.matrix cimport Matrix, at, empty, get, pieces, put, readable, writable
from fastnmf._kernels.simd cimport LANES, if_less, maximum, minimum, real, splat, total, vec
from fastnmf._kernels.team cimport run
from fastnmf._kernels.tile cimport fill

cnp.import_array()

cdef enum:
    GROUP = 4  # rows that are worked on together. Zeros pad M and L to whole groups.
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


cdef inline void eliminate(
    const Lanes* s, Py_ssize_t first, Py_ssize_t j, const vec* values
) noexcept nogil:
    """Finish column j of GROUP rows, from these values. One row alone would wait on each sum."""
    cdef vec sums[GROUP]
    cdef Py_ssize_t k
    cdef int i
    for i in range(GROUP):
        sums[i] = values[i]
    for k in range(j):
        for i in range(GROUP):
            sums[i] -= row(s, first + i)[k] * s.scaled[k]
    for i in range(GROUP):
        row(s, first + i)[j] = sums[i]


cdef inline vec minimise_free(const Problems* job, const Lanes* s, Py_ssize_t size) noexcept nogil:
    """Solve M z = p - nu 1 on the free entries, and return nu, the multiplier of sum(z) = 1."""
    cdef vec* y = row(s, size + GROUP)
    cdef vec* ones = row(s, size + GROUP + 1)
    cdef vec values[GROUP]
    cdef vec nu = splat(0), excess = splat(-1), weight = splat(0), z, one
    cdef Py_ssize_t group, i, j
    for j in range(size):
        for i in range(j):
            s.scaled[i] = row(s, j)[i] * s.inverse[i]
        for group in range(pieces(size - j, GROUP)):
            for i in range(GROUP):
                values[i] = splat(at(job.M, j, j + group * GROUP + i)[0])
            eliminate(s, j + group * GROUP, j, values)
        s.inverse[j] = s.free[j] / maximum(row(s, j)[j], splat(job.ridge))
        z, one = s.p[j], splat(1)
        for i in range(j):
            z -= y[i] * s.scaled[i]
            one -= ones[i] * s.scaled[i]
        y[j], ones[j] = z, one
        excess += one * s.inverse[j] * z
        weight += one * s.inverse[j] * one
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
    cdef vec zero = splat(0), released = zero, rounding = zero, joins
    cdef vec descent[GROUP]
    cdef Py_ssize_t group, i, k
    for k in range(size):
        rounding += s.h[k] * splat(4e-15 * job.scale)
    for group in range(pieces(size, GROUP)):
        fill(descent, GROUP, 0)
        for k in range(size):
            for i in range(GROUP):
                descent[i] -= splat(at(job.M, k, group * GROUP + i)[0]) * s.h[k]
        for i in range(GROUP):
            s.scaled[group * GROUP + i] = descent[i]
    for k in range(size):
        joins = if_less(rounding, s.p[k] - nu + s.scaled[k], arrived * (splat(1) - s.free[k]), zero)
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
    cdef Py_ssize_t size = job.M.rows, step = size + GROUP, j, k, turn
    cdef vec* v = <vec*>room
    cdef Lanes s = Lanes(
        v, v + step, v + 2 * step, v + 3 * step, v + 4 * step, v + 5 * step, v + 6 * step
    )
    cdef vec running, nu, blocked, mass
    fill(row(&s, size), GROUP * step, 0)
    for j in range(first, last):
        begin(&job, &s, size, j)
        running = splat(1)
        for turn in range(5 * size + 30):  # only rounding can make it cycle, at the optimum
            nu = minimise_free(&job, &s, size)
            blocked = jump(&job, &s, size, running) if turn < JUMPS else advance(&s, size, running)
            running -= blocked
            running = blocked + release(&job, &s, size, nu, running) if total(running) else blocked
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
    M = empty(size, size + GROUP)
    job.M = writable(M, -1, -1)
    for k in range(size):
        for i in range(size + GROUP):
            at(job.M, k, i)[0] = job.scale if job.on_simplex and i < size else 0
        at(job.M, k, k)[0] += job.ridge
    for k in range(gram.rows):
        for i in range(gram.rows):
            at(job.M, k, i)[0] += at(gram, k, i)[0]
    cdef Py_ssize_t items = pieces(job.H.columns, LANES)
    cdef Py_ssize_t vectors = (size + GROUP + 2) * (size + GROUP + 16) // 2
    run(solve_task, &job, items, <double>items * size * size * (size + 16), vectors * sizeof(vec))
