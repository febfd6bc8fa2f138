"""Vectors. Cython is told that `vec` is a number, so + - * / reach the C compiler as written."""

cdef extern from "simd.h" nogil:
    ctypedef double real
    ctypedef double vec

    enum:
        LANES
        REGISTERS

    vec splat(real x)
    vec load(const real* p)
    void store(real* p, vec v)
    real lane(vec v, int i)
    void prefetch(const void* p)
    vec if_less(vec a, vec b, vec yes, vec no)
    vec maximum(vec a, vec b)
    vec minimum(vec a, vec b)
    vec evens(vec a, vec b)
    vec odds(vec a, vec b)
    vec match_exponent(vec x, vec* y)


cdef inline real tiny() noexcept nogil:
    """The least value of a model entry, when X's largest is about 1. See `divide_row`."""
    return 1e-75 if sizeof(real) == 8 else 1e-18


cdef inline vec load_first(const real* p, Py_ssize_t count) noexcept nogil:
    """Load up to `count` values; the other lanes are 0."""
    cdef real padded[LANES]
    cdef int i
    if count >= LANES:
        return load(p)
    for i in range(LANES):
        padded[i] = p[i] if i < count else <real>0
    return load(padded)


cdef inline void store_first(real* p, Py_ssize_t count, vec v) noexcept nogil:
    cdef real padded[LANES]
    cdef int i
    if count >= LANES:
        store(p, v)
        return
    store(padded, v)
    for i in range(LANES):
        if i < count:
            p[i] = padded[i]


cdef inline vec fold(vec a, vec b) noexcept nogil:
    """Sums of neighbouring lanes: a's in the lower half, b's in the upper."""
    return evens(a, b) + odds(a, b)


cdef inline real total(vec v) noexcept nogil:
    if LANES > 8:
        v = fold(v, v)
    if LANES > 4:
        v = fold(v, v)
    if LANES > 2:
        v = fold(v, v)
    return lane(v, 0) + lane(v, 1)


cdef inline vec fold4(const vec* v) noexcept nogil:
    return fold(fold(v[0], v[1]), fold(v[2], v[3]))


cdef inline vec totals(const vec* v) noexcept nogil:
    """Lane i is the sum of v[i], for LANES vectors: a third of the cost of one sum each."""
    if LANES == 2:
        return fold(v[0], v[1])
    if LANES == 4:
        return fold4(v)
    if LANES == 8:
        return fold(fold4(v), fold4(v + 4))
    return fold(fold(fold4(v), fold4(v + 4)), fold(fold4(v + 8), fold4(v + 12)))


cdef inline vec divergence(vec x, vec y) noexcept nogil:
    """x log(x / y) - x + y, for x >= 0 and y >= tiny(), with one division.

    With y' = 2^k y close to x and z = (x - y') / (x + y'), |z| <= 0.2 and
    log(x / y) = k log 2 + 2 (z + z^3/3 + z^5/5 + ...).
    """
    cdef vec positive = maximum(x, splat(tiny())), near = y
    cdef vec k = match_exponent(positive, &near)
    cdef vec z = (positive - near) / (positive + near), square = z * z
    cdef int terms = 11 if sizeof(real) == 8 else 5, i
    cdef vec series = splat(2.0 / (2 * terms - 1))
    for i in range(terms - 2, -1, -1):
        series = series * square + splat(2.0 / (2 * i + 1))
    return x * (z * series + k * splat(0.6931471805599453)) + (y - x)
