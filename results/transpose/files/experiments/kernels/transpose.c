/* Runner calls this once for each block, from all cores. `b` holds the block's bounds, clipped to the matrix. */
void transpose(runner_block b, int n, const float *in, float *out) {
    for (long y = b.y0; y < b.y1; y++)
#pragma GCC unroll {{ unroll }}
        for (long x = b.x0; x < b.x1; x++) out[y * n + x] = in[x * n + y];
}

/* The reference has no `size`, so it is called once, without a block. */
void transpose_plainly(int n, const float *in, float *out) {
    for (long y = 0; y < n; y++)
        for (long x = 0; x < n; x++) out[x * n + y] = in[y * n + x];
}
