"""Gram matrices of factors, and the quadratic forms that they define.

Factors are a few rows of great length, on which BLAS is several times slower.
"""

cimport numpy as cnp
from libc.string cimport memset

from fastnmf._kernels.matrix cimport (
    Matrix, at, empty, flat, get, pieces, readable, start_of, workspace, writable,
)
from fastnmf._kernels.simd cimport LANES, lane, real, splat, total, vec
from fastnmf._kernels.team cimport run
from fastnmf._kernels.tile cimport PANEL, ROWS, TILE, WIDE, fill

include "panel.pxi"

cnp.import_array()

cdef enum:
    MOST_CHUNKS = 16

cdef struct Gram:
    Matrix factor
    Py_ssize_t padded, n_chunks, size
    real* partial  # for each chunk: `size` sums, in strips of ROWS rows

cdef struct Form:
    Matrix H, G, P
    double* by_panel
    double* by_column


cdef inline real* strip_sums(const Gram* job, Py_ssize_t chunk, Py_ssize_t strip) noexcept nogil:
    return job.partial + chunk * job.size + strip * ROWS * job.padded


cdef void gram_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* room) noexcept nogil:
    """Only the strips' parts up to the diagonal are formed."""
    cdef Gram job = (<Gram*>pointer)[0]
    cdef Py_ssize_t n_panels = pieces(job.factor.columns, PANEL), step = job.padded * WIDE
    cdef Py_ssize_t chunk, slab, stop, panels, p, strip, count
    cdef vec* rows = <vec*>room
    memset(strip_sums(&job, first, 0), 0, (last - first) * job.size * sizeof(real))
    fill(rows, min(SLAB, n_panels) * step, 0)
    for chunk in range(first, last):
        slab, stop = n_panels * chunk // job.n_chunks, n_panels * (chunk + 1) // job.n_chunks
        while slab < stop:
            panels = min(SLAB, stop - slab)
            for p in range(panels):
                gather(job.factor, slab + p, rows + p * step)
            for strip in range(job.padded // ROWS):
                count = min((strip + 1) * ROWS, job.factor.rows)
                add_strip(
                    strip_sums(&job, chunk, strip), count, rows, step, rows + strip * TILE, step,
                    panels,
                )
            slab += panels


def gram(factor):
    """Return factor factor'."""
    cdef Gram job
    job.factor = readable(factor, -1, -1)
    cdef Py_ssize_t rank = job.factor.rows, length = job.factor.columns, chunk, k, i
    job.padded = pieces(rank, ROWS) * ROWS
    job.size = job.padded * job.padded + LANES
    # The shape alone sets the chunks. Their sums take less memory than the factor.
    job.n_chunks = max(1, min(MOST_CHUNKS, length // max(SLAB * PANEL, job.padded)))
    cdef cnp.ndarray partial = workspace(job.n_chunks * job.size), result = empty(rank, rank)
    job.partial = start_of(partial)
    cdef double work = <double>length / LANES * job.padded * (rank / 2 + 2)
    run(gram_task, &job, job.n_chunks, work, SLAB * job.padded * WIDE * sizeof(vec))
    cdef Matrix G = writable(result, rank, rank)
    cdef double value
    for k in range(rank):
        for i in range(k + 1):
            value = 0
            for chunk in range(job.n_chunks):
                value += strip_sums(&job, chunk, k // ROWS)[i * ROWS + k % ROWS]
            at(G, k, i)[0] = at(G, i, k)[0] = value
    return result


cdef void form_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* room) noexcept nogil:
    cdef Form job = (<Form*>pointer)[0]
    cdef Py_ssize_t rank = job.H.rows, panel, j, k
    cdef vec* h = <vec*>room
    cdef vec* slopes = h + rank * WIDE  # G h - 2 p
    cdef vec value, values
    cdef int v, i
    for panel in range(first, last):
        gather(job.H, panel, h)
        for k in range(rank):
            for v in range(WIDE):
                j = panel * WIDE + v
                slopes[k * WIDE + v] = splat(-2) * get(job.P, k, j) if job.P.data else splat(0)
        add_block(slopes, rank, job.G.data, h, rank, NULL)
        values = splat(0)
        for v in range(WIDE):
            j, value = (panel * WIDE + v) * LANES, splat(0)
            for k in range(rank):
                value += h[k * WIDE + v] * slopes[k * WIDE + v]
            values += value
            if job.by_column:
                for i in range(min(LANES, job.H.columns - j)):
                    job.by_column[j + i] += lane(value, i)
        job.by_panel[panel] = total(values)


def form(H, G, P=None, add_to=None):
    """Return the sum of h'Gh - 2 p'h over the columns, and add each one's to `add_to`, in float64.

    With G = W'W and P = W'X, that is the squared error less |x|^2.
    """
    cdef Form job
    job.H = readable(H, -1, -1)
    cdef Py_ssize_t rank = job.H.rows, panel
    cdef cnp.npy_intp panels = pieces(job.H.columns, PANEL)
    if rank == 0:
        return 0.0
    job.G = readable(G, rank, rank)
    if rank > 1 and job.G.stride != rank:
        raise ValueError("a kernel needs a contiguous Gram matrix")
    job.P.data, job.by_column = NULL, NULL
    if P is not None:
        job.P = readable(P, rank, job.H.columns)
    if add_to is not None:
        job.by_column = <double*>flat(add_to, cnp.NPY_FLOAT64, job.H.columns)
    cdef cnp.ndarray sums = cnp.PyArray_EMPTY(1, &panels, cnp.NPY_FLOAT64, 0)
    job.by_panel = <double*>cnp.PyArray_DATA(sums)
    cdef double work = <double>panels * WIDE * rank * (rank + 4), value = 0
    run(form_task, &job, panels, work, 2 * rank * WIDE * sizeof(vec))
    for panel in range(panels):
        value += job.by_panel[panel]
    return value
