// Stands in for every toolkit header that a source includes: 16-bit floats, complex numbers and thread blocks.
#pragma once

namespace emulator {

// Arithmetic happens in `float`, and each result is rounded to 16 bits.
template <class Format>
struct Float16 {
    unsigned short bits;
    Float16() = default;
    template <class T, class = decltype(float(T()))> Float16(T value) : bits(Format::encode(value)) {}
    operator float() const { return Format::decode(bits); }
    Float16 operator-() const { return -float(*this); }
};

#define EMULATED_OPERATOR(sign, name)                                                                          \
    template <class F> Float16<F> operator sign(Float16<F> x, Float16<F> y) { return float(x) sign float(y); } \
    template <class F> Float16<F> &operator sign##=(Float16<F> &x, Float16<F> y) { return x = x sign y; }      \
    template <class F> Float16<F> name(Float16<F> x, Float16<F> y) { return x sign y; }
EMULATED_OPERATOR(+, __hadd)
EMULATED_OPERATOR(-, __hsub)
EMULATED_OPERATOR(*, __hmul)
EMULATED_OPERATOR(/, __hdiv)
template <class F> Float16<F> __hfma(Float16<F> x, Float16<F> y, Float16<F> z) { return fmaf(x, y, z); }

struct Binary16 {
    static unsigned short encode(float x) { return __builtin_bit_cast(unsigned short, _Float16(x)); }
    static float decode(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
};

// The upper half of a `float`, rounded to nearest with ties to even.
struct Bfloat16 {
    static unsigned short encode(float x) {
        const unsigned bits = __float_as_uint(x);
        return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    }
    static float decode(unsigned short bits) { return __uint_as_float(unsigned(bits) << 16); }
};

}  // namespace emulator

using __half = emulator::Float16<emulator::Binary16>;
using __nv_bfloat16 = emulator::Float16<emulator::Bfloat16>;
using half = __half;
using nv_bfloat16 = __nv_bfloat16;
using __hip_bfloat16 = __nv_bfloat16;
using hip_bfloat16 = __nv_bfloat16;
inline __half __float2half(float x) { return x; }
inline __half __float2half_rn(float x) { return x; }
inline float __half2float(__half x) { return x; }
inline __nv_bfloat16 __float2bfloat16(float x) { return x; }
inline __nv_bfloat16 __float2bfloat16_rn(float x) { return x; }
inline float __bfloat162float(__nv_bfloat16 x) { return x; }

#define EMULATED_COMPLEX(Complex, T, prefix, suffix)                                             \
    using Complex = T##2;                                                                        \
    inline Complex make_##Complex(T x, T y) { return {x, y}; }                                   \
    inline T prefix##Creal##suffix(Complex a) { return a.x; }                                    \
    inline T prefix##Cimag##suffix(Complex a) { return a.y; }                                    \
    inline T prefix##Cabs##suffix(Complex a) { return hypot(a.x, a.y); }                         \
    inline Complex prefix##Conj##suffix(Complex a) { return {a.x, -a.y}; }                       \
    inline Complex prefix##Cadd##suffix(Complex a, Complex b) { return {a.x + b.x, a.y + b.y}; } \
    inline Complex prefix##Csub##suffix(Complex a, Complex b) { return {a.x - b.x, a.y - b.y}; } \
    inline Complex prefix##Cmul##suffix(Complex a, Complex b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; }
EMULATED_COMPLEX(cuFloatComplex, float, cu, f)
EMULATED_COMPLEX(cuDoubleComplex, double, cu, )
EMULATED_COMPLEX(hipFloatComplex, float, hip, f)
EMULATED_COMPLEX(hipDoubleComplex, double, hip, )
using cuComplex = float2;
using hipComplex = float2;

namespace cooperative_groups {

struct thread_block {
    static void sync() { __syncthreads(); }
    static unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
    static unsigned num_threads() { return size(); }
    static unsigned thread_rank() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
    static dim3 thread_index() { return threadIdx; }
    static dim3 group_index() { return blockIdx; }
};
inline thread_block this_thread_block() { return {}; }
inline void sync(thread_block block) { block.sync(); }

}  // namespace cooperative_groups
