"""What was compiled, and what this CPU can run. It is built for the baseline instruction set."""

cdef extern from *:
    """
    #ifdef _OPENMP
    #define HAS_OPENMP 1
    #else
    #define HAS_OPENMP 0
    #endif
    #ifdef __x86_64__
    #define CPU(feature) __builtin_cpu_supports(#feature)
    #else
    #define CPU(feature) 0
    #endif
    #define HAS_AVX2 (CPU(avx2) && CPU(fma))
    #define HAS_AVX512 (CPU(avx512f) && CPU(avx512dq) && CPU(avx512vl) && CPU(avx512bw))
    """
    bint HAS_OPENMP, HAS_AVX2, HAS_AVX512
    const char* BUILDS
    const char* PROJECT_VERSION

OPENMP = HAS_OPENMP
VERSION = PROJECT_VERSION.decode()


def usable_builds():
    """Return the builds that were compiled and that this CPU can run, narrowest first."""
    supported = {"baseline": True, "avx2": HAS_AVX2, "avx512": HAS_AVX512}
    return tuple([name for name in BUILDS.decode().split() if supported[name]])
