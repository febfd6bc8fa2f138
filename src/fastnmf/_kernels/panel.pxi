# Products of whole panels, from register tiles. They are included rather than inlined, as each
# holds a tile of every height.

from fastnmf._kernels.matrix cimport Matrix, get, pieces
from fastnmf._kernels.simd cimport real, vec
from fastnmf._kernels.tile cimport ROWS, WIDE, add_dots, add_rows

cdef enum:
    SLAB = 32 // WIDE  # panels in one dot product: enough to hide the sum across lanes


cdef void gather(Matrix factor, Py_ssize_t panel, vec* out) noexcept nogil:
    cdef Py_ssize_t k
    cdef int v
    for k in range(factor.rows):
        for v in range(WIDE):
            out[k * WIDE + v] = get(factor, k, panel * WIDE + v)


cdef void add_block(
    vec* sums, Py_ssize_t count, const real* weights, const vec* block, Py_ssize_t depth,
    const vec* later,
) noexcept nogil:
    """sums += weights' block, in tiles of nearly equal height: a thin one would stall."""
    cdef Py_ssize_t k = 0, tiles = pieces(count, ROWS), height = count // tiles, t, rows
    for t in range(tiles):
        rows = height + (t < count - height * tiles)
        if rows == 6:
            add_rows(sums + k * WIDE, 6, weights + k, count, block, depth, later)
        elif rows == 5:
            add_rows(sums + k * WIDE, 5, weights + k, count, block, depth, later)
        elif rows == 4:
            add_rows(sums + k * WIDE, 4, weights + k, count, block, depth, later)
        elif rows == 3:
            add_rows(sums + k * WIDE, 3, weights + k, count, block, depth, later)
        elif rows == 2:
            add_rows(sums + k * WIDE, 2, weights + k, count, block, depth, later)
        else:
            add_rows(sums + k * WIDE, 1, weights + k, count, block, depth, later)
        k += rows
        later = NULL


cdef void add_strip(
    real* sums, Py_ssize_t count, const vec* weights, Py_ssize_t weights_step, const vec* strip,
    Py_ssize_t step, Py_ssize_t panels,
) noexcept nogil:
    """sums += weights strip', in tiles of nearly equal width. Panels are a step apart."""
    cdef Py_ssize_t tiles = pieces(count, WIDE), width = count // tiles, t, columns
    for t in range(tiles):
        columns = width + (t < count - width * tiles)
        if WIDE > 2 and columns == 4:
            add_dots(sums, weights, 4, weights_step, strip, step, panels)
        elif WIDE > 2 and columns == 3:
            add_dots(sums, weights, 3, weights_step, strip, step, panels)
        elif columns == 2:
            add_dots(sums, weights, 2, weights_step, strip, step, panels)
        else:
            add_dots(sums, weights, 1, weights_step, strip, step, panels)
        sums += columns * ROWS
        weights += columns * WIDE
