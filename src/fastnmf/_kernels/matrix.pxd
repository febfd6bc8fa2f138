"""The door between NumPy and the kernels: no pointer is taken before its array is checked."""

cimport numpy as cnp

from fastnmf._kernels.simd cimport LANES, load_first, real, store_first, vec
from fastnmf._kernels.team cimport align


cdef struct Matrix:
    real* data
    Py_ssize_t rows, columns, stride


cdef inline int real_type() noexcept:
    return cnp.NPY_FLOAT64 if sizeof(real) == 8 else cnp.NPY_FLOAT32


cdef inline Matrix readable(cnp.ndarray a, Py_ssize_t rows, Py_ssize_t columns) except *:
    """View a 2-D array whose rows are contiguous. A size of -1 accepts any."""
    if cnp.PyArray_NDIM(a) != 2 or cnp.PyArray_TYPE(a) != real_type():
        raise TypeError("a kernel needs 2-D arrays of its own dtype")
    cdef cnp.npy_intp* shape = cnp.PyArray_DIMS(a)
    cdef cnp.npy_intp* strides = cnp.PyArray_STRIDES(a)
    cdef Py_ssize_t item = sizeof(real)
    if rows not in (-1, shape[0]) or columns not in (-1, shape[1]):
        raise ValueError("a kernel was given arrays whose shapes do not match")
    if (shape[0] and shape[1] > 1 and strides[1] != item) or not cnp.PyArray_ISBEHAVED_RO(a):
        raise ValueError("a kernel needs aligned, contiguous rows")
    return Matrix(<real*>cnp.PyArray_DATA(a), shape[0], shape[1], strides[0] // item)


cdef inline Matrix writable(cnp.ndarray a, Py_ssize_t rows, Py_ssize_t columns) except *:
    if not cnp.PyArray_ISWRITEABLE(a):
        raise ValueError("a kernel cannot write to a read-only array")
    return readable(a, rows, columns)


cdef inline void* flat(cnp.ndarray a, int dtype, Py_ssize_t size) except NULL:
    """The data of a contiguous array of `size` values."""
    if not cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(a), dtype):
        raise TypeError("a kernel was given an array of the wrong dtype")
    if cnp.PyArray_SIZE(a) != size or not cnp.PyArray_ISCARRAY_RO(a):
        raise ValueError("a kernel needs a contiguous array of another size")
    return cnp.PyArray_DATA(a)


cdef inline vec* aligned(cnp.ndarray a, Py_ssize_t size) except NULL:
    """The data of a contiguous array of `size` vectors."""
    cdef void* data = flat(a, real_type(), size * LANES)
    if <size_t>data % sizeof(vec):
        raise ValueError("a kernel needs an array that is aligned to a vector")
    return <vec*>data


cdef inline cnp.ndarray empty(Py_ssize_t rows, Py_ssize_t columns):
    cdef cnp.npy_intp[2] shape = [rows, columns]
    return cnp.PyArray_EMPTY(2, shape, real_type(), 0)


cdef inline cnp.ndarray workspace(cnp.npy_intp size):
    """Room for `size` reals, from `start_of` on."""
    size += 16
    return cnp.PyArray_EMPTY(1, &size, real_type(), 0)


cdef inline real* start_of(cnp.ndarray room) noexcept:
    return <real*>align(cnp.PyArray_DATA(room))


cdef inline real* at(Matrix a, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return a.data + row * a.stride + column


cdef inline vec get(Matrix a, Py_ssize_t row, Py_ssize_t j) noexcept nogil:
    """Vector j of a row: LANES columns, with zeros past the last."""
    return load_first(at(a, row, j * LANES), a.columns - j * LANES)


cdef inline void put(Matrix a, Py_ssize_t row, Py_ssize_t j, vec v) noexcept nogil:
    store_first(at(a, row, j * LANES), a.columns - j * LANES, v)


cdef inline Py_ssize_t pieces(Py_ssize_t length, Py_ssize_t piece) noexcept nogil:
    return (length + piece - 1) // piece
