"""What a kernel needs from team.pyx, the one OpenMP loop."""

ctypedef void (*Task)(void* job, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil

cdef enum:
    CACHE_LINE = 64


cdef inline void* align(void* p) noexcept nogil:
    return <void*>((<size_t>p + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE)


cpdef int team_size() noexcept
cdef int run(Task task, void* job, Py_ssize_t items, double work, size_t scratch) except -1
