/* Kernels that test the emulator, in blocks of 128 threads with 512 bytes of dynamic shared memory. A correct one fills
 * y with ones. */
#ifndef __HIP__
#include <cuda_fp16.h>
#define __shfl_xor(value, lanes) __shfl_xor_sync(~0u, value, lanes)
#define __ballot(vote) __ballot_sync(~0u, vote)
#endif

#define THREAD int((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x)
#define BLOCK int((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x)
#define RESULT y[128 * BLOCK + THREAD]

__constant__ float weights[2] = {0.25f, 0.75f};

/* Static and dynamic shared memory are apart, and all arrays of the second kind are the same. */
template <class T, int N>
__global__ void reverses(T *y) {
    __shared__ T fixed[N];
    extern __shared__ T written[];
    extern __shared__ T alias[];
    fixed[THREAD] = THREAD, written[THREAD] = BLOCK;
    __syncthreads();
    RESULT = weights[0] * (fixed[N - 1 - THREAD] == N - 1 - THREAD) + weights[1] * (alias[N - 1 - THREAD] == BLOCK);
}

__global__ void reduces(float *y) {
    __shared__ int total;
    if (THREAD == 127) total = 0;
    __syncthreads();
    int sum = THREAD;
    for (int lanes = warpSize / 2; lanes; lanes /= 2) sum += __shfl_xor(sum, lanes);
    const int odd_lanes = __popcll(__ballot(THREAD % 2));
    if (THREAD % warpSize == 3) atomicAdd(&total, sum);
    __syncthreads();
    RESULT = total == 127 * 128 / 2 && 2 * odd_lanes == warpSize;
}

/* 2049 lies halfway between two 16-bit floats, and is rounded to the even one. */
__global__ void converts(float *y) {
    const float2 pair = make_float2(2048, 1);
    RESULT = __half2float(__float2half(pair.x) + __float2half(pair.y)) / 2048;
}

__global__ void lacks_barrier(float *y) {
    __shared__ float tile[128];
    tile[THREAD] = 1;
    RESULT = tile[127 - THREAD];
}

/* Only the first block writes what all of them read. */
__global__ void reads_stale(float *y) {
    __shared__ float tile[128];
    if (BLOCK == 0) tile[THREAD] = 1;
    __syncthreads();
    RESULT = tile[127 - THREAD];
}

__global__ void overruns_shared(float *y) {
    extern __shared__ float dynamic[];
    dynamic[THREAD + 1] = RESULT = 1;
}

__global__ void reads_far(float *y) { RESULT = y[2048 + THREAD]; }

__global__ void is_misaligned(float *y) { *(float2 *)(y + THREAD) = make_float2(1, 1); }
