// As much of the CUDA and HIP languages as ordinary kernels use, for a C++ compiler for the CPU. It includes no
// standard header, because the vendors' run-time compilers have none and sources may define the same names.
#pragma once

#include "module.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __noinline__
#define __align__(bytes) __attribute__((aligned(bytes)))
// One CPU thread runs all of a block's threads, so they share what is thread-local. Unlike `static`, this keyword may
// follow `extern`, and it gathers the variables in one segment, which the emulator can bound and overwrite.
#define __shared__ thread_local
#define __builtin_trap() emulator::trap()
#define assert(condition) ((condition) ? void() : emulator::trap())
#define NULL __null

using size_t = decltype(sizeof 0);
using ptrdiff_t = long;
using dim3 = uint3;

extern "C" {
alignas(1024) thread_local char emulated_dynamic_shared[emulator::max_shared_bytes];
int printf(const char *, ...);
}

namespace emulator {

Position position;

inline char *dynamic_shared() { return emulated_dynamic_shared; }

template <class... Parameter>
struct Call {
    Call(void (*kernel)(Parameter...), Parameter... argument) { kernel(argument...); }
    // Only between braces are the arguments evaluated in order.
    static void unpack(void *kernel, void *const *next) {
        Call{(void (*)(Parameter...))kernel, *(Parameter *)*next++...};
    }
    static constexpr unsigned bytes[] = {sizeof(Parameter)..., 0};
};

template <class... P>
Symbol describe_kernel(const char *name, void (*kernel)(P...), unsigned shared, int registers, int max_threads) {
    return {name, (void *)kernel, shared, registers, max_threads, Call<P...>::unpack, Call<P...>::bytes};
}

// Warps take turns, so one set of mailboxes serves them all.
unsigned long mailboxes[64], votes;

template <class T>
T shuffle(unsigned long lanes, T value, int from, int width, bool is_in_range = true) {
    __builtin_memcpy(&mailboxes[position.lane], &value, sizeof value);
    sync_warp(lanes);
    const unsigned lane = (position.lane & -width) | (from & (width - 1));
    if (is_in_range) __builtin_memcpy(&value, &mailboxes[lane], sizeof value);
    sync_warp(lanes);
    return value;
}

inline unsigned long ballot(unsigned long lanes, bool vote) {
    votes |= (unsigned long)vote << position.lane;
    sync_warp(lanes);
    const unsigned long result = votes & lanes;
    sync_warp(lanes);
    votes &= ~(1ul << position.lane);
    return result;
}

}  // namespace emulator

static const uint3 &threadIdx = emulator::position.thread, &blockIdx = emulator::position.block;
static const dim3 &blockDim = emulator::position.block_size, &gridDim = emulator::position.grid_size;
constexpr int warpSize = EMULATED_WARP_SIZE;

inline void __syncthreads() { emulator::sync_block(); }
inline void __syncwarp(unsigned long lanes = ~0ul) { emulator::sync_warp(lanes); }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __threadfence_system() {}
inline void __trap() { emulator::trap(); }
template <class T> T __ldg(const T *address) { return *address; }

// Each comes with a mask, as in CUDA, and without, as in HIP. `lane` counts within a group of `width` lanes.
#define EMULATED_SHUFFLE(name, from, is_in_range)                                               \
    template <class T> T name##_sync(unsigned long lanes, T value, int n, int width = warpSize) { \
        const int lane = emulator::position.lane % width;                                       \
        return emulator::shuffle(lanes, value, from, width, is_in_range);                       \
    }                                                                                           \
    template <class T> T name(T value, int n, int width = warpSize) { return name##_sync(~0ul, value, n, width); }
EMULATED_SHUFFLE(__shfl, n, true)
EMULATED_SHUFFLE(__shfl_up, lane - n, lane >= n)
EMULATED_SHUFFLE(__shfl_down, lane + n, lane + n < width)
EMULATED_SHUFFLE(__shfl_xor, lane ^ n, (lane ^ n) < width)
inline unsigned long __ballot_sync(unsigned long lanes, int vote) { return emulator::ballot(lanes, vote); }
inline int __any_sync(unsigned long lanes, int vote) { return emulator::ballot(lanes, vote) != 0; }
inline int __all_sync(unsigned long lanes, int vote) { return emulator::ballot(lanes, !vote) == 0; }
inline unsigned long __ballot(int vote) { return __ballot_sync(~0ul, vote); }
inline int __any(int vote) { return __any_sync(~0ul, vote); }
inline int __all(int vote) { return __all_sync(~0ul, vote); }

// Threads switch only at barriers, so every operation is atomic.
#define EMULATED_ATOMIC(name, result)                        \
    template <class T, class U> T name(T *address, U given) { \
        const T old = *address, value = given;               \
        *address = result;                                   \
        return old;                                          \
    }
EMULATED_ATOMIC(atomicAdd, old + value)
EMULATED_ATOMIC(atomicSub, old - value)
EMULATED_ATOMIC(atomicExch, value)
EMULATED_ATOMIC(atomicMin, value < old ? value : old)
EMULATED_ATOMIC(atomicMax, value > old ? value : old)
EMULATED_ATOMIC(atomicAnd, old & value)
EMULATED_ATOMIC(atomicOr, old | value)
EMULATED_ATOMIC(atomicXor, old ^ value)
EMULATED_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
template <class T, class U, class V> T atomicCAS(T *address, U expected, V value) {
    return atomicExch(address, *address == T(expected) ? T(value) : *address);
}

#define EMULATED_VECTORS(name, T)                                                            \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                       \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };            \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                               \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                       \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
#define EMULATED_ALL_VECTORS(name, T) struct name##3 { T x, y, z; }; EMULATED_VECTORS(name, T)
EMULATED_ALL_VECTORS(char, signed char)
EMULATED_ALL_VECTORS(uchar, unsigned char)
EMULATED_ALL_VECTORS(short, short)
EMULATED_ALL_VECTORS(ushort, unsigned short)
EMULATED_ALL_VECTORS(int, int)
EMULATED_VECTORS(uint, unsigned)
EMULATED_ALL_VECTORS(long, long)
EMULATED_ALL_VECTORS(ulong, unsigned long)
EMULATED_ALL_VECTORS(longlong, long long)
EMULATED_ALL_VECTORS(ulonglong, unsigned long long)
EMULATED_ALL_VECTORS(float, float)
EMULATED_ALL_VECTORS(double, double)

#define EMULATED_UNARY(name)                              \
    extern "C" double name(double);                       \
    extern "C" float name##f(float);                      \
    inline float name(float x) { return name##f(x); }     \
    inline double name(int x) { return name(double(x)); }
#define EMULATED_BINARY(name)                                   \
    extern "C" double name(double, double);                     \
    extern "C" float name##f(float, float);                     \
    inline float name(float x, float y) { return name##f(x, y); } \
    template <class T, class U> double name(T x, U y) { return name(double(x), double(y)); }
EMULATED_UNARY(sqrt) EMULATED_UNARY(cbrt) EMULATED_UNARY(fabs) EMULATED_UNARY(erf) EMULATED_UNARY(tanh)
EMULATED_UNARY(exp) EMULATED_UNARY(exp2) EMULATED_UNARY(log) EMULATED_UNARY(log2) EMULATED_UNARY(log10)
EMULATED_UNARY(sin) EMULATED_UNARY(cos) EMULATED_UNARY(tan) EMULATED_UNARY(asin) EMULATED_UNARY(acos)
EMULATED_UNARY(atan) EMULATED_UNARY(floor) EMULATED_UNARY(ceil) EMULATED_UNARY(trunc) EMULATED_UNARY(round)
EMULATED_UNARY(expm1) EMULATED_UNARY(log1p) EMULATED_UNARY(sinh) EMULATED_UNARY(cosh) EMULATED_UNARY(erfc)
EMULATED_UNARY(rint) EMULATED_BINARY(pow) EMULATED_BINARY(atan2) EMULATED_BINARY(hypot) EMULATED_BINARY(fmod)
EMULATED_BINARY(fmin) EMULATED_BINARY(fmax) EMULATED_BINARY(copysign)
extern "C" double fma(double, double, double);
extern "C" float fmaf(float, float, float);
inline float fma(float x, float y, float z) { return fmaf(x, y, z); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
template <class T> T rsqrt(T x) { return 1 / sqrt(x); }
template <class T> T abs(T x) { return x < 0 ? -x : x; }
template <class T> bool isnan(T x) { return __builtin_isnan(x); }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
// As on a GPU, a NaN yields to a number.
template <class T, class U> auto min(T x, U y) { return y < x || x != x ? y : x; }
template <class T, class U> auto max(T x, U y) { return y > x || x != x ? y : x; }
inline void sincosf(float x, float *sine, float *cosine) { *sine = sinf(x), *cosine = cosf(x); }
inline float __fdividef(float x, float y) { return x / y; }
inline float __frcp_rn(float x) { return 1 / x; }
#define __sinf sinf
#define __cosf cosf
#define __expf expf
#define __logf logf
#define __powf powf
#define __fmaf_rn fmaf
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
#define __ffs __builtin_ffs
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }

// The C library's own would not be bounds-checked.
inline void *memcpy(void *to, const void *from, size_t bytes) {
    for (size_t i = 0; i < bytes; i++) ((char *)to)[i] = ((const char *)from)[i];
    return to;
}
inline void *memset(void *to, int value, size_t bytes) {
    for (size_t i = 0; i < bytes; i++) ((char *)to)[i] = value;
    return to;
}

#ifdef __HIP__
// hiprtc has these built in.
#include "toolkit.h"
#endif
