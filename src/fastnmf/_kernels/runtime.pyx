"""What this CPU can run, and on how many threads. Built for the baseline instruction set."""

from fastnmf._kernels.team cimport HAS_OPENMP, omp_get_max_threads, omp_set_num_threads

cdef extern from *:
    """
    #ifdef __x86_64__
    #define CPU(feature) __builtin_cpu_supports(#feature)
    #else
    #define CPU(feature) 0
    #endif
    #define HAS_AVX2 (CPU(avx2) && CPU(fma))
    #define HAS_AVX512 (CPU(avx512f) && CPU(avx512dq) && CPU(avx512vl) && CPU(avx512bw))
    """
    bint HAS_AVX2, HAS_AVX512
    const char* BUILDS
    const char* PROJECT_VERSION

OPENMP = HAS_OPENMP
VERSION = PROJECT_VERSION.decode()


def usable_builds():
    """The builds that were compiled and that this CPU can run, narrowest first."""
    supported = {"baseline": True, "avx2": HAS_AVX2, "avx512": HAS_AVX512}
    return tuple([name for name in BUILDS.decode().split() if supported[name]])


def team_size():
    """The number of threads for kernels called from this thread."""
    return omp_get_max_threads()


def set_team_size(int count):
    omp_set_num_threads(count)
