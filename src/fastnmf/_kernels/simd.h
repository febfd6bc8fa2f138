/* The vector type that the kernels compute in. The compiler's flags set its width; REAL is
 * float or double. Everything that Cython cannot say about vectors is here, and nothing else. */
#pragma once
#include <stdint.h>

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

#define PASTE_(a, b) a##b
#define PASTE(a, b) PASTE_(a, b)
#define BYTES_float 4
#define BYTES_double 8
#define LANES (VECTOR_BYTES / PASTE(BYTES_, REAL))

typedef REAL real;
typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef real unaligned_vec __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real))));
#if PASTE(BYTES_, REAL) == 8
typedef uint64_t bits __attribute__((vector_size(VECTOR_BYTES)));
#define MANTISSA 52
#else
typedef uint32_t bits __attribute__((vector_size(VECTOR_BYTES)));
#define MANTISSA 23
#endif

#define INLINE static inline __attribute__((always_inline))

INLINE vec splat(real x) { return x - (vec){0}; }
INLINE vec load(const real *p) { return *(const unaligned_vec *)p; }
INLINE void store(real *p, vec v) { *(unaligned_vec *)p = v; }
INLINE real lane(vec v, int i) { return v[i]; }
INLINE void prefetch(const void *p) { __builtin_prefetch(p, 0, 2); }

/* a < b ? yes : no, lane by lane. */
INLINE vec if_less(vec a, vec b, vec yes, vec no) {
    return (vec)((bits)no ^ (((bits)no ^ (bits)yes) & (bits)(a < b)));
}

/* Lanes 0, 2, 4, ... (or 1, 3, 5, ...) of a, then those of b. */
#define EVERY_OTHER_2(i) i, i + 2
#define EVERY_OTHER_4(i) EVERY_OTHER_2(i), EVERY_OTHER_2(i + 4)
#define EVERY_OTHER_8(i) EVERY_OTHER_4(i), EVERY_OTHER_4(i + 8)
#define EVERY_OTHER_16(i) EVERY_OTHER_8(i), EVERY_OTHER_8(i + 16)
#if LANES == 2
#define EVERY_OTHER EVERY_OTHER_2
#elif LANES == 4
#define EVERY_OTHER EVERY_OTHER_4
#elif LANES == 8
#define EVERY_OTHER EVERY_OTHER_8
#else
#define EVERY_OTHER EVERY_OTHER_16
#endif
#ifdef __clang__
#define UNZIP(a, b, i) __builtin_shufflevector(a, b, EVERY_OTHER(i))
#else
#define UNZIP(a, b, i) __builtin_shuffle(a, b, (bits){EVERY_OTHER(i)})
#endif
INLINE vec evens(vec a, vec b) { return UNZIP(a, b, 0); }
INLINE vec odds(vec a, vec b) { return UNZIP(a, b, 1); }

/* Multiply *y by the 2^k that brings it within a factor of 1.51 of x, and return k. The bits of
 * a positive float, read as an integer, are nearly its logarithm. */
INLINE vec match_exponent(vec x, vec *y) {
    const bits one = (bits)splat(1), integers = (bits)splat(1ULL << MANTISSA);
    bits biased = ((bits)x - (bits)*y + (bits)splat(1.5)) >> MANTISSA;
    *y = (vec)((bits)*y + (biased << MANTISSA) - one);
    return (vec)(biased | integers) - (vec)(one >> MANTISSA | integers);
}

#ifdef __SSE2__
#include <immintrin.h>
#define X86_16(op) PASTE(_mm_, op)
#define X86_32(op) PASTE(_mm256_, op)
#define X86_64(op) PASTE(_mm512_, op)
#define PACKED_float _ps
#define PACKED_double _pd
#define X86(op) PASTE(X86_, VECTOR_BYTES)(PASTE(op, PASTE(PACKED_, REAL)))
INLINE vec maximum(vec a, vec b) { return X86(max)(a, b); }
INLINE vec minimum(vec a, vec b) { return X86(min)(a, b); }
#else
INLINE vec maximum(vec a, vec b) { return if_less(b, a, a, b); }
INLINE vec minimum(vec a, vec b) { return if_less(a, b, a, b); }
#endif
