"""Coordinate descent on min h'Gh / 2 - p'h over h >= 0, for many p and one G.

Entry k moves to max(0, (p[k] - sum over l != k of G[k, l] h[l]) / G[k, k]). The sums for ROWS
entries are one register tile, which is then corrected as each of those entries moves.
"""

cimport numpy as cnp
from libc.string cimport memset

from fastnmf._kernels.matrix cimport (
    Matrix, at, get, pieces, put, readable, start_of, workspace, writable,
)
from fastnmf._kernels.simd cimport if_less, maximum, real, splat, tiny, vec
from fastnmf._kernels.team cimport run
from fastnmf._kernels.tile cimport PANEL, ROWS, TILE, WIDE, fill, multiply_add

cnp.import_array()

cdef struct Descent:
    Matrix H, ahead, P
    const real* coupling  # -G[k, l] / G[k, k], 0 on the diagonal, padded to whole tiles
    const real* inverse  # 1 / G[k, k]
    Py_ssize_t padded, sweeps
    real beta


cdef inline void sweep(const Descent* job, vec* h, const vec* alone) noexcept nogil:
    cdef vec tile[TILE]
    cdef vec moved, change
    cdef const real* rows
    cdef Py_ssize_t t, k
    cdef int i, r, v
    for t in range(job.padded // ROWS):
        k = t * ROWS
        rows = job.coupling + k * job.padded
        for i in range(TILE):
            tile[i] = alone[k * WIDE + i]
        multiply_add(tile, ROWS, rows, job.padded, 1, h, job.H.rows, NULL)
        for r in range(ROWS):
            for v in range(WIDE):
                # Under tiny() is 0, so that no product is subnormal.
                moved = if_less(tile[r * WIDE + v], splat(tiny()), splat(0), tile[r * WIDE + v])
                change = moved - h[(k + r) * WIDE + v]
                h[(k + r) * WIDE + v] = moved
                for i in range(r + 1, ROWS):
                    tile[i * WIDE + v] += splat(rows[i * job.padded + k + r]) * change


cdef void descend_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* room) noexcept nogil:
    cdef Descent job = (<Descent*>pointer)[0]
    cdef vec* h = <vec*>room
    cdef vec* alone = h + job.padded * WIDE  # each entry's solution if the others were 0
    cdef vec now, leap
    cdef Py_ssize_t panel, j, k, _
    cdef int v
    fill(h, 2 * job.padded * WIDE, 0)
    for panel in range(first, last):
        for k in range(job.H.rows):
            for v in range(WIDE):
                j = panel * WIDE + v
                h[k * WIDE + v] = get(job.ahead, k, j)
                alone[k * WIDE + v] = get(job.P, k, j) * splat(job.inverse[k])
        for _ in range(job.sweeps):
            sweep(&job, h, alone)
        for k in range(job.H.rows):
            for v in range(WIDE):
                j, now = panel * WIDE + v, h[k * WIDE + v]
                leap = now + splat(job.beta) * (now - get(job.H, k, j))
                put(job.H, k, j, now)
                put(job.ahead, k, j, maximum(leap, splat(0)))


def descend(H, ahead, G, P, Py_ssize_t sweeps, double beta):
    """Sweep from the start `ahead`, for each column p of P, and write the result to H.

    `ahead` becomes max(0, H + beta (H - the old H)). A row with G[k, k] = 0 is left as it is.
    """
    cdef Descent job
    job.H = writable(H, -1, -1)
    cdef Py_ssize_t rank = job.H.rows, padded = pieces(rank, ROWS) * ROWS, k, i
    job.ahead, job.P = writable(ahead, rank, job.H.columns), readable(P, rank, job.H.columns)
    cdef Matrix gram = readable(G, rank, rank)
    cdef cnp.ndarray room = workspace(padded * (padded + 1))
    cdef real* inverse = start_of(room)
    cdef real* coupling = inverse + padded
    memset(inverse, 0, padded * (padded + 1) * sizeof(real))
    for k in range(rank):
        inverse[k] = 1 / at(gram, k, k)[0] if at(gram, k, k)[0] > tiny() else 0
        for i in range(rank):
            coupling[k * padded + i] = -at(gram, k, i)[0] * inverse[k]
        coupling[k * padded + k] = inverse[k] == 0
    job.coupling, job.inverse = coupling, inverse
    job.padded, job.sweeps, job.beta = padded, sweeps, beta
    cdef Py_ssize_t panels = pieces(job.H.columns, PANEL)
    cdef double work = <double>panels * WIDE * padded * (sweeps * (rank + ROWS) + 8)
    run(descend_task, &job, panels, work, 2 * padded * WIDE * sizeof(vec))
