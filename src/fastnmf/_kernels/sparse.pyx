"""Passes over the stored entries of a sparse X, by columns. The transpose is a second copy.

The model is Y = Wt' H. Each call turns Wt into rows of whole vectors, so that an entry's y is the
dot product of one such row with its column of H. LANES entries go together: their sums across
lanes share shuffles, and their divisions or logarithms are one vector's.

Each function takes `storage`, which is (m, starts, rows, values, scale, masked) for the matrix
scale * csc_array((values, rows, starts)). The caller has checked `starts` and `rows`.
"""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t

from fastnmf._kernels.entry cimport (
    DIVERGENCE, RATIO, VALUE, Entry, convert, entry_named, floor_for,
)
from fastnmf._kernels.matrix cimport (
    Matrix, at, empty, flat, get, pieces, put, readable, real_type, start_of, workspace, writable,
)
from fastnmf._kernels.simd cimport (
    LANES, if_less, in_memory, load, load_first, prefetch, real, splat, store, total, totals,
    transpose, vec,
)
from fastnmf._kernels.team cimport run
from fastnmf._kernels.tile cimport fill

import numpy as np

cnp.import_array()

cdef enum:
    SHARES = 720  # items of equal work, which most numbers of threads divide evenly
    COLUMN_COST = 12  # in entries

cdef struct Pass:
    Entry entry
    bint masked, needs_model
    Py_ssize_t n_rows
    const int64_t* starts
    const int32_t* rows
    const real* values
    real scale
    Matrix H, out
    const vec* W
    const vec* weights
    Py_ssize_t width, out_width  # vectors in a row of W and of the weights
    double* sums

cdef struct Turn:
    Matrix factor
    vec* out


cdef inline void read_columns(Matrix factor, Py_ssize_t j, vec* out) noexcept nogil:
    """Write the LANES columns in vector j of a factor as rows, padded with zeros."""
    cdef Py_ssize_t width = pieces(factor.rows, LANES), v
    cdef vec square[LANES]
    cdef int i
    for v in range(width):
        for i in range(LANES):
            square[i] = splat(0)
            if v * LANES + i < factor.rows:
                square[i] = get(factor, v * LANES + i, j)
                prefetch(at(factor, v * LANES + i, (j + 4) * LANES))
        transpose(square)
        for i in range(LANES):
            out[i * width + v] = square[i]


cdef inline void write_columns(Matrix factor, Py_ssize_t j, const vec* rows) noexcept nogil:
    cdef Py_ssize_t width = pieces(factor.rows, LANES), v
    cdef vec square[LANES]
    cdef int i
    for v in range(width):
        for i in range(LANES):
            square[i] = rows[i * width + v]
        transpose(square)
        for i in range(LANES):
            if v * LANES + i < factor.rows:
                put(factor, v * LANES + i, j, square[i])
                prefetch(at(factor, v * LANES + i, (j + 2) * LANES))


cdef void turn_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* _) noexcept nogil:
    cdef Turn job = (<Turn*>pointer)[0]
    cdef Py_ssize_t j
    for j in range(first, last):
        read_columns(job.factor, j, job.out + j * LANES * pieces(job.factor.rows, LANES))


cdef cnp.ndarray turned(Matrix factor):
    """factor', in rows of whole vectors."""
    cdef Py_ssize_t items = pieces(factor.columns, LANES), width = pieces(factor.rows, LANES)
    cdef cnp.ndarray out = workspace(items * LANES * width * LANES)
    cdef Turn job = Turn(factor, <vec*>start_of(out))
    run(turn_task, &job, items, 6.0 * items * LANES * width, 0)
    return out


cdef inline vec model(
    const vec* W, const int32_t* rows, const vec* h, Py_ssize_t width
) noexcept nogil:
    cdef vec dots[LANES]
    cdef Py_ssize_t v
    cdef int i
    if width == 0:
        return splat(0)
    for i in range(LANES):
        dots[i] = W[rows[i] * width] * h[0]
    for v in range(1, width):
        for i in range(LANES):
            dots[i] += W[rows[i] * width + v] * h[v]
    return totals(dots)


cdef inline void add_rows(
    vec* sums, const vec* weights, const int32_t* rows, vec entries, Py_ssize_t width
) noexcept nogil:
    cdef real scalars[LANES]
    cdef vec even, odd
    cdef Py_ssize_t v
    cdef int i
    store(scalars, entries)
    in_memory(scalars)
    for v in range(width):
        even = odd = splat(0)
        for i in range(0, LANES, 2):
            even += splat(scalars[i]) * weights[rows[i] * width + v]
            odd += splat(scalars[i + 1]) * weights[rows[i + 1] * width + v]
        sums[v] += even + odd


cdef inline void visit(
    const Pass* job, Py_ssize_t column, const vec* h, vec* sums, Py_ssize_t width,
    Py_ssize_t out_width, bint is_loss,
) noexcept nogil:
    """Add up a column's entries times their weights, or its losses less those of as many zeros."""
    cdef real order[LANES]
    cdef int32_t last_rows[LANES]
    cdef const int32_t* rows
    cdef int64_t place = job.starts[column], stop = job.starts[column + 1]
    cdef int64_t size = job.starts[job.H.columns]
    cdef vec x, y, entries, loss = splat(0)
    cdef int i
    for i in range(LANES):
        order[i] = i
    while place < stop:
        prefetch(job.rows + place + 256)
        prefetch(job.values + place + 256)
        # A last batch runs into the next column, whose entries then count as 0.
        rows, x = job.rows + place, load_first(job.values + place, size - place) * splat(job.scale)
        if size - place < LANES:
            for i in range(LANES):
                last_rows[i] = rows[i] if i < size - place else 0
            rows = last_rows
        entries = x
        if job.needs_model:
            entries = y = model(job.W, rows, h, width) + splat(floor_for(job.entry))
            if is_loss:
                convert(job.entry, &entries, &x, 1, job.masked)
                entries -= y if job.entry == DIVERGENCE else y * y
            else:
                convert(RATIO if job.entry == RATIO else VALUE, &entries, &x, 1, job.masked)
        entries = if_less(load(order), splat(stop - place), entries, splat(0))
        if is_loss:
            loss += entries
            if place & 255 < LANES or stop - place <= LANES:  # float32 sums only this far
                job.sums[column] += total(loss)
                loss = splat(0)
        else:
            add_rows(sums, job.weights, rows, entries, out_width)
        place += LANES


cdef Py_ssize_t first_group(const Pass* job, Py_ssize_t share) noexcept nogil:
    """The group of LANES columns at which `share` of SHARES of the work has been done."""
    cdef Py_ssize_t n = job.H.columns, low = 0, high = pieces(n, LANES), middle
    cdef int64_t goal = (job.starts[n] + COLUMN_COST * n) * share // SHARES
    while low < high:
        middle = (low + high) // 2
        if job.starts[middle * LANES] + COLUMN_COST * middle * LANES < goal:
            low = middle + 1
        else:
            high = middle
    return low


cdef void pass_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* room) noexcept nogil:
    cdef Pass job = (<Pass*>pointer)[0]
    cdef Py_ssize_t width = job.width, out_width = job.out_width, group, i, column
    cdef Py_ssize_t both = out_width if width == out_width or not job.needs_model else 0
    cdef vec* columns = <vec*>room
    cdef vec* sums = columns + LANES * width
    cdef const vec* h
    for group in range(first_group(&job, first), first_group(&job, last)):
        if job.needs_model:
            read_columns(job.H, group, columns)
        fill(sums, LANES * out_width, 0)
        for i in range(min(LANES, job.H.columns - group * LANES)):
            column, h = group * LANES + i, columns + i * width
            if job.sums:
                visit(&job, column, h, NULL, width, 0, True)
            elif both == 1:
                visit(&job, column, h, sums + i, 1, 1, False)
            elif both == 2:
                visit(&job, column, h, sums + 2 * i, 2, 2, False)
            elif both == 4:
                visit(&job, column, h, sums + 4 * i, 4, 4, False)
            else:
                visit(&job, column, h, sums + i * out_width, width, out_width, False)
        if not job.sums:
            write_columns(job.out, group, sums)


cdef object prepare(Pass* job, str entry, tuple storage, Wt, H):
    """Fill in what every pass needs, and return the array that `job` borrows."""
    job.n_rows, starts, rows, values, job.scale, job.masked = storage
    job.entry, job.H = entry_named(entry), readable(H, -1, -1)
    job.starts = <int64_t*>flat(starts, cnp.NPY_INT64, job.H.columns + 1)
    job.rows = <int32_t*>flat(rows, cnp.NPY_INT32, job.starts[job.H.columns])
    job.values = <real*>flat(values, real_type(), job.starts[job.H.columns])
    job.needs_model = job.masked or job.entry != VALUE
    job.width, job.out_width, job.sums = pieces(job.H.rows, LANES), 0, NULL
    if not job.needs_model:
        return None
    cdef cnp.ndarray W = turned(readable(Wt, job.H.rows, job.n_rows))
    job.W = <vec*>start_of(W)
    return W


cdef inline int run_pass(Pass* job) except -1:
    cdef Py_ssize_t vectors = job.width + job.out_width
    cdef double work = (job.starts[job.H.columns] + COLUMN_COST * job.H.columns) * (vectors + 2.0)
    return run(pass_task, job, SHARES, work, LANES * vectors * sizeof(vec))


def product(str entry, storage, Wt, H, weights):
    """Return weights entries: weights is count x m, and the result count x n."""
    cdef Pass job
    borrowed = prepare(&job, entry, storage, Wt, H)
    cdef Matrix given = readable(weights, -1, job.n_rows)
    cdef cnp.ndarray rows = borrowed if job.needs_model and weights is Wt else turned(given)
    job.weights, job.out_width = <vec*>start_of(rows), pieces(given.rows, LANES)
    cdef cnp.ndarray out = empty(given.rows, job.H.columns)
    job.out = writable(out, -1, -1)
    run_pass(&job)
    return out


def excess_losses(str entry, storage, Wt, H):
    """How much each column's loss is above that of a column of zeros, in float64."""
    cdef Pass job
    _borrowed = prepare(&job, entry, storage, Wt, H)
    sums = np.zeros(job.H.columns)
    job.sums = <double*>cnp.PyArray_DATA(sums)
    run_pass(&job)
    return sums
