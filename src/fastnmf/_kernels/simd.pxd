"""Vectors. Cython is told that `vec` is a number, so + - * / reach the C compiler as written."""

cdef extern from "simd.h" nogil:
    ctypedef double real
    ctypedef double vec

    enum:
        LANES
        NEAR
        REGISTERS

    vec splat(real x)
    vec load(const real* p)
    void store(real* p, vec v)
    vec load_part(const real* p, Py_ssize_t count)
    void store_part(real* p, Py_ssize_t count, vec v)
    real lane(vec v, int i)
    void prefetch(const void* p)
    void in_memory(const void* p)
    vec if_less(vec a, vec b, vec yes, vec no)
    vec maximum(vec a, vec b)
    vec minimum(vec a, vec b)
    vec root(vec a)
    vec in_register(vec a)
    vec unzip_near(vec a, vec b, bint odd)
    vec unzip_far(vec a, vec b, bint odd)
    vec match_exponent(vec x, vec* y)


cdef inline real tiny() noexcept nogil:
    """The least value of a model entry, when X's largest is about 1. See `divide_row`."""
    return 1e-75 if sizeof(real) == 8 else 1e-18


cdef inline vec load_first(const real* p, Py_ssize_t count) noexcept nogil:
    """Load up to `count` values; the other lanes are 0."""
    return load(p) if count >= LANES else load_part(p, count)


cdef inline void store_first(real* p, Py_ssize_t count, vec v) noexcept nogil:
    if count >= LANES:
        store(p, v)
    else:
        store_part(p, count, v)


cdef inline vec unzip(vec a, vec b, int width, bint odd) noexcept nogil:
    """One round of a transpose. There is a round for each `width` of 1, 2, 4, ... below LANES."""
    return unzip_near(a, b, odd) if width < NEAR else unzip_far(a, b, odd)


cdef inline vec fold(vec a, vec b, int width) noexcept nogil:
    return unzip(a, b, width, 0) + unzip(a, b, width, 1)


cdef inline real total(vec v) noexcept nogil:
    cdef int i
    for i in range(4):
        if 1 << i < LANES:
            v = fold(v, v, 1 << i)
    return lane(v, 0)


cdef inline vec fold4(const vec* v) noexcept nogil:
    return fold(fold(v[0], v[1], 1), fold(v[2], v[3], 1), 2)


cdef inline vec totals(const vec* v) noexcept nogil:
    """Lane i is the sum of v[i], for LANES vectors: a third of the cost of one sum each."""
    if LANES == 2:
        return fold(v[0], v[1], 1)
    if LANES == 4:
        return fold4(v)
    if LANES == 8:
        return fold(fold4(v), fold4(v + 4), 4)
    return fold(fold(fold4(v), fold4(v + 4), 4), fold(fold4(v + 8), fold4(v + 12), 4), 8)


cdef inline void transpose(vec* square) noexcept nogil:
    """Transpose LANES vectors in place."""
    cdef vec before[LANES]
    cdef int i, j
    for i in range(4):
        if 1 << i < LANES:
            for j in range(LANES):
                before[j] = square[j]
            for j in range(LANES):
                square[j] = transposed_row(before, j, 1 << i)


cdef inline vec transposed_row(const vec* rows, int j, int width) noexcept nogil:
    return unzip(rows[j & ~width], rows[j | width], width, j & width)


cdef inline void divergences(vec* y, const vec* x, int count) noexcept nogil:
    """y = x log(x / y) - x + y, for up to 6 vectors with x >= 0 and y >= tiny().

    With y' = 2^k y close to x and z = (x - y') / (x + y'), |z| <= 0.2 and
    log(x / y) = k log 2 + 2 (z + z^3/3 + z^5/5 + ...). The series run side by side, since each
    is one long chain.
    """
    cdef vec scaled[6]
    cdef vec square[6]
    cdef vec series[6]
    cdef vec positive, near, k, z
    cdef int terms = 10 if sizeof(real) == 8 else 5, term, i
    for i in range(count):
        positive, near = maximum(x[i], splat(tiny())), y[i]
        k = match_exponent(positive, &near)
        z = (positive - near) / (positive + near)
        y[i] = x[i] * k * splat(0.6931471805599453) + (y[i] - x[i])
        scaled[i], square[i], series[i] = x[i] * z, z * z, splat(2.0 / (2 * terms - 1))
    for term in range(terms - 2, -1, -1):
        for i in range(count):
            series[i] = series[i] * square[i] + splat(2.0 / (2 * term + 1))
    for i in range(count):
        y[i] += scaled[i] * series[i]
