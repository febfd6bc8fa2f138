"""Checking and transposing a matrix that is compressed by columns: (starts, rows, values).

The caller has checked that `starts` rises from 0.
"""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint32_t

from fastnmf._kernels.matrix cimport flat, pieces, real_type
from fastnmf._kernels.simd cimport (
    LANES, lane, load_first, maximum, minimum, prefetch, real, splat, total, vec,
)
from fastnmf._kernels.team cimport run, team_size

import numpy as np

cnp.import_array()

cdef enum:
    SPAN = 8192  # entries in one item of a survey

cdef struct Columns:
    const int64_t* starts
    const int32_t* rows
    const real* values
    Py_ssize_t m, n, size

cdef struct Survey:
    Columns X
    double* found

cdef struct Turn:
    Columns X
    const int64_t* edges  # of the chunks of columns
    int64_t* places  # for each chunk and row: its count, and later where its next entry goes
    int32_t* columns
    real* values


cdef Columns view(Py_ssize_t m, starts, rows, values) except *:
    cdef Columns X
    X.m, X.n = m, len(starts) - 1
    X.starts = <int64_t*>flat(starts, cnp.NPY_INT64, X.n + 1)
    X.size = X.starts[X.n]
    X.rows = <int32_t*>flat(rows, cnp.NPY_INT32, X.size)
    X.values = <real*>flat(values, real_type(), X.size)
    return X


cdef void survey_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* _) noexcept nogil:
    cdef Survey job = (<Survey*>pointer)[0]
    cdef Py_ssize_t item, start, stop, i
    cdef uint32_t highest, falls
    cdef vec x, deficit, peak
    for item in range(first, last):
        start, stop = item * SPAN, min((item + 1) * SPAN, job.X.size)
        highest, falls, deficit, peak = job.X.rows[start], 0, splat(0), splat(0)
        for i in range(max(start, 1), stop):
            highest = max(highest, <uint32_t>job.X.rows[i])  # a negative row becomes huge
            falls += job.X.rows[i] <= job.X.rows[i - 1]
        for i in range(pieces(stop - start, LANES)):
            x = load_first(job.X.values + start + i * LANES, stop - start - i * LANES)
            deficit += minimum(splat(0), x)  # NaN if the entry is
            peak = maximum(peak, x)
        for i in range(LANES):
            peak = maximum(peak, splat(lane(peak, i)))
        job.found[4 * item], job.found[4 * item + 1] = highest, falls
        job.found[4 * item + 2], job.found[4 * item + 3] = total(deficit), lane(peak, 0)


def survey(Py_ssize_t m, starts, rows, values):
    """Return whether all rows are below m, whether they rise in each column, and the largest value.

    That is NaN if any value is NaN or negative.
    """
    cdef Survey job
    job.X = view(m, starts, rows, values)
    cdef Py_ssize_t items = pieces(job.X.size, SPAN), j
    cdef int64_t place, allowed = 0
    found = np.zeros((max(items, 1), 4))
    job.found = <double*>cnp.PyArray_DATA(found)
    run(survey_task, &job, items, job.X.size / 8.0, 0)
    for j in range(job.X.n):
        place = job.X.starts[j]
        if 0 < place < job.X.starts[j + 1]:
            allowed += job.X.rows[place] <= job.X.rows[place - 1]
    highest, _, _, largest = found.max(axis=0)
    is_in_range, is_valid = highest < m or items == 0, found[:, 2].sum() == 0
    return is_in_range, found[:, 1].sum() == allowed, float(largest) if is_valid else np.nan


cdef void count_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* _) noexcept nogil:
    cdef Turn job = (<Turn*>pointer)[0]
    cdef Py_ssize_t chunk
    cdef int64_t i
    for chunk in range(first, last):
        for i in range(job.X.starts[job.edges[chunk]], job.X.starts[job.edges[chunk + 1]]):
            job.places[chunk * job.X.m + job.X.rows[i]] += 1


cdef void scatter_task(void* pointer, Py_ssize_t first, Py_ssize_t last, void* _) noexcept nogil:
    cdef Turn job = (<Turn*>pointer)[0]
    cdef Py_ssize_t chunk, j
    cdef int64_t* places
    cdef int64_t i, place
    for chunk in range(first, last):
        places = job.places + chunk * job.X.m
        for j in range(job.edges[chunk], job.edges[chunk + 1]):
            for i in range(job.X.starts[j], job.X.starts[j + 1]):
                place = places[job.X.rows[min(i + 24, job.X.size - 1)]]
                prefetch(job.columns + place)
                prefetch(job.values + place)
                place = places[job.X.rows[i]]
                places[job.X.rows[i]] = place + 1
                job.columns[place], job.values[place] = j, job.X.values[i]


def transposed(Py_ssize_t m, starts, rows, values):
    """Return (starts, rows, values) of the transpose. `survey` has passed the rows."""
    cdef Turn job
    job.X = view(m, starts, rows, values)
    cdef Py_ssize_t chunks = max(1, min(team_size(), job.X.size // (2 * m + SPAN)))
    edges = np.searchsorted(starts, np.arange(chunks + 1) * job.X.size // chunks).astype(np.int64)
    places, new_starts = np.zeros((chunks, m), np.int64), np.zeros(m + 1, np.int64)
    columns, new_values = np.empty_like(rows), np.empty_like(values)
    job.edges, job.places = <int64_t*>cnp.PyArray_DATA(edges), <int64_t*>cnp.PyArray_DATA(places)
    job.columns = <int32_t*>cnp.PyArray_DATA(columns)
    job.values = <real*>cnp.PyArray_DATA(new_values)
    run(count_task, &job, chunks, job.X.size, 0)
    np.cumsum(places.sum(axis=0), out=new_starts[1:])
    places[:] = places.cumsum(axis=0) - places + new_starts[:m]
    run(scatter_task, &job, chunks, job.X.size, 0)
    return new_starts, columns, new_values
