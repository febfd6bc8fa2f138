"""What an entry x of X becomes, given the model's y, before it is multiplied or summed.

A missing entry is stored as minus infinity, and stands for x = y: that is the EM step.
"""

from fastnmf._kernels.simd cimport divergences, if_less, real, splat, tiny, vec

cdef enum Entry:
    VALUE  # x
    RATIO  # x / y
    DIVERGENCE  # x log(x / y) - x + y
    SQUARED_ERROR  # (x - y)^2


cdef inline Entry entry_named(str name) except *:
    return <Entry><int>("value", "ratio", "kl", "squared").index(name)


cdef inline real floor_for(Entry entry) noexcept nogil:
    """What to add to y, so that it can be divided by."""
    return tiny() if entry == RATIO or entry == DIVERGENCE else 0


cdef inline void convert(Entry entry, vec* y, const vec* x, int count, bint masked) noexcept nogil:
    """Overwrite up to 6 vectors y with their entries."""
    cdef vec filled[6]
    cdef int i
    for i in range(count):
        filled[i] = if_less(x[i], splat(0), y[i], x[i]) if masked else x[i]
    if entry == DIVERGENCE:
        divergences(y, filled, count)
        return
    for i in range(count):
        if entry == VALUE:
            y[i] = filled[i]
        elif entry == RATIO:
            y[i] = filled[i] / y[i]
        else:
            y[i] = (filled[i] - y[i]) * (filled[i] - y[i])
