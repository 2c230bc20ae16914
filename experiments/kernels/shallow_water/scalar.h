/* The type `real` of flux.h on a GPU, which is a float, and its operations beyond + - * and /. */
#pragma once

#ifdef __OPENCL_VERSION__
#define INLINE static inline __attribute__((always_inline))
#define SQRT sqrt
#define ABS fabs
#define COPYSIGN copysign
#else
#define INLINE static __device__ __forceinline__
#define SQRT sqrtf
#define ABS fabsf
#define COPYSIGN copysignf
#endif

typedef float real;

INLINE real as_real(float x) { return x; }
INLINE real choose(int is_first, real a, real b) { return is_first ? a : b; }
INLINE real magnitude(real x) { return ABS(x); }
INLINE real with_sign(real x, real source) { return COPYSIGN(x, source); }
INLINE real lesser(real a, real b) { return a < b ? a : b; }
INLINE real greater(real a, real b) { return a > b ? a : b; }
INLINE real quotient(real a, real b) { return a / b; }
INLINE real square_root(real x) { return SQRT(x); }
INLINE real root_and_inverse(real x, real *per_x) { return *per_x = 1.0f / x, SQRT(x); }
