/* Two ways to copy the three fields, which moves as many bytes as a pass of any scheme must. The faster of the two
 * bounds the speed of the schemes. */
#include <string.h>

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
