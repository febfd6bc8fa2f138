"""Copying a dense X into the panels that dense.pyx reads."""

cimport numpy as cnp

from fastnmf._kernels.matrix cimport aligned, pieces, real_type
from fastnmf._kernels.simd cimport (
    LANES, if_less, lane, load, maximum, minimum, real, splat, tiny, transpose, vec,
)
from fastnmf._kernels.team cimport run
from fastnmf._kernels.tile cimport PANEL, ROWS, WIDE

import numpy as np

cnp.import_array()

PANEL_WIDTH = PANEL
SPARE_ROWS = ROWS

cdef enum:
    GROUP = 256 // PANEL  # panels in one item of work: a run of the source worth prefetching

cdef struct Copy:
    const real* source
    Py_ssize_t n_short, n_long, short_step, long_step
    vec* panels
    real* extremes
    real factor


cdef inline void read_square(
    const Copy* job, Py_ssize_t s, Py_ssize_t column, vec* square
) noexcept nogil:
    """LANES rows of LANES columns, with zeros past the edges of X."""
    cdef const real* corner = job.source + s * job.short_step + column * job.long_step
    cdef Py_ssize_t rows = job.n_short - s, columns = job.n_long - column
    cdef real line[LANES]
    cdef int r, c
    if min(rows, columns) >= LANES and job.long_step == 1:
        for r in range(LANES):
            square[r] = load(corner + r * job.short_step)
    elif min(rows, columns) >= LANES and job.short_step == 1:
        for c in range(LANES):
            square[c] = load(corner + c * job.long_step)
        transpose(square)
    else:
        for r in range(LANES):
            for c in range(LANES):
                line[c] = 0
                if r < rows and c < columns:
                    line[c] = corner[r * job.short_step + c * job.long_step]
            square[r] = load(line)


cdef void pack_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* _) noexcept nogil:
    cdef Copy job = (<Copy*>pointer)[0]
    cdef Py_ssize_t n_vectors = pieces(job.n_long, PANEL) * WIDE, group, i, j, r, s, width
    cdef Py_ssize_t height = pieces(job.n_short, LANES), outer, inner
    cdef bint across = job.short_step != 1  # follow the source's order
    cdef vec square[LANES]
    cdef vec deficit, high
    for group in range(first, last):
        deficit = high = splat(0)
        width = min(GROUP * WIDE, n_vectors - group * GROUP * WIDE)
        for outer in range(height if across else width):
            for inner in range(width if across else height):
                s = (outer if across else inner) * LANES
                j = (inner if across else outer) + group * GROUP * WIDE
                read_square(&job, s, j * LANES, square)
                for r in range(LANES):
                    deficit += minimum(splat(0), square[r])  # NaN if the entry is
                    high = maximum(high, square[r])
                    if s + r < job.n_short:
                        job.panels[(j // WIDE * job.n_short + s + r) * WIDE + j % WIDE] = square[r]
        for i in range(LANES):
            job.extremes[2 * group * LANES + i] = lane(deficit, i)
            job.extremes[(2 * group + 1) * LANES + i] = lane(high, i)


def pack(cnp.ndarray X, panels):
    """Copy X, short x long with any strides, into panels.

    Return whether any entry is negative, and the largest entry, which is NaN if any entry is.
    """
    cdef Copy job
    cdef Py_ssize_t item = sizeof(real)
    if cnp.PyArray_NDIM(X) != 2 or cnp.PyArray_TYPE(X) != real_type():
        raise TypeError("a kernel needs 2-D arrays of its own dtype")
    if not cnp.PyArray_ISBEHAVED_RO(X):
        raise ValueError("a kernel needs aligned values")
    job.source = <real*>cnp.PyArray_DATA(X)
    job.n_short, job.n_long = cnp.PyArray_DIM(X, 0), cnp.PyArray_DIM(X, 1)
    job.short_step = cnp.PyArray_STRIDE(X, 0) // item
    job.long_step = cnp.PyArray_STRIDE(X, 1) // item
    cdef Py_ssize_t size = pieces(job.n_long, PANEL) * job.n_short * WIDE
    cdef Py_ssize_t groups = pieces(job.n_long, GROUP * PANEL)
    job.panels = aligned(panels, size)
    extremes = np.empty((groups, 2, LANES), X.dtype)
    job.extremes = <real*>cnp.PyArray_DATA(extremes)
    run(pack_task, &job, groups, 4.0 * size, 0)
    return bool(extremes.min() < 0), float(extremes.max())


cdef void scale_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* _) noexcept nogil:
    cdef Copy job = (<Copy*>pointer)[0]
    cdef vec x, zero = splat(0), negligible = splat(1e-12 * tiny())
    cdef Py_ssize_t i
    for i in range(first, last):
        x = job.panels[i] * splat(job.factor)
        job.panels[i] = if_less(maximum(x, zero - x), negligible, zero, x)


def scale(panels, double factor):
    """panels *= factor. Entries far below any model's become 0: their products are subnormal."""
    cdef Copy job
    cdef Py_ssize_t size = panels.size // LANES
    job.panels, job.factor = aligned(panels, size), factor
    run(scale_task, &job, size, 2.0 * size, 0)
