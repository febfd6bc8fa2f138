"""The one OpenMP loop. A kernel is a task over a range of items, and `run` shares them out.

An item's result never depends on which thread took it, so the thread count changes no bit.

Each Python thread has its own team size, which is 1 until `set_team_size` raises it. So a kernel
that is called outside `use_threads` starts no thread, whatever OpenMP's own setting is.

A team waits for its slowest thread. If another program has that thread's core, a kernel of
microseconds waits for milliseconds. So `run` compares each team with one thread, and once the
teams have lost more time than they saved, short kernels run on one thread for a while.
"""

from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cpython.time cimport perf_counter
from cython.parallel cimport prange

cdef extern from * nogil:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #else
    #define omp_get_max_threads() 1
    #define omp_get_num_places() 0
    #define omp_get_place_num_procs(place) 0
    #define omp_get_place_proc_ids(place, ids)
    #endif
    static _Thread_local int this_team_size = 1;
    """
    int this_team_size
    int omp_get_max_threads()
    int omp_get_num_places()
    int omp_get_place_num_procs(int place)
    void omp_get_place_proc_ids(int place, int* ids)

cdef enum:
    PAGE = 4096
    # Vector operations that pay for waking the other threads: some microseconds' worth.
    PARALLEL_WORK = 20000
    # Vector operations that outlast a wait for a core: some milliseconds' worth.
    LONG_WORK = 10000000

# A team that loses less than this many seconds was only waking up.
cdef double STALL = 5e-4
# Savings are capped at a few of the scheduler's time slices, so that a new load is soon noticed.
cdef double MOST_SAVED = 0.005
# A rest is this many times the loss that caused it, which bounds the cost of trying a team again.
cdef double REST_FOR_LOSS = 20
# Rests double while the load lasts, up to this many seconds.
cdef double LONGEST_REST = 1

# The load belongs to the machine, so all Python threads share these. The GIL guards them.
cdef double saved = 0
cdef double rest = 0
cdef double rest_ends = 0


cpdef int team_size() noexcept:
    """Return the most threads that a kernel called from this thread may use."""
    return this_team_size


def set_team_size(int count):
    global this_team_size
    this_team_size = count


def openmp_limit():
    """Return OpenMP's own setting, which OMP_NUM_THREADS and threadpoolctl change."""
    return omp_get_max_threads()


def bound_cpus():
    """Return the CPUs that OpenMP binds its threads to, or an empty set if it binds none."""
    cdef int place, i, count
    cdef int* ids
    cpus = set()
    for place in range(omp_get_num_places()):
        count = omp_get_place_num_procs(place)
        memory = bytearray(count * sizeof(int))
        ids = <int*><char*>memory
        omp_get_place_proc_ids(place, ids)
        for i in range(count):
            cpus.add(ids[i])
    return cpus


cpdef bint is_resting() noexcept:
    """Say whether short kernels run on one thread for now."""
    return perf_counter() < rest_ends


cpdef void record_saving(double seconds) noexcept:
    """Note how much sooner a team finished than one thread would have. A loss is negative."""
    global saved, rest, rest_ends
    if -STALL < seconds < 0:
        return
    saved += seconds
    if saved >= MOST_SAVED:
        saved = MOST_SAVED
        rest = 0
    elif saved < 0:
        rest = min(max(-saved * REST_FOR_LOSS, 2 * rest), LONGEST_REST)
        rest_ends = perf_counter() + rest
        saved = 0


cdef int choose_team(Py_ssize_t items, double work) noexcept:
    # It is one thread or all of them: a team that changes size makes libgomp respawn its threads.
    if this_team_size == 1 or items <= 1 or work <= PARALLEL_WORK:
        return 1
    if work < LONG_WORK and is_resting():
        return 1
    return this_team_size


cdef double share_out(
    Task task, void* job, Py_ssize_t items, int team, char* scratch, size_t stride
) noexcept nogil:
    """Give each thread an equal share of the items, and return the seconds that this saved."""
    cdef double began = perf_counter()
    cdef double worked = 0
    cdef double share_began
    cdef int t
    for t in prange(team, num_threads=team, schedule="static"):
        share_began = perf_counter()
        task(job, items * t // team, items * (t + 1) // team, scratch + t * stride)
        worked += perf_counter() - share_began
    return worked - (perf_counter() - began)


cdef int run(Task task, void* job, Py_ssize_t items, double work, size_t scratch) except -1:
    """Run `task` on items 0 to `items`, giving each thread `scratch` bytes of its own."""
    cdef int team = choose_team(items, work)
    cdef double saving
    # The threads' bytes are a page apart, so that no prefetcher pulls in a neighbour's lines.
    cdef size_t stride = (scratch // PAGE + 2) * PAGE
    cdef void* memory = PyMem_RawMalloc(team * stride)
    if memory == NULL:
        raise MemoryError("no memory for a kernel's workspace")
    if team == 1:
        with nogil:
            task(job, 0, items, align(memory))
    else:
        with nogil:
            saving = share_out(task, job, items, team, <char*>align(memory), stride)
        record_saving(saving)
    PyMem_RawFree(memory)
    return 0
