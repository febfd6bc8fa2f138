"""Passes over a dense X: products with a factor, ratio products and losses.

X is short x long and is stored once, as panels of PANEL columns: panels[p, s, :] is
X[s, p PANEL : (p + 1) PANEL], zero-padded, with ROWS spare rows after the last panel. Lanes
always run along the long side. The model is Y = short' long, with both factors rank x length. A
tile of Y is built in registers and used at once, so neither Y nor X / Y ever exists whole.

Each function takes `storage`, which is (panels, masked, offset, is_wide), and the model as Wt and
H. The panels hold X if it is wide, and else X'. An offset is laid out as they are, and is added
to Y.
"""

cimport numpy as cnp
from libc.string cimport memset

from fastnmf._kernels.entry cimport (
    RATIO, SQUARED_ERROR, VALUE, Entry, convert, entry_named, floor_for,
)
from fastnmf._kernels.matrix cimport (
    Matrix, aligned, at, empty, pieces, put, readable, start_of, workspace, writable,
)
from fastnmf._kernels.simd cimport LANES, if_less, lane, maximum, real, splat, tiny, total, vec
from fastnmf._kernels.team cimport run
from fastnmf._kernels.tile cimport (
    PANEL, ROWS, TILE, WIDE, divide_row, fetch_row, fill, multiply_add,
)

import numpy as np

include "panel.pxi"

cnp.import_array()

cdef enum:
    BLOCK = 8 * ROWS  # rows of entries that wait in L1 for their product
    MOST_CHUNKS = 64

cdef struct Pass:
    Entry entry
    bint masked, is_wide
    const vec* x
    vec* offset
    Py_ssize_t n_short, n_panels
    const real* short_factor  # transposed, and padded to whole tiles
    Matrix long_factor
    Matrix weights
    const real* short_weights  # transposed
    Matrix out
    Py_ssize_t n_chunks
    real* partial
    double* long_sums
    double* short_sums


cdef inline Py_ssize_t place(const Pass* job, Py_ssize_t panel, Py_ssize_t s) noexcept nogil:
    return (panel * job.n_short + s) * WIDE


cdef inline bint reads_x_as_it_is(const Pass* job) noexcept nogil:
    return job.entry == VALUE and not job.masked


cdef inline void model(
    const Pass* job, Py_ssize_t where, Py_ssize_t s, const vec* factor, real floor, vec* y
) noexcept nogil:
    """The tile of Y that starts at row s of a panel; `factor` is the panel's long factor."""
    cdef Py_ssize_t rank = job.long_factor.rows
    cdef int i
    fill(y, TILE, floor)
    if job.offset:
        for i in range(TILE):
            y[i] = job.offset[where + i]
    multiply_add(y, ROWS, job.short_factor + s * rank, rank, 1, factor, rank, NULL)


cdef void any_entries(
    const Pass* job, Py_ssize_t where, Py_ssize_t s, const vec* factor, vec* out
) noexcept nogil:
    cdef vec y[TILE]
    cdef const vec* x = job.x + where
    cdef int i
    model(job, where, s, factor, floor_for(job.entry), y)
    if job.entry == SQUARED_ERROR and not job.masked:  # the tile can stay in registers
        for i in range(TILE):
            convert(SQUARED_ERROR, y + i, x + i, 1, False)
            out[i] = y[i]
        return
    for i in range(TILE):
        out[i] = y[i]
    for i in range(WIDE):
        convert(job.entry, out + i * ROWS, x + i * ROWS, ROWS, job.masked)


cdef inline void entries(
    const Pass* job, Py_ssize_t where, Py_ssize_t s, const vec* factor, vec* out, Py_ssize_t ahead
) noexcept nogil:
    """Write a tile of entries, and fetch the tile of X that is `ahead` rows on.

    Rows past the end of a panel come from the next one, and the caller drops them.
    """
    cdef vec y[TILE]
    cdef const vec* x = job.x + where
    cdef int i
    for i in range(ROWS):
        fetch_row(x + (ahead + i) * WIDE)
    if job.entry != RATIO:
        any_entries(job, where, s, factor, out)
        return
    model(job, where, s, factor, tiny(), y)
    for i in range(ROWS):
        divide_row(out + i * WIDE, x + i * WIDE, y + i * WIDE)
    if job.masked:
        for i in range(TILE):
            out[i] = if_less(out[i], splat(0), splat(1), out[i])


cdef void long_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil:
    """out[:, panel] = weights entries[:, panel], for each panel."""
    cdef Pass job = (<Pass*>pointer)[0]
    cdef Py_ssize_t count = job.out.rows, panel, b, start, depth, s, t, k
    cdef vec* block = <vec*>scratch
    cdef vec* sums = block + BLOCK * WIDE
    cdef vec* factor = sums + count * WIDE
    cdef const real* weights
    cdef const vec* x
    cdef int v
    for panel in range(first, last):
        gather(job.long_factor, panel, factor)
        fill(sums, count * WIDE, 0)
        for b in range(pieces(job.n_short, BLOCK)):
            start = b * BLOCK
            depth = min(BLOCK, job.n_short - start)
            weights = job.short_weights + start * count
            if reads_x_as_it_is(&job):
                x = job.x + place(&job, panel, start)
                add_block(sums, count, weights, x, depth, x + BLOCK * WIDE)
                continue
            for t in range(pieces(depth, ROWS)):
                s = start + t * ROWS
                entries(&job, place(&job, panel, s), s, factor, block + t * TILE, BLOCK)
            add_block(sums, count, weights, block, depth, NULL)
        for k in range(count):
            for v in range(WIDE):
                put(job.out, k, panel * WIDE + v, sums[k * WIDE + v])


cdef inline Py_ssize_t chunk_start(const Pass* job, Py_ssize_t chunk) noexcept nogil:
    return job.n_panels * chunk // job.n_chunks


cdef inline Py_ssize_t partial_size(const Pass* job) noexcept nogil:
    return job.out.rows * ROWS + LANES


cdef void short_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* room) noexcept nogil:
    """partial[chunk, tile] = weights[:, chunk] entries[tile, chunk]', for each (chunk, tile)."""
    cdef Pass job = (<Pass*>pointer)[0]
    cdef Py_ssize_t rank = job.long_factor.rows, count = job.out.rows, size = partial_size(&job)
    cdef Py_ssize_t tiles = pieces(job.n_short, ROWS), chunk, item, slab, stop, panels, p, s
    cdef bint shared = job.weights.data == job.long_factor.data and count == rank
    cdef vec* strip = <vec*>room
    cdef vec* factor = strip + SLAB * TILE
    cdef vec* weights = factor if shared else factor + SLAB * rank * WIDE
    cdef const vec* x
    cdef real* sums
    cdef int i
    memset(job.partial + first * size, 0, (last - first) * size * sizeof(real))
    # Backwards, to begin where the pass along the long side ended: that part of X is in cache.
    for chunk in range(pieces(last, tiles) - 1, first // tiles - 1, -1):
        slab, stop = chunk_start(&job, chunk), chunk_start(&job, chunk + 1)
        while slab < stop:
            panels = (stop - slab) // pieces(stop - slab, SLAB)
            for p in range(panels):
                gather(job.long_factor, slab + p, factor + p * rank * WIDE)
                if not shared:
                    gather(job.weights, slab + p, weights + p * count * WIDE)
            for item in range(max(first, chunk * tiles), min(last, (chunk + 1) * tiles)):
                s, sums = (item - chunk * tiles) * ROWS, job.partial + item * size
                if reads_x_as_it_is(&job):
                    x = job.x + place(&job, slab, s)
                    for p in range(panels):
                        for i in range(ROWS):
                            fetch_row(x + place(&job, p, 2 * ROWS + i))
                    add_strip(sums, count, weights, count * WIDE, x, place(&job, 1, 0), panels)
                    continue
                for p in range(panels):
                    entries(
                        &job, place(&job, slab + p, s), s, factor + p * rank * WIDE,
                        strip + p * TILE, ROWS,
                    )
                add_strip(sums, count, weights, count * WIDE, strip, TILE, panels)
            slab += panels


cdef void merge_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* _) noexcept nogil:
    """out[:, tile] = the sum of partial[chunk, tile], always in the order of the chunks."""
    cdef const Pass* job = <Pass*>pointer
    cdef Py_ssize_t tiles = pieces(job.n_short, ROWS), size = partial_size(job), t, chunk, i, k, r
    cdef real* sums
    for t in range(first, last):
        sums = job.partial + t * size
        for chunk in range(1, job.n_chunks):
            for i in range(job.out.rows * ROWS):
                sums[i] += sums[chunk * tiles * size + i]
        for k in range(job.out.rows):
            for r in range(min(ROWS, job.n_short - t * ROWS)):
                at(job.out, k, t * ROWS)[r] = sums[k * ROWS + r]


cdef void sums_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil:
    """Sum the entries down each column of a chunk and, if asked, along each row of it."""
    cdef Pass job = (<Pass*>pointer)[0]
    cdef vec* tile = <vec*>scratch
    cdef vec* factor = tile + TILE
    cdef vec down[WIDE]
    cdef vec along
    cdef Py_ssize_t chunk, panel, b, t, s, r
    cdef int v, i
    for chunk in range(first, last):
        for panel in range(chunk_start(&job, chunk), chunk_start(&job, chunk + 1)):
            gather(job.long_factor, panel, factor)
            for b in range(pieces(job.n_short, BLOCK)):  # float32 sums only this far
                fill(down, WIDE, 0)
                for t in range(pieces(min(BLOCK, job.n_short - b * BLOCK), ROWS)):
                    s = b * BLOCK + t * ROWS
                    entries(&job, place(&job, panel, s), s, factor, tile, BLOCK)
                    if job.n_short - s < ROWS:
                        fill(tile + (job.n_short - s) * WIDE, (s + ROWS - job.n_short) * WIDE, 0)
                    for r in range(ROWS):
                        for v in range(WIDE):
                            down[v] += tile[r * WIDE + v]
                    for r in range(min(ROWS, job.n_short - s) if job.short_sums else 0):
                        along = splat(0)
                        for v in range(WIDE):
                            along += tile[r * WIDE + v]
                        job.short_sums[chunk * job.n_short + s + r] += total(along)
                for v in range(WIDE):
                    for i in range(LANES):
                        job.long_sums[panel * PANEL + v * LANES + i] += lane(down[v], i)


cdef void offset_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* room) noexcept nogil:
    cdef Pass job = (<Pass*>pointer)[0]
    cdef vec y[TILE]
    cdef Py_ssize_t panel, t, where, i
    cdef vec* offset = job.offset
    job.offset = NULL  # a tile that ran into the next panel would read what another thread writes
    for panel in range(first, last):
        gather(job.long_factor, panel, <vec*>room)
        for t in range(pieces(job.n_short, ROWS)):
            where = place(&job, panel, t * ROWS)
            model(&job, where, t * ROWS, <vec*>room, 0, y)
            for i in range(TILE):
                if i < (job.n_short - t * ROWS) * WIDE:
                    offset[where + i] = maximum(offset[where + i] + y[i], splat(tiny()))


cdef cnp.ndarray transposed(Matrix a):
    """a', with zero rows up to a whole number of tiles."""
    cdef Py_ssize_t b, k, s, size = pieces(a.columns, ROWS) * ROWS * a.rows
    cdef cnp.ndarray out = workspace(size)
    cdef real* data = start_of(out)
    memset(data + a.columns * a.rows, 0, (size - a.columns * a.rows) * sizeof(real))
    for b in range(pieces(a.columns, BLOCK)):
        for k in range(a.rows):
            for s in range(b * BLOCK, min((b + 1) * BLOCK, a.columns)):
                data[s * a.rows + k] = at(a, k, s)[0]
    return out


cdef cnp.ndarray prepare(Pass* job, str entry, tuple storage, Wt, H):
    """Fill in what every pass needs, and return the array that `job` borrows."""
    panels, job.masked, offset, job.is_wide = storage
    cdef Matrix short = readable(Wt if job.is_wide else H, -1, -1)
    cdef cnp.ndarray packed = transposed(short)
    job.entry = entry_named(entry)
    job.long_factor = readable(H if job.is_wide else Wt, short.rows, -1)
    job.short_factor = start_of(packed)
    job.n_short = short.columns
    job.n_panels = pieces(job.long_factor.columns, PANEL)
    job.x = aligned(panels, place(job, job.n_panels, ROWS))
    job.offset = NULL if offset is None else aligned(offset, place(job, job.n_panels, ROWS))
    return packed


cdef inline double work(const Pass* job, Py_ssize_t count) noexcept:
    return <double>job.n_panels * job.n_short * WIDE * (job.long_factor.rows + count + 4)


cdef int run_long(Pass* job, cnp.ndarray packed_weights) except -1:
    cdef Py_ssize_t vectors = (BLOCK + job.out.rows + job.long_factor.rows) * WIDE
    job.short_weights = start_of(packed_weights)
    return run(long_task, job, job.n_panels, work(job, job.out.rows), vectors * sizeof(vec))


cdef int run_short(Pass* job) except -1:
    # The shape alone sets the chunks. Their partial sums take at most an eighth of X's memory.
    cdef Py_ssize_t count = job.out.rows, tiles = pieces(job.n_short, ROWS)
    cdef Py_ssize_t affordable = job.n_panels * PANEL * ROWS // (8 * partial_size(job))
    job.n_chunks = max(1, min(MOST_CHUNKS, pieces(job.n_panels, 4 * SLAB), affordable))
    cdef Py_ssize_t size = job.n_chunks * tiles * partial_size(job)
    cdef cnp.ndarray partial = workspace(size)
    job.partial = start_of(partial)
    cdef Py_ssize_t vectors = SLAB * (ROWS + count + job.long_factor.rows) * WIDE
    run(short_task, job, job.n_chunks * tiles, work(job, count), vectors * sizeof(vec))
    return run(merge_task, job, tiles, size, 0)


def product(str entry, storage, Wt, H, weights):
    """Return weights entries: weights is count x m, and the result count x n."""
    cdef Pass job
    cdef cnp.ndarray packed = prepare(&job, entry, storage, Wt, H)
    cdef Py_ssize_t n_long = job.long_factor.columns
    job.weights = readable(weights, -1, job.n_short if job.is_wide else n_long)
    cdef cnp.ndarray out = empty(job.weights.rows, n_long if job.is_wide else job.n_short)
    job.out = writable(out, -1, -1)
    if job.is_wide:
        run_long(&job, packed if weights is Wt else transposed(job.weights))
    else:
        run_short(&job)
    return out


def column_sums(str entry, storage, Wt, H):
    """Return the sum of each column's entries, in float64."""
    cdef Pass job
    _borrowed = prepare(&job, entry, storage, Wt, H)
    job.n_chunks = min(MOST_CHUNKS, job.n_panels)
    long_sums = np.zeros(job.n_panels * PANEL)
    short_sums = None if job.is_wide else np.zeros((job.n_chunks, job.n_short))
    job.long_sums = <double*>cnp.PyArray_DATA(long_sums)
    job.short_sums = NULL if job.is_wide else <double*>cnp.PyArray_DATA(short_sums)
    cdef Py_ssize_t vectors = (ROWS + job.long_factor.rows) * WIDE
    run(sums_task, &job, job.n_chunks, work(&job, 16), vectors * sizeof(vec))
    return long_sums[:job.long_factor.columns] if job.is_wide else short_sums.sum(axis=0)


def add_to_offset(storage, Wt, H):
    """offset += Wt' H, which may have either sign. The offset stays positive."""
    cdef Pass job
    _borrowed = prepare(&job, "value", storage, Wt, H)
    if job.offset == NULL:
        raise ValueError("there is no offset to add to")
    run(offset_task, &job, job.n_panels, work(&job, 0), job.long_factor.rows * WIDE * sizeof(vec))
