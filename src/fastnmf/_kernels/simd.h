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

#if VECTOR_BYTES == 64 || defined(__aarch64__)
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
/* Makes the compiler read *p back from memory, where a broadcast needs no shuffle. */
INLINE void in_memory(const void *p) { __asm__("" : : "r"(p) : "memory"); }

/* a < b ? yes : no, lane by lane. */
INLINE vec if_less(vec a, vec b, vec yes, vec no) {
    bits less = (bits)(a < b);
    return (vec)(((bits)yes & less) | ((bits)no & ~less));
}

/* The even (0) or odd (1) units of a, then those of b, within each group of lanes. Moving lanes
 * inside 16 bytes, or moving whole 16 bytes, is one instruction; a mix of the two is not. */
#define PICK(i, unit, group, odd) \
    ((i) % (group) / ((group) / 2) * LANES + (i) / (group) * (group) + \
     ((i) % ((group) / 2) / (unit) * 2 + (odd)) * (unit) + (i) % (unit)) % (2 * LANES)
#define PICK_2(i, ...) PICK(i, __VA_ARGS__), PICK(i + 1, __VA_ARGS__)
#define PICK_4(i, ...) PICK_2(i, __VA_ARGS__), PICK_2(i + 2, __VA_ARGS__)
#define PICK_8(i, ...) PICK_4(i, __VA_ARGS__), PICK_4(i + 4, __VA_ARGS__)
#define PICK_16(i, ...) PICK_8(i, __VA_ARGS__), PICK_8(i + 8, __VA_ARGS__)
#if LANES == 2
#define PICK_ALL PICK_2
#elif LANES == 4
#define PICK_ALL PICK_4
#elif LANES == 8
#define PICK_ALL PICK_8
#else
#define PICK_ALL PICK_16
#endif
#ifdef __clang__
#define UNZIP(a, b, ...) __builtin_shufflevector(a, b, PICK_ALL(0, __VA_ARGS__))
#else
#define UNZIP(a, b, ...) __builtin_shuffle(a, b, (bits){PICK_ALL(0, __VA_ARGS__)})
#endif
#define NEAR (16 / PASTE(BYTES_, REAL))
INLINE vec unzip_near(vec a, vec b, int odd) {
    return odd ? UNZIP(a, b, 1, NEAR, 1) : UNZIP(a, b, 1, NEAR, 0);
}
INLINE vec unzip_far(vec a, vec b, int odd) {
    return odd ? UNZIP(a, b, NEAR, LANES, 1) : UNZIP(a, b, NEAR, LANES, 0);
}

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
INLINE vec root(vec a) { return X86(sqrt)(a); }
/* Keeps the compiler from loading a value again for each use. */
INLINE vec in_register(vec a) { __asm__("" : "+v"(a)); return a; }
#else
INLINE vec maximum(vec a, vec b) { return if_less(b, a, a, b); }
INLINE vec minimum(vec a, vec b) { return if_less(a, b, a, b); }
INLINE vec root(vec a) {
    for (int i = 0; i < LANES; i++) a[i] = __builtin_sqrt(a[i]);
    return a;
}
INLINE vec in_register(vec a) { return a; }
#endif

/* Move only the first `count` lanes, for a count below LANES. The others load as 0. */
#if VECTOR_BYTES == 64
#define FIRST(count) ((count) > 0 ? (1u << (count)) - 1 : 0)
INLINE vec load_part(const real *p, intptr_t count) { return X86(maskz_loadu)(FIRST(count), p); }
INLINE void store_part(real *p, intptr_t count, vec v) { X86(mask_storeu)(p, FIRST(count), v); }
#else
INLINE vec load_part(const real *p, intptr_t count) {
    vec v = {0};
    for (int i = 0; i < LANES - 1; i++) if (i < count) v[i] = p[i];
    return v;
}
INLINE void store_part(real *p, intptr_t count, vec v) {
    for (int i = 0; i < LANES - 1; i++) if (i < count) p[i] = v[i];
}
#endif
