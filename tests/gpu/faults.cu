/* Fills y with ones through dynamic shared memory, or fails in the way that the parameter `fault` names. */
extern __shared__ float tile[];

__global__ void fill(int n, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    tile[threadIdx.x] = 1;
    __syncthreads();
{% if fault == "illegal" %}
    y[(1LL << 44) + i] = 1;
{% elif fault == "traps" %}
#ifdef __HIP__
    __builtin_trap();
#else
    __trap();
#endif
{% elif fault == "hangs" %}
    while (((volatile float *)tile)[0] > 0) {}
{% elif fault == "broken" %}
    not C++
{% elif fault == "skips" %}
    if (i == 5) return;
{% endif %}
    if (i < n) y[i] = tile[blockDim.x - 1 - threadIdx.x];
}
