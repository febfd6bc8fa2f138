"""Copying a dense X into the panels that dense.pyx reads.

A strip of LANES lines of the source is converted into L1, and goes from there into the panels,
turned if its lines are columns. So any dtype and order is read once, along its own grain.
"""

cimport numpy as cnp
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.stdlib cimport llabs

from fastnmf._kernels.matrix cimport aligned, pieces
from fastnmf._kernels.simd cimport LANES, if_less, maximum, real, splat, tiny, transpose, vec
from fastnmf._kernels.team cimport run
from fastnmf._kernels.tile cimport PANEL, ROWS, WIDE

import numpy as np

cnp.import_array()

PANEL_WIDTH = PANEL
SPARE_ROWS = ROWS
DTYPES = tuple(map(np.dtype, ["f8", "f4", "i8", "i4", "i2", "u4", "u2", "u1"]))  # as in `read_line`

ctypedef fused number:
    double
    float
    int64_t
    int32_t
    int16_t
    uint32_t
    uint16_t
    uint8_t

cdef enum:
    RUN = 256  # entries in a line of a strip, and columns in an item of work
    LINE = RUN // LANES

cdef struct Copy:
    const char* source
    int dtype
    Py_ssize_t n_short, n_long, short_step, long_step  # steps are in bytes
    vec* panels
    double factor
    bint* has_negative


cdef inline bint convert(
    const number* source, Py_ssize_t step, Py_ssize_t count, double factor, real* out
) noexcept nogil:
    """out = factor source. Say whether an entry is negative, however small it becomes."""
    cdef Py_ssize_t i
    cdef int64_t negatives = 0
    cdef double x
    for i in range(count):  # the compiler makes a vector loop for contiguous entries
        x = source[i] if step == sizeof(number) else (<number*>(<char*>source + i * step))[0]
        out[i] = <real>(x * factor)
        negatives += x < 0
    return negatives != 0


cdef inline bint read_line(
    const Copy* job, const char* source, Py_ssize_t step, Py_ssize_t count, real* out
) noexcept nogil:
    if job.dtype == 0:
        return convert(<const double*>source, step, count, job.factor, out)
    if job.dtype == 1:
        return convert(<const float*>source, step, count, job.factor, out)
    if job.dtype == 2:
        return convert(<const int64_t*>source, step, count, job.factor, out)
    if job.dtype == 3:
        return convert(<const int32_t*>source, step, count, job.factor, out)
    if job.dtype == 4:
        return convert(<const int16_t*>source, step, count, job.factor, out)
    if job.dtype == 5:
        return convert(<const uint32_t*>source, step, count, job.factor, out)
    if job.dtype == 6:
        return convert(<const uint16_t*>source, step, count, job.factor, out)
    return convert(<const uint8_t*>source, step, count, job.factor, out)


cdef void read_strip(
    const Copy* job, const char* corner, Py_ssize_t lines, Py_ssize_t line_step, Py_ssize_t count,
    Py_ssize_t step, vec* strip,
) noexcept nogil:
    """Fill LANES lines with whole panels' worth of entries, and zeros past the edges of X."""
    cdef Py_ssize_t i, v, filled
    for i in range(LANES):
        filled = count if i < lines else 0
        for v in range(filled // LANES, pieces(count, PANEL) * WIDE):
            strip[i * LINE + v] = splat(0)
        if filled and read_line(job, corner + i * line_step, step, count, <real*>&strip[i * LINE]):
            job.has_negative[0] = True


cdef inline vec flushed(vec x) noexcept nogil:
    """Entries far below any model's become 0: their products would be subnormal."""
    return if_less(maximum(x, splat(0) - x), splat(1e-12 * tiny()), splat(0), x)


cdef inline void keep(const Copy* job, Py_ssize_t s, Py_ssize_t j, vec x) noexcept nogil:
    """Store vector j of row s."""
    job.panels[(j // WIDE * job.n_short + s) * WIDE + j % WIDE] = flushed(x)


cdef inline void pack_rows(const Copy* job, Py_ssize_t column, vec* strip) noexcept nogil:
    cdef Py_ssize_t count = min(RUN, job.n_long - column), band, s, rows, panel, r, v
    cdef const char* corner
    for band in range(pieces(job.n_short, LANES)):
        s = band * LANES
        rows, corner = job.n_short - s, job.source + s * job.short_step + column * job.long_step
        read_strip(job, corner, rows, job.short_step, count, job.long_step, strip)
        for panel in range(pieces(count, PANEL)):
            for r in range(min(LANES, rows)):
                for v in range(panel * WIDE, (panel + 1) * WIDE):
                    keep(job, s + r, column // LANES + v, strip[r * LINE + v])


cdef inline void pack_columns(const Copy* job, Py_ssize_t column, vec* strip) noexcept nogil:
    cdef Py_ssize_t panels = pieces(min(RUN, job.n_long - column), PANEL), j, band, s, count, v
    cdef const char* corner
    cdef vec square[LANES]
    cdef int i
    for j in range(column // LANES, column // LANES + panels * WIDE):
        for band in range(pieces(job.n_short, RUN)):
            s = band * RUN
            count = min(RUN, job.n_short - s)
            corner = job.source + s * job.short_step + j * LANES * job.long_step
            read_strip(
                job, corner, job.n_long - j * LANES, job.long_step, count, job.short_step, strip
            )
            for v in range(pieces(count, LANES)):
                for i in range(LANES):
                    square[i] = strip[i * LINE + v]
                transpose(square)
                for i in range(LANES):
                    if v * LANES + i < count:
                        keep(job, s + v * LANES + i, j, square[i])


cdef void pack_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* room) noexcept nogil:
    cdef Copy job = (<Copy*>pointer)[0]
    cdef Py_ssize_t item
    for item in range(first, last):
        if llabs(job.long_step) <= llabs(job.short_step):
            pack_rows(&job, item * RUN, <vec*>room)
        else:
            pack_columns(&job, item * RUN, <vec*>room)


def pack(cnp.ndarray X, double factor, panels):
    """Copy factor X into panels, and return whether any entry is negative.

    X is short x long, of one of DTYPES, with any strides.
    """
    cdef Copy job
    cdef bint has_negative = False
    if cnp.PyArray_NDIM(X) != 2 or not cnp.PyArray_ISBEHAVED_RO(X):
        raise ValueError("a kernel needs a 2-D array of aligned values")
    job.source, job.dtype = <char*>cnp.PyArray_DATA(X), DTYPES.index(X.dtype)
    job.n_short, job.n_long = cnp.PyArray_DIM(X, 0), cnp.PyArray_DIM(X, 1)
    job.short_step, job.long_step = cnp.PyArray_STRIDE(X, 0), cnp.PyArray_STRIDE(X, 1)
    cdef Py_ssize_t size = pieces(job.n_long, PANEL) * job.n_short * WIDE
    job.panels, job.factor, job.has_negative = aligned(panels, size), factor, &has_negative
    run(pack_task, &job, pieces(job.n_long, RUN), 4.0 * size, LANES * RUN * sizeof(real))
    return has_negative
