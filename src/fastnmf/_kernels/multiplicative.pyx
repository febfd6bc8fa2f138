"""The factor updates of the KL models. Factors are rank x length, so W arrives transposed.

Lanes run along the length: each lane is one column's own small problem.
"""

cimport numpy as cnp
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, sqrt

from fastnmf._kernels.matrix cimport (
    Matrix, flat, get, pieces, put, readable, real_type, start_of, workspace, writable,
)
from fastnmf._kernels.simd cimport (
    LANES, if_less, maximum, minimum, real, root, splat, tiny, total, vec,
)
from fastnmf._kernels.team cimport Task, run

cnp.import_array()

cdef enum:
    SPAN = 32  # vectors in one item of work

cdef struct Update:
    Matrix factor, other, smoothed
    real theta, beta, lift
    const real* per_row
    const real* ridge
    double* sums
    bint squares

cdef struct Secant:
    Update update  # first, so that `run_update` can pass the whole
    Matrix last, last_step, longest
    bint keeps_sum


cdef inline vec least() noexcept nogil:
    """The floor of a factor. Products of two stay normal: subnormals are 30 times slower."""
    return splat(1e-32 if sizeof(real) == 8 else 1e-16)


cdef inline vec floored(vec new, vec old, vec floor) noexcept nogil:
    """An entry that was 0 stays 0, as in the published updates. No other one reaches it."""
    return if_less(splat(0), old, maximum(new, floor), splat(0))


cdef inline Py_ssize_t end(const Update* job, Py_ssize_t span) noexcept nogil:
    return min(span * SPAN, pieces(job.factor.columns, LANES))


cdef inline int run_update(Task task, Update* job) except -1:
    cdef Py_ssize_t rank = job.factor.rows, length = job.factor.columns
    cdef double work = 16.0 * rank * length / LANES
    return run(task, job, pieces(length, SPAN * LANES), work, rank * sizeof(vec))


cdef inline vec column_sum(Matrix a, Py_ssize_t j) noexcept nogil:
    cdef vec s = splat(0)
    cdef Py_ssize_t k
    for k in range(a.rows):
        s += get(a, k, j)
    return s


cdef inline void smooth_columns(Matrix a, Py_ssize_t j, real theta, Matrix out) noexcept nogil:
    cdef vec shared = column_sum(a, j) * splat(theta / a.rows)
    cdef Py_ssize_t k
    for k in range(a.rows):
        put(out, k, j, splat(1 - theta) * get(a, k, j) + shared)


cdef void smooth_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* _) noexcept nogil:
    cdef Update job = (<Update*>pointer)[0]
    cdef Py_ssize_t j
    for j in range(first * SPAN, end(&job, last)):
        smooth_columns(job.factor, j, job.theta, job.smoothed)


def smooth(factor, double theta, out):
    """out = S factor = (1 - theta) factor + theta (its column means)."""
    cdef Update job
    job.factor = readable(factor, -1, -1)
    job.smoothed = writable(out, job.factor.rows, job.factor.columns)
    job.theta = theta
    run_update(smooth_task, &job)


cdef void sharp_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* room) noexcept nogil:
    cdef Update job = (<Update*>pointer)[0]
    cdef vec* h = <vec*>room
    cdef Py_ssize_t rank = job.factor.rows, j, k
    cdef real rounding = 4 * sqrt(rank) * (DBL_EPSILON if sizeof(real) == 8 else FLT_EPSILON)
    cdef vec zero = splat(0), mass, bound, above
    for j in range(first * SPAN, end(&job, last)):
        mass = column_sum(job.smoothed, j)
        bound = mass * splat(job.theta / rank)
        above = zero
        for k in range(rank):
            h[k] = get(job.smoothed, k, j) - bound
            h[k] = if_less(splat(rounding) * bound, h[k], h[k], zero)
            above += h[k]
        # At theta = 1 no entry is above the bound, and only the column's sum matters.
        for k in range(rank):
            put(job.factor, k, j, mass * if_less(zero, above, h[k] / above, splat(1.0 / rank)))


def unsmooth(smoothed, double theta, out):
    """out = the H >= 0 with S H = smoothed. It is 0 where that is on its bound, to rounding."""
    cdef Update job
    job.smoothed = readable(smoothed, -1, -1)
    job.factor = writable(out, job.smoothed.rows, job.smoothed.columns)
    job.theta = theta
    run_update(sharp_task, &job)


cdef void sums_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* _) noexcept nogil:
    cdef Update job = (<Update*>pointer)[0]
    cdef Py_ssize_t span, j, k
    cdef vec s, x
    for k in range(first, last):
        for span in range(pieces(job.factor.columns, SPAN * LANES)):  # float32 sums only this far
            s = splat(0)
            for j in range(span * SPAN, end(&job, span + 1)):
                x = get(job.factor, k, j)
                s += x * x if job.squares else x
            job.sums[k] += total(s)
        if job.squares:
            job.sums[k] = sqrt(job.sums[k])


def row_sums(factor, bint squares=False):
    """Return the sum of each row or, with `squares`, the root of its sum of squares, in float64."""
    cdef Update job
    job.squares = squares
    job.factor = readable(factor, -1, -1)
    cdef cnp.npy_intp rank = job.factor.rows
    cdef cnp.ndarray sums = cnp.PyArray_ZEROS(1, &rank, cnp.NPY_FLOAT64, 0)
    job.sums = <double*>cnp.PyArray_DATA(sums)
    run(sums_task, &job, rank, <double>rank * job.factor.columns / LANES, 0)
    return sums


cdef void scale_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* _) noexcept nogil:
    cdef Update job = (<Update*>pointer)[0]
    cdef Py_ssize_t j, k
    for k in range(first, last):
        for j in range(pieces(job.factor.columns, LANES)):
            put(job.factor, k, j, get(job.factor, k, j) * splat(job.sums[k]))


def scale_rows(factor, scales):
    """Multiply each row by its scale, which is in float64."""
    cdef Update job
    job.factor = writable(factor, -1, -1)
    job.sums = <double*>flat(scales, cnp.NPY_FLOAT64, job.factor.rows)
    run(scale_task, &job, job.factor.rows, <double>job.factor.rows * job.factor.columns / LANES, 0)


cdef void multiply_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* _) noexcept nogil:
    cdef Update job = (<Update*>pointer)[0]
    cdef Py_ssize_t j, k
    cdef vec shared, step, old
    for j in range(first * SPAN, end(&job, last)):
        shared = column_sum(job.other, j) * splat(job.theta / job.factor.rows)
        for k in range(job.factor.rows):
            step = (splat(1 - job.theta) * get(job.other, k, j) + shared) * splat(job.per_row[k])
            old = get(job.factor, k, j)
            put(job.factor, k, j, floored(old * step, old, least()))
        if job.smoothed.data:
            smooth_columns(job.factor, j, job.theta, job.smoothed)


def multiply(factor, numerator, divisor, double theta, smoothed=None):
    """factor *= (S numerator) / (S divisor), and smoothed = S factor if it is given.

    The divisor is in float64, with one value for each row.
    """
    cdef Update job
    job.factor = writable(factor, -1, -1)
    cdef Py_ssize_t rank = job.factor.rows, k
    job.other = readable(numerator, rank, job.factor.columns)
    cdef const double* divisors = <double*>flat(divisor, cnp.NPY_FLOAT64, rank)
    cdef cnp.ndarray room = workspace(rank)
    cdef real* inverses = start_of(room)
    cdef double mean = 0, mixed
    for k in range(rank):
        mean += divisors[k] / rank
    for k in range(rank):
        mixed = (1 - theta) * divisors[k] + theta * mean
        inverses[k] = 1 / mixed if mixed > tiny() * tiny() else 0
    job.per_row = inverses
    job.theta = theta
    job.smoothed.data = NULL
    if smoothed is not None:
        job.smoothed = writable(smoothed, rank, job.factor.columns)
    run_update(multiply_task, &job)


cdef void root_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* room) noexcept nogil:
    cdef Update job = (<Update*>pointer)[0]
    cdef vec* roots = <vec*>room
    cdef Py_ssize_t j, k
    cdef vec u, mass, root_mass
    for j in range(first * SPAN, end(&job, last)):
        mass, root_mass = splat(0), splat(tiny())
        for k in range(job.factor.rows):
            u = get(job.factor, k, j) * get(job.other, k, j)
            roots[k] = root(u)
            mass += u
            root_mass += roots[k]
        mass /= root_mass
        for k in range(job.factor.rows):
            put(job.factor, k, j, maximum(roots[k] * mass, least()))


def update_root(H, numerator):
    """H = sqrt(U), with U = H * numerator, and then each column is scaled to the sum of U's."""
    cdef Update job
    job.factor = writable(H, -1, -1)
    job.other = readable(numerator, job.factor.rows, job.factor.columns)
    run_update(root_task, &job)


cdef void ridge_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* _) noexcept nogil:
    cdef Update job = (<Update*>pointer)[0]
    cdef Py_ssize_t j, k
    cdef vec u, half
    for k in range(job.factor.rows):
        half = splat(job.per_row[k] / 2)
        for j in range(first * SPAN, end(&job, last)):
            u = get(job.factor, k, j) * get(job.other, k, j)
            u /= half + root(half * half + splat(job.ridge[k]) * u)
            put(job.factor, k, j, maximum(u, least()))


def update_penalised(H, numerator, linear, ridge):
    """H = the h > 0 with ridge h^2 + linear h = H * numerator. Both have a value for each row."""
    cdef Update job
    job.factor = writable(H, -1, -1)
    job.other = readable(numerator, job.factor.rows, job.factor.columns)
    job.per_row = <real*>flat(linear, real_type(), job.factor.rows)
    job.ridge = <real*>flat(ridge, real_type(), job.factor.rows)
    run_update(ridge_task, &job)


cdef inline vec water_level(const vec* u, Py_ssize_t rank, vec mass, vec bound) noexcept nogil:
    """The c for which the sum of max(bound, c u[k]) is `mass`.

    Holding the entries that are under the bound lowers c, which may put more under it. That
    ends when a pass holds no new entry.
    """
    cdef vec c = splat(1), held = splat(0), zero = splat(0), before, free, scaled
    cdef Py_ssize_t k
    while True:
        before, held, free = held, zero, zero
        for k in range(rank):
            scaled = c * u[k]
            held += if_less(scaled, bound, splat(1), zero)
            free += if_less(scaled, bound, zero, u[k])
        if not total(held - before) > 0:
            break
        c = minimum(c, (mass - held * bound) / maximum(free, splat(tiny())))
    return c


cdef inline void put_bounded(
    Matrix B, Py_ssize_t j, const vec* u, vec mass, real theta
) noexcept nogil:
    """B = max(theta mass / rank, c u), with the c that keeps u's sum, which is `mass`."""
    cdef vec bound = mass * splat(theta / B.rows)
    cdef vec c = water_level(u, B.rows, mass, bound) if theta > 0 else splat(1)
    cdef Py_ssize_t k
    for k in range(B.rows):
        put(B, k, j, maximum(c * u[k], maximum(bound, least())))


cdef void b_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil:
    cdef Update job = (<Update*>pointer)[0]
    cdef vec* u = <vec*>scratch
    cdef Py_ssize_t rank = job.factor.rows, j, k
    cdef vec mass
    for j in range(first * SPAN, end(&job, last)):
        mass = splat(0)
        for k in range(rank):
            u[k] = get(job.factor, k, j) * get(job.other, k, j)
            mass += u[k]
        put_bounded(job.factor, j, u, mass, job.theta)


def update_b(B, numerator, double theta):
    """The exact majorisation step for B = S H under H >= 0.

    With U = B * numerator and s its column sums, B = max(theta s / rank, c U), where c keeps
    each column's sum at s.
    """
    cdef Update job
    job.factor = writable(B, -1, -1)
    job.other = readable(numerator, job.factor.rows, job.factor.columns)
    job.theta = theta
    run_update(b_task, &job)


cdef void product_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* _) noexcept nogil:
    cdef Update job = (<Update*>pointer)[0]
    cdef Py_ssize_t span, j, k
    cdef vec old, u, s
    for k in range(job.factor.rows):
        for span in range(first, last):
            s = splat(0)
            for j in range(span * SPAN, end(&job, span + 1)):
                old = get(job.factor, k, j)
                u = floored(old * get(job.other, k, j), old, splat(tiny() * tiny()))
                put(job.factor, k, j, u)
                s += u
            job.sums[span * job.factor.rows + k] = total(s)


cdef void normalise_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* _) noexcept nogil:
    cdef Update job = (<Update*>pointer)[0]
    cdef Py_ssize_t span, j, k
    cdef double mass
    cdef vec scale, u
    for k in range(job.factor.rows):
        mass = 0
        for span in range(pieces(job.factor.columns, SPAN * LANES)):
            mass += job.sums[span * job.factor.rows + k]
        scale = splat(1 / mass if mass > 0 else 0)
        for j in range(first * SPAN, end(&job, last)):
            u = get(job.factor, k, j)
            put(job.factor, k, j, floored(u * scale, u, least()))


def update_w(Wt, numerator):
    """Wt *= numerator, then scale each row of Wt to sum 1."""
    cdef Update job
    job.factor = writable(Wt, -1, -1)
    job.other = readable(numerator, job.factor.rows, job.factor.columns)
    cdef cnp.npy_intp size = pieces(job.factor.columns, SPAN * LANES) * job.factor.rows
    cdef cnp.ndarray sums = cnp.PyArray_EMPTY(1, &size, cnp.NPY_FLOAT64, 0)
    job.sums = <double*>cnp.PyArray_DATA(sums)
    run_update(product_task, &job)
    run_update(normalise_task, &job)


cdef void leap_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* _) noexcept nogil:
    cdef Update job = (<Update*>pointer)[0]
    cdef Py_ssize_t j, k
    cdef vec beta = splat(job.beta), floor, now, before, mean, change
    for j in range(first * SPAN, end(&job, last)):
        floor = column_sum(job.factor, j) * splat(job.lift / job.factor.rows)
        for k in range(job.factor.rows):
            now = maximum(get(job.factor, k, j), least())
            before = minimum(maximum(get(job.other, k, j), now * splat(0.3)), now * splat(1 / 0.3))
            mean, change = now + before, beta * (now - before)
            put(job.other, k, j, now)
            put(job.factor, k, j, maximum(now * (mean + change) / (mean - change), floor))


def extrapolate(value, ahead, double beta, double lift):
    """Move `value` to `ahead`, where a step has ended, and then `ahead` on by r^beta.

    r is the ratio of the new value to the old, clipped to [0.3, 1 / 0.3]. The power is its Pade
    approximant (1 + beta z) / (1 - beta z), z = (r - 1) / (r + 1), which is exact at beta 0 and 1.
    No entry of `ahead` ends below `lift` times its column's mean.
    """
    cdef Update job
    job.factor = writable(ahead, -1, -1)
    job.other = writable(value, job.factor.rows, job.factor.columns)
    job.beta, job.lift = beta, lift
    run_update(leap_task, &job)


cdef inline vec secant_length(const Secant* job, Py_ssize_t j) noexcept nogil:
    """Barzilai and Borwein's <s, d> / <d, d>, in the metric 1 / B. It also records this step."""
    cdef vec sd = splat(0), dd = splat(tiny() * tiny()), now, before, step, d, weighted
    cdef Py_ssize_t k
    for k in range(job.update.factor.rows):
        now, before = get(job.update.factor, k, j), get(job.last, k, j)
        step = get(job.update.other, k, j) - now
        d = get(job.last_step, k, j) - step
        weighted = d / (now + before + least())
        sd += weighted * (now - before)
        dd += weighted * d
        put(job.last, k, j, now)
        put(job.last_step, k, j, step)
    # A step that grows is that of an entry on its way back from 0, which cannot be too long.
    return if_less(sd, splat(0), splat(INFINITY), sd / dd)


cdef void secant_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* room) noexcept nogil:
    cdef Secant job = (<Secant*>pointer)[0]
    cdef Matrix B = job.update.factor
    cdef vec* u = <vec*>room
    cdef vec most = splat(0.54)  # the z of a factor of 1 / 0.3
    cdef vec length, now, stepped, z, mass, stretched
    cdef Py_ssize_t j, k
    for j in range(first * SPAN, end(&job.update, last)):
        length = maximum(minimum(secant_length(&job, j), get(job.longest, 0, j)), splat(1))
        mass = stretched = splat(0)
        for k in range(B.rows):
            now, stepped = get(B, k, j), get(job.update.other, k, j)
            z = (stepped - now) / (stepped + now + least())
            z = minimum(maximum(length * z, splat(0) - most), most)
            u[k] = now * (splat(1) + z) / (splat(1) - z)
            u[k] = if_less(z, splat(0), minimum(u[k], stepped), maximum(u[k], stepped))
            mass += stepped
            stretched += u[k]
        if job.keeps_sum:
            for k in range(B.rows):
                u[k] *= mass / maximum(stretched, least())
        put_bounded(B, j, u, mass if job.keeps_sum else stretched, job.update.theta)


def stretch(B, stepped, last, last_step, longest, double theta, bint keeps_sum):
    """B *= (stepped / B)^a, by the approximant of `extrapolate` and within `update_b`'s bound.

    Each column's a, from 1 to its entry in the row `longest`, comes from how the step has changed
    since the last call. `last` and `last_step` remember that. With `keeps_sum`, each column ends
    with the sum that it has in `stepped`.
    """
    cdef Secant job
    job.update.factor = writable(B, -1, -1)
    cdef Py_ssize_t rank = job.update.factor.rows, n = job.update.factor.columns
    job.update.other, job.longest = readable(stepped, rank, n), readable(longest, 1, n)
    job.last, job.last_step = writable(last, rank, n), writable(last_step, rank, n)
    job.update.theta, job.keeps_sum = theta, keeps_sum
    run_update(secant_task, &job.update)
