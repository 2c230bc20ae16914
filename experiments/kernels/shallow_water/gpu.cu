/* One pass of a shallow-water scheme, for CUDA, HIP and OpenCL. A thread updates one cell, and each
 * block first loads its tile and halo into shared memory. */
#define SCHEME_{{ scheme | upper }}
#define BLOCK_WIDTH {{ block_width }}
#define BLOCK_HEIGHT {{ block_height }}
#include "scalar.h"
#include "flux.h"

#ifdef __OPENCL_VERSION__
#define KERNEL __kernel
#define GLOBAL __global
#define SHARED __local
#define IN_SHARED __local
#define THREAD_X ((int)get_local_id(0))
#define THREAD_Y ((int)get_local_id(1))
#define BLOCK_X ((int)get_group_id(0))
#define BLOCK_Y ((int)get_group_id(1))
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)
#else
#define KERNEL extern "C" __global__ __launch_bounds__(BLOCK_WIDTH * BLOCK_HEIGHT)
#define GLOBAL
#define SHARED __shared__
#define IN_SHARED
#define THREAD_X ((int)threadIdx.x)
#define THREAD_Y ((int)threadIdx.y)
#define BLOCK_X ((int)blockIdx.x)
#define BLOCK_Y ((int)blockIdx.y)
#define SYNC() __syncthreads()
#endif

#define TILE_WIDTH (BLOCK_WIDTH + 2 * HALO)
#define TILE_HEIGHT (BLOCK_HEIGHT + 2 * HALO)
#define TILE (TILE_WIDTH * TILE_HEIGHT)
/* Shares out the tile's cells among the block's threads. */
#define FOR_TILE(i) for (int i = THREAD_Y * BLOCK_WIDTH + THREAD_X; i < TILE; i += BLOCK_WIDTH * BLOCK_HEIGHT)

/* A tile holds three planes. Along y, the two momenta change places. */
INLINE state get(IN_SHARED const float *tile, int i, int along_y) {
    return make_state(tile[i], tile[(1 + along_y) * TILE + i], tile[(2 - along_y) * TILE + i]);
}

INLINE void put(IN_SHARED float *tile, int i, int along_y, state q) {
    tile[i] = q.h, tile[(1 + along_y) * TILE + i] = q.across, tile[(2 - along_y) * TILE + i] = q.along;
}

/* Whether a sweep covers cell i: the block's own cells and `extra` more, on lines that reach `margin` into the halo. */
INLINE int is_swept(int i, int along_y, int extra, int margin) {
    int x = i % TILE_WIDTH - HALO, y = i / TILE_WIDTH - HALO;
    int place = along_y ? y : x, line = along_y ? x : y;
    return place >= 0 && place < (along_y ? BLOCK_HEIGHT : BLOCK_WIDTH) + extra && line >= -margin &&
           line < (along_y ? BLOCK_WIDTH : BLOCK_HEIGHT) + margin;
}

/* The flux between cells l and r. Their outer neighbours a and d matter only where HALO is 2. */
INLINE state face_flux(state a, state l, state r, state d, float ratio, float g) {
#if defined(SCHEME_FORCE)
    return force(l, physical_flux(l, g), r, physical_flux(r, g), ratio, g);
#elif defined(SCHEME_WAF)
    water wa = describe(a, g), wl = describe(l, g), wr = describe(r, g), wd = describe(d, g);
    return waf(wl, wr, waves_between(wa, wl, g), waves_between(wl, wr, g), waves_between(wr, wd, g), ratio, g);
#elif HALO == 2
    state left = reconstruct(a, l, r, ratio, g).right, right = reconstruct(l, r, d, ratio, g).left;
    return two_wave_flux(describe(left, g), describe(right, g), g);
#else
    return two_wave_flux(describe(l, g), describe(r, g), g);
#endif
}

/* Stores at each cell the flux through the face before it. */
INLINE void fluxes(IN_SHARED float *flux, IN_SHARED const float *tile, int along_y, int margin, float ratio, float g) {
    int step = along_y ? TILE_WIDTH : 1;
    FOR_TILE(i) {
        if (is_swept(i, along_y, 1, margin))
            put(flux, i, along_y,
                face_flux(get(tile, i - HALO * step, along_y), get(tile, i - step, along_y), get(tile, i, along_y),
                          get(tile, i + (HALO - 1) * step, along_y), ratio, g));
    }
}

INLINE state updated(state q, IN_SHARED const float *flux, int i, int along_y, float ratio) {
    return nudged(q, ratio, get(flux, i, 0), get(flux, i + (along_y ? TILE_WIDTH : 1), 0));
}

KERNEL void shallow_water(int nx, int ny, float dx, float dy, float g, GLOBAL const float *dt, int pass,
                          GLOBAL const float *h, GLOBAL const float *hu, GLOBAL const float *hv, GLOBAL float *h_next,
                          GLOBAL float *hu_next, GLOBAL float *hv_next) {
    SHARED float tile[3 * TILE];
    FOR_TILE(i) {
        int x = BLOCK_X * BLOCK_WIDTH + i % TILE_WIDTH - HALO, y = BLOCK_Y * BLOCK_HEIGHT + i / TILE_WIDTH - HALO;
        size_t cell = (size_t)mirrored(y, ny) * nx + mirrored(x, nx);
        float x_sign = x < 0 || x >= nx ? -1.0f : 1.0f, y_sign = y < 0 || y >= ny ? -1.0f : 1.0f;
        put(tile, i, 0, make_state(h[cell], x_sign * hu[cell], y_sign * hv[cell]));
    }
    SYNC();
    const float tau = ALTERNATING ? 0.5f * *dt : *dt, rx = tau / dx, ry = tau / dy;
    const int own = (THREAD_Y + HALO) * TILE_WIDTH + THREAD_X + HALO;
#if defined(SCHEME_LXF)
    state q = lxf_cell(get(tile, own - 1, 0), get(tile, own + 1, 0), get(tile, own - TILE_WIDTH, 0),
                       get(tile, own + TILE_WIDTH, 0), rx, ry, g);
#else
    SHARED float flux[3 * TILE];
    const int y_first = ALTERNATING ? pass % 2 : 0;
    const float first = y_first ? ry : rx, second = y_first ? rx : ry;
    fluxes(flux, tile, y_first, UNSPLIT ? 0 : HALO, first, g);
    SYNC();
#if UNSPLIT
    state q = updated(get(tile, own, 0), flux, own, y_first, first);
    SYNC();
#else
    FOR_TILE(i) {
        if (is_swept(i, y_first, 0, HALO)) put(tile, i, 0, updated(get(tile, i, 0), flux, i, y_first, first));
    }
    SYNC();
    state q = get(tile, own, 0);
#endif
    fluxes(flux, tile, !y_first, 0, second, g);
    SYNC();
    q = updated(q, flux, own, !y_first, second);
#endif
    const int x = BLOCK_X * BLOCK_WIDTH + THREAD_X, y = BLOCK_Y * BLOCK_HEIGHT + THREAD_Y;
    if (x < nx && y < ny) {
        size_t cell = (size_t)y * nx + x;
#if defined(SCHEME_KP07)
        /* Runge-Kutta's second stage averages with the step's start, which the swap left in the next state. */
        if (pass % 2) q = mean(q, make_state(h_next[cell], hu_next[cell], hv_next[cell]));
#endif
        h_next[cell] = q.h, hu_next[cell] = q.across, hv_next[cell] = q.along;
    }
}
