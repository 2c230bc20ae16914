/* Ways to copy the three fields, which moves as many bytes as a pass of any scheme must. */
#include <string.h>

#define ESTIMATE_DIVISIONS 0
#define ESTIMATE_ROOTS 0
#include "../experiments/kernels/shallow_water/vector.h"

#define ARGUMENTS runner_block b, int nx, float *h, float *hu, float *hv, float *h_next, float *hu_next, float *hv_next

void copy_loop(ARGUMENTS) {
#pragma omp simd
    for (long i = b.y0 * nx; i < b.y1 * nx; i++) h_next[i] = h[i], hu_next[i] = hu[i], hv_next[i] = hv[i];
}

void copy_memcpy(ARGUMENTS) {
    long first = b.y0 * nx, bytes = (b.y1 - b.y0) * nx * sizeof(float);
    memcpy(h_next + first, h + first, bytes);
    memcpy(hu_next + first, hu + first, bytes);
    memcpy(hv_next + first, hv + first, bytes);
}

/* Copies with the tuned kernel's streaming stores and prefetching. A block must start at a whole vector. */
void copy_streaming(ARGUMENTS) {
    const float *from[3] = {h, hu, hv};
    float *to[3] = {h_next, hu_next, hv_next};
    long i = b.y0 * nx;
    for (; i + LANES <= b.y1 * nx; i += LANES) {
        for (int k = 0; k < 3; k++) {
            __builtin_prefetch(from[k] + i + nx, 0, 2);
            stream(to[k] + i, *(const unaligned *)(from[k] + i));
        }
    }
    finish_streaming();
    for (; i < b.y1 * nx; i++) h_next[i] = h[i], hu_next[i] = hu[i], hv_next[i] = hv[i];
}
