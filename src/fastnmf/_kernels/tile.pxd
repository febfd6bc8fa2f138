"""The register tile: ROWS rows of WIDE vectors, which every dense product is built from."""

from fastnmf._kernels.simd cimport (
    LANES, REGISTERS, in_register, load, prefetch, real, splat, store, totals, vec,
)

cdef enum:
    ROWS = 6
    WIDE = REGISTERS // 8  # three quarters of the registers hold the tile
    PAIRS = WIDE // 2
    TILE = ROWS * WIDE
    PANEL = WIDE * LANES


cdef inline void fill(vec* tile, int size, real value) noexcept nogil:
    cdef int i
    for i in range(size):
        tile[i] = splat(value)


cdef inline void fetch_row(const vec* row) noexcept nogil:
    cdef int line
    for line in range(max(1, WIDE * sizeof(vec) // 64)):
        prefetch(<const char*>row + 64 * line)


cdef inline void multiply_add(
    vec* tile, int rows, const real* a, Py_ssize_t row_step, Py_ssize_t depth_step,
    const vec* b, Py_ssize_t depth, const vec* later,
) noexcept nogil:
    """tile[r, :] += sum over d of a[r, d] b[d, :]. As many rows of `later`, if any, are fetched."""
    cdef Py_ssize_t d
    cdef int r, v
    cdef vec scalar
    for d in range(depth):
        if later:
            fetch_row(later + d * WIDE)
        for r in range(rows):
            scalar = splat(a[r * row_step + d * depth_step])
            for v in range(WIDE):
                tile[r * WIDE + v] += scalar * b[d * WIDE + v]


cdef inline void add_dots(
    real* sums, const vec* a, int count, Py_ssize_t a_step, const vec* b, Py_ssize_t b_step,
    Py_ssize_t panels,
) noexcept nogil:
    """sums[k, r] += the dot product of row k of a and row r of b, for `count` x ROWS pairs.

    Both are split into panels, a step apart. Up to LANES - 1 zeros are added past the end of
    `sums`.
    """
    cdef vec tile[TILE + LANES]
    cdef vec shared
    cdef Py_ssize_t _
    cdef int k, r, v, i
    fill(tile, TILE + LANES, 0)
    for _ in range(panels):
        for v in range(WIDE):
            for r in range(ROWS):
                shared = in_register(b[r * WIDE + v])
                for k in range(count):
                    tile[k * ROWS + r] += a[k * WIDE + v] * shared
        a += a_step
        b += b_step
    for i in range((count * ROWS + LANES - 1) // LANES):
        store(sums + i * LANES, load(sums + i * LANES) + totals(tile + i * LANES))


cdef inline void divide_row(vec* out, const vec* x, const vec* y) noexcept nogil:
    """out = x / y for WIDE vectors, with one division where the exponent range allows.

    A division costs as much as 30 multiplications, so invert a product and take it apart:
    1/a = b (1/ab). tiny() keeps products of four doubles, or two floats, normal.
    """
    cdef vec pair[PAIRS]
    cdef vec inverse[PAIRS]
    cdef vec whole
    cdef int i
    for i in range(PAIRS):
        pair[i] = y[2 * i] * y[2 * i + 1]
    if WIDE == 4 and sizeof(real) == 8:
        whole = splat(1) / (pair[0] * pair[PAIRS - 1])
        for i in range(PAIRS):
            inverse[i] = whole * pair[PAIRS - 1 - i]
    else:
        for i in range(PAIRS):
            inverse[i] = splat(1) / pair[i]
    for i in range(WIDE):
        out[i] = x[i] * (inverse[i // 2] * y[i ^ 1])


cdef inline void add_rows(
    vec* sums, int rows, const real* weights, Py_ssize_t stride, const vec* block, Py_ssize_t depth,
    const vec* later,
) noexcept nogil:
    """sums += weights' block, through registers."""
    cdef vec tile[TILE]
    cdef int i
    for i in range(rows * WIDE):
        tile[i] = sums[i]
    multiply_add(tile, rows, weights, 1, stride, block, depth, later)
    for i in range(rows * WIDE):
        sums[i] = tile[i]
