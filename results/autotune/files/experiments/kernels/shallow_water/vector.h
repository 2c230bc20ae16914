/* The type `real` of flux.h on a CPU, which is the widest vector of floats, and its operations beyond + - * and /.
 * Define ESTIMATE_DIVISIONS and ESTIMATE_ROOTS before including this.
 *
 * This uses the vector extension of GCC and Clang. The few instructions that it lacks are inline assembly, which
 * reads the same at every width. Including <immintrin.h> would take longer than compiling the whole kernel. */
#pragma once

#define INLINE static inline __attribute__((always_inline))
#define SQRT __builtin_sqrtf

#if defined(__AVX512F__)
#define LANES 16
#define SHIFTED_LANES 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30
#elif defined(__AVX__)
#define LANES 8
#define SHIFTED_LANES 7, 8, 9, 10, 11, 12, 13, 14
#else
#define LANES 4
#define SHIFTED_LANES 3, 4, 5, 6
#endif

typedef float real __attribute__((vector_size(4 * LANES)));
typedef float unaligned __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
/* The result of a comparison, in which a lane has all of its bits set or none. */
typedef int mask __attribute__((vector_size(4 * LANES)));

INLINE real as_real(float x) { return x - (real){0}; }
INLINE real choose(mask is_first, real a, real b) { return (real)((is_first & (mask)a) | (~is_first & (mask)b)); }
INLINE real magnitude(real x) { return (real)((mask)x & 0x7fffffff); }
INLINE real with_sign(real x, real sign) { return choose((mask)as_real(-0.0f), sign, x); }

/* The last lane of `before`, and then all lanes of `now` but its last. */
INLINE real shifted_in(real before, real now) {
#ifdef __clang__
    return __builtin_shufflevector(before, now, SHIFTED_LANES);
#else
    return __builtin_shuffle(before, now, (mask){SHIFTED_LANES});
#endif
}

/* `stream` is a store that bypasses the caches, and so doesn't first read what it overwrites. Its address must be
 * aligned, and other cores see it only after `finish_streaming`. */
#if defined(__AVX__)

#define UNARY(instruction, x) ({ real y_; __asm__(instruction " %1, %0" : "=v"(y_) : "v"(x)); y_; })
#define BINARY(instruction, a, b) ({ real y_; __asm__(instruction " %2, %1, %0" : "=v"(y_) : "v"(a), "v"(b)); y_; })
/* The estimates have 14 bits with AVX-512, and 12 with AVX. */
#define NEWTON_STEPS 1
#ifdef __AVX512F__
INLINE real estimate_inverse(real x) { return UNARY("vrcp14ps", x); }
INLINE real estimate_inverse_root(real x) { return UNARY("vrsqrt14ps", x); }
#else
INLINE real estimate_inverse(real x) { return UNARY("vrcpps", x); }
INLINE real estimate_inverse_root(real x) { return UNARY("vrsqrtps", x); }
#endif
INLINE real square_root(real x) { return UNARY("vsqrtps", x); }
INLINE real lesser(real a, real b) { return BINARY("vminps", a, b); }
INLINE real greater(real a, real b) { return BINARY("vmaxps", a, b); }
INLINE void stream(float *to, real x) { __asm__("vmovntps %1, %0" : "=m"(*(unaligned *)to) : "v"(x)); }
INLINE void finish_streaming(void) { __asm__ volatile("sfence" ::: "memory"); }

#elif defined(__aarch64__)

#define UNARY(instruction, x) ({ real y_; __asm__(instruction " %0.4s, %1.4s" : "=w"(y_) : "w"(x)); y_; })
#define BINARY(instruction, a, b) \
    ({ real y_; __asm__(instruction " %0.4s, %1.4s, %2.4s" : "=w"(y_) : "w"(a), "w"(b)); y_; })
/* The estimates have 8 bits. */
#define NEWTON_STEPS 2
INLINE real estimate_inverse(real x) { return UNARY("frecpe", x); }
INLINE real estimate_inverse_root(real x) { return UNARY("frsqrte", x); }
INLINE real square_root(real x) { return UNARY("fsqrt", x); }
INLINE real lesser(real a, real b) { return BINARY("fmin", a, b); }
INLINE real greater(real a, real b) { return BINARY("fmax", a, b); }
INLINE void stream(float *to, real x) {
    __asm__("stnp %d1, %d2, %0" : "=Q"(*(unaligned *)to) : "w"(x), "w"((real){x[2], x[3], x[0], x[1]}));
}
INLINE void finish_streaming(void) {}

#else

/* On any other processor the estimates are exact, and a streaming store is an ordinary one. */
#define NEWTON_STEPS 0
INLINE real square_root(real x) {
    for (int lane = 0; lane < LANES; lane++) x[lane] = __builtin_sqrtf(x[lane]);
    return x;
}
INLINE real estimate_inverse(real x) { return 1.0f / x; }
INLINE real estimate_inverse_root(real x) { return 1.0f / square_root(x); }
INLINE real lesser(real a, real b) { return choose(a < b, a, b); }
INLINE real greater(real a, real b) { return choose(a > b, a, b); }
INLINE void stream(float *to, real x) { *(unaligned *)to = x; }
INLINE void finish_streaming(void) {}

#endif

/* Each Newton step doubles the bits of an estimate. That takes more instructions than to divide or to take a root,
 * but they don't queue for the divider, of which a core has only one. */
INLINE real inverse(real x) {
    if (!ESTIMATE_DIVISIONS) return 1.0f / x;
    real y = estimate_inverse(x);
    for (int step = 0; step < NEWTON_STEPS; step++) y += y * (1.0f - x * y);
    return y;
}

INLINE real quotient(real a, real b) { return ESTIMATE_DIVISIONS ? a * inverse(b) : a / b; }

INLINE real inverse_root(real x) {
    real y = estimate_inverse_root(x);
    for (int step = 0; step < NEWTON_STEPS; step++) y += 0.5f * y * (1.0f - x * y * y);
    return y;
}

/* The square root of a positive x. It also gives 1 / x, which comes almost free with an estimate. */
INLINE real root_and_inverse(real x, real *per_x) {
    if (!ESTIMATE_ROOTS) return *per_x = inverse(x), square_root(x);
    real y = inverse_root(x);
    return *per_x = y * y, x * y;
}
