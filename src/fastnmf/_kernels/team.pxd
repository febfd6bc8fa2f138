"""The one OpenMP loop. A kernel is a task over a range of items, and `run` shares them out.

An item's result never depends on which thread took it, so the thread count changes no bit.
"""

from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cython.parallel cimport prange

cdef extern from * nogil:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define HAS_OPENMP 1
    #else
    #define HAS_OPENMP 0
    #define omp_get_max_threads() 1
    #define omp_set_num_threads(count) (void)(count)
    #endif
    """
    bint HAS_OPENMP
    int omp_get_max_threads()
    void omp_set_num_threads(int count)

ctypedef void (*Task)(void* job, Py_ssize_t first, Py_ssize_t last, void* scratch) noexcept nogil

cdef enum:
    CACHE_LINE = 64
    PAGE = 4096
    # Vector operations that pay for waking the other threads: some microseconds' worth.
    PARALLEL_WORK = 20000


cdef inline void* align(void* p) noexcept nogil:
    return <void*>((<size_t>p + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE)


cdef inline int run(Task task, void* job, Py_ssize_t items, double work, size_t scratch) except -1:
    """Run `task` on items 0 to `items`, giving each thread `scratch` bytes of its own."""
    # One thread or all of them: a team that changes size makes libgomp respawn its threads.
    cdef int team = omp_get_max_threads() if work > PARALLEL_WORK and items > 1 else 1
    # A page apart, so that no thread's prefetcher pulls in a neighbour's lines.
    cdef size_t share = (scratch // PAGE + 2) * PAGE
    cdef void* memory = PyMem_RawMalloc(team * share)
    cdef char* base = <char*>align(memory)
    cdef int t
    if memory == NULL:
        raise MemoryError("no memory for a kernel's workspace")
    with nogil:
        if team == 1:
            task(job, 0, items, base)
        else:
            for t in prange(team, num_threads=team, schedule="static"):
                task(job, items * t // team, items * (t + 1) // team, base + t * share)
    PyMem_RawFree(memory)
    return 0
