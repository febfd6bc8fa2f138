"""Average linkage of weighted points, by the nearest-neighbour chain. float32 only.

Most columns of a consensus share their votes with others. SciPy's linkage takes no weights, and
would spend its time on those.
"""

cimport numpy as cnp
from libc.math cimport INFINITY

from fastnmf._kernels.matrix cimport Matrix, at, flat, get, pieces, readable, start_of, workspace
from fastnmf._kernels.simd cimport LANES, if_less, lane, load, minimum, real, splat, vec

cnp.import_array()

cdef struct Tree:
    Py_ssize_t n, width  # points, and vectors in a row of distances
    real* distances
    real* absent  # infinity for a cluster that has been merged away, and else 0
    double* sizes


cdef inline vec* row(const Tree* tree, Py_ssize_t i) noexcept nogil:
    return <vec*>tree.distances + i * tree.width


cdef inline real* distance(const Tree* tree, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return <real*>row(tree, i) + j


cdef (double, double) measure(const Tree* tree, Matrix votes) noexcept nogil:
    """Fill in the distances, and return their sum over all pairs and that of their squares."""
    cdef double first = 0, second = 0, pairs
    cdef Py_ssize_t i, j, run
    cdef vec count, apart
    for i in range(tree.n):
        for j in range(tree.width):
            count = splat(0)
            for run in range(votes.rows):
                apart = get(votes, run, j) - splat(at(votes, run, i)[0])
                count += minimum(apart * apart, splat(1))
            row(tree, i)[j] = count
        for j in range(i):
            pairs = tree.sizes[i] * tree.sizes[j] * distance(tree, i, j)[0]
            first += pairs
            second += pairs * distance(tree, i, j)[0]
    return first, second


cdef Py_ssize_t nearest(const Tree* tree, Py_ssize_t i) noexcept nogil:
    """The first of the other clusters at the least distance from cluster i."""
    cdef vec least = splat(INFINITY), where = splat(0), here
    cdef Py_ssize_t j, found = 0, candidate
    cdef real best = INFINITY
    tree.absent[i] = INFINITY
    for j in range(tree.width):
        here = row(tree, i)[j] + load(tree.absent + j * LANES)
        where, least = if_less(here, least, splat(j), where), minimum(here, least)
    tree.absent[i] = 0
    for j in range(LANES):
        candidate = <Py_ssize_t>lane(where, j) * LANES + j
        if lane(least, j) < best or (lane(least, j) == best and candidate < found):
            best, found = lane(least, j), candidate
    return found


cdef void merge(const Tree* tree, Py_ssize_t gone, Py_ssize_t kept) noexcept nogil:
    cdef Py_ssize_t j
    tree.sizes[kept] += tree.sizes[gone]
    tree.absent[gone] = INFINITY
    cdef vec share = splat(tree.sizes[gone] / tree.sizes[kept])
    for j in range(tree.width):
        row(tree, kept)[j] += share * (row(tree, gone)[j] - row(tree, kept)[j])
    for j in range(tree.n):
        if tree.absent[j] == 0:
            distance(tree, j, kept)[0] = distance(tree, kept, j)[0]


cdef double link(const Tree* tree, Py_ssize_t* chain) noexcept nogil:
    """Build the tree, and sum the squared heights at which all pairs meet."""
    cdef Py_ssize_t length = 0, start = 0, a, b, _
    cdef double squares = 0, height
    for _ in range(tree.n - 1):
        while tree.absent[start]:
            start += 1
        if length == 0:
            chain[0], length = start, 1
        while True:  # each link is shorter than the last, so no cluster comes twice
            a = chain[length - 1]
            b = nearest(tree, a)
            if length > 1 and distance(tree, a, chain[length - 2])[0] <= distance(tree, a, b)[0]:
                break
            chain[length], length = b, length + 1
        length -= 2
        b = chain[length]
        height = distance(tree, a, b)[0]
        squares += tree.sizes[a] * tree.sizes[b] * height * height
        merge(tree, min(a, b), max(a, b))
    return squares


def moments(votes, weights):
    """Return the sums of d, d^2 and c^2 over all pairs of points.

    Column i of `votes`, whole numbers, stands for weights[i] points. d is the count of rows in
    which two points differ, and c their distance in the tree.
    """
    cdef Matrix given = readable(votes, -1, -1)
    cdef Tree tree
    tree.n, tree.width = given.columns, pieces(given.columns, LANES)
    cdef cnp.npy_intp padded = tree.width * LANES, i
    cdef cnp.ndarray room = workspace((tree.n + 1) * padded), sizes = weights.astype(float)
    cdef cnp.ndarray chain = cnp.PyArray_EMPTY(1, &padded, cnp.NPY_INTP, 0)
    tree.absent, tree.distances = start_of(room), start_of(room) + padded
    tree.sizes = <double*>flat(sizes, cnp.NPY_FLOAT64, tree.n)
    cdef double first, second, squares
    with nogil:
        for i in range(padded):
            tree.absent[i] = 0 if i < tree.n else INFINITY
        first, second = measure(&tree, given)
        squares = link(&tree, <Py_ssize_t*>cnp.PyArray_DATA(chain))
    return first, second, squares
