/* One pass of a shallow-water scheme over one block, on a CPU. The block is streamed through row by
 * row, so each cell is read and written once, and the rows in between stay in the nearest cache. */
#define SCHEME_{{ scheme | upper }}
#include <string.h>

#include "flux.h"

typedef struct {
    float *h, *across, *along;
} row;

INLINE row shifted(row r, long by) { return (row){r.h + by, r.across + by, r.along + by}; }
INLINE row turned_row(row r) { return (row){r.h, r.along, r.across}; }
INLINE state get(row r, long i) { return make_state(r.h[i], r.across[i], r.along[i]); }
INLINE void put(row r, long i, state q) { r.h[i] = q.h, r.across[i] = q.across, r.along[i] = q.along; }
/* The state behind a wall, for a `sign` of -1. */
INLINE state reflected(state q, float sign) { return make_state(q.h, sign * q.across, q.along); }

#if defined(SCHEME_LXF)

/* This scheme is bound by memory, so it works straight on the arrays. */
INLINE void advance(runner_block b, int nx, int ny, float rx, float ry, float g, int pass, row now, row next) {
    for (long y = b.y0; y < b.y1; y++) {
        row here = shifted(now, y * nx), out = shifted(next, y * nx);
        row south = shifted(now, (long)mirrored(y - 1, ny) * nx), north = shifted(now, (long)mirrored(y + 1, ny) * nx);
        float south_sign = y > 0 ? 1 : -1, north_sign = y < ny - 1 ? 1 : -1;
#define SOUTH(x) turned(reflected(turned(get(south, x)), south_sign))
#define NORTH(x) turned(reflected(turned(get(north, x)), north_sign))
        /* Away from the arrays' ends, a wall cell can read on into the next row, which keeps the loop
         * whole and aligned. It is put right afterwards. */
        long first = b.x0 + (b.x0 == 0 && y == 0), end = b.x1 - (b.x1 == nx && y == ny - 1);
#pragma omp simd
        for (long x = first; x < end; x++)
            put(out, x, lxf_cell(get(here, x - 1), get(here, x + 1), SOUTH(x), NORTH(x), rx, ry, g));
        for (int side = 0; side < 2; side++) {
            long x = side ? nx - 1 : 0;
            if (x < b.x0 || x >= b.x1) continue;
            state west = reflected(get(here, mirrored(x - 1, nx)), x > 0 ? 1 : -1);
            state east = reflected(get(here, mirrored(x + 1, nx)), x < nx - 1 ? 1 : -1);
            put(out, x, lxf_cell(west, east, SOUTH(x), NORTH(x), rx, ry, g));
        }
    }
}

#else

#define LANES 16

/* Row y from x0 to x1 with its halo, as the walls show it. */
static void load(row to, row field, long y, long x0, long x1, int nx, int ny) {
    row from = shifted(field, (long)mirrored(y, ny) * nx);
    to = shifted(to, -x0);
    memcpy(to.h + x0, from.h + x0, (x1 - x0) * sizeof(float));
    memcpy(to.across + x0, from.across + x0, (x1 - x0) * sizeof(float));
    memcpy(to.along + x0, from.along + x0, (x1 - x0) * sizeof(float));
    for (int k = 0; k < 2 * HALO; k++) {
        long x = k < HALO ? x0 - 1 - k : x1 + k - HALO;
        put(to, x, reflected(get(from, mirrored(x, nx)), x < 0 || x >= nx ? -1 : 1));
    }
    if (y < 0 || y >= ny)
        for (long x = x0 - HALO; x < x1 + HALO; x++) to.along[x] = -to.along[x];
}

/* At least `count` fluxes; rows are padded to whole vectors. The row `soon` is fetched meanwhile, so
 * that memory works while the processor does. */
static __attribute__((noinline)) void fluxes(row flux, row a, row l, row r, row d, long count, float ratio, float g, row soon) {
    for (long first = 0; first < count; first += LANES) {
        __builtin_prefetch(soon.h + first, 0, 2);
        __builtin_prefetch(soon.across + first, 0, 2);
        __builtin_prefetch(soon.along + first, 0, 2);
#pragma omp simd
        for (long i = first; i < first + LANES; i++) put(flux, i, face_flux(get(a, i), get(l, i), get(r, i), get(d, i), ratio, g));
    }
}

INLINE void update(row to, row from, row inflow, row outflow, long count, float ratio) {
#pragma omp simd
    for (long i = 0; i < count; i++) put(to, i, nudged(get(from, i), ratio, get(inflow, i), get(outflow, i)));
}

/* to = from, less the divergence along x of the flux of `source`. */
INLINE void sweep_x(row to, row from, row source, row flux, long width, float ratio, float g, row soon) {
    fluxes(flux, shifted(source, -HALO), shifted(source, -1), source, shifted(source, HALO - 1), width + 1, ratio, g, soon);
    update(to, from, flux, shifted(flux, 1), width, ratio);
}

INLINE void advance(runner_block b, int nx, int ny, float rx, float ry, float g, int pass, row now, row next) {
    enum { RING = 4, ROWS = RING + 4 };
    const long width = b.x1 - b.x0, stride = (width + LANES - 1) / LANES * LANES + 3 * LANES;
    float space[3 * ROWS * stride] __attribute__((aligned(64)));
    row rows[ROWS];
    for (int k = 0; k < ROWS; k++) {
        float *first = space + 3 * k * stride;
        rows[k] = shifted((row){first, first + stride, first + 2 * stride}, LANES);
        /* The padding is computed on too, and must not hold slow values such as denormals. */
        for (long i = width; i < stride - LANES; i++) put(rows[k], i, make_state(1, 0, 0));
    }
    row line = rows[RING], flux_x = rows[RING + 1], below = rows[RING + 2], above = rows[RING + 3];
    const int x_first = !UNSPLIT && !(ALTERNATING && pass % 2);
    /* A sweep along y that comes first must cover the halo, which the sweep along x then reads. */
    const long margin = x_first || UNSPLIT ? 0 : HALO;
#define RING_ROW(y) rows[((y) + 2 * RING) % RING]
#define FOR_Y(r) turned_row(shifted(r, -margin))
    for (long newest = b.y0 - HALO; newest < b.y1 + HALO; newest++) {
        load(x_first ? line : RING_ROW(newest), now, newest, b.x0, b.x1, nx, ny);
        long y = newest - HALO;
        row coming = shifted(now, (long)mirrored(newest + 1, ny) * nx + b.x0), out = shifted(next, (long)mirrored(y, ny) * nx + b.x0);
        if (x_first) sweep_x(RING_ROW(newest), line, line, flux_x, width, rx, g, coming);
        if (y < b.y0 - 1) continue;
        row spare = below;
        below = above, above = spare;
        fluxes(FOR_Y(above), FOR_Y(RING_ROW(y + 1 - HALO)), FOR_Y(RING_ROW(y)), FOR_Y(RING_ROW(y + 1)),
               FOR_Y(RING_ROW(newest)), width + 2 * margin, ry, g, out);
        if (y < b.y0) continue;
        update(FOR_Y(x_first ? out : line), FOR_Y(RING_ROW(y)), FOR_Y(below), FOR_Y(above), width + 2 * margin, ry);
        if (x_first) continue;
        /* Runge-Kutta's second stage averages with the step's start, which the swap left in `next`. */
        const int averages = UNSPLIT && pass % 2;
        sweep_x(averages ? line : out, line, UNSPLIT ? RING_ROW(y) : line, flux_x, width, rx, g, coming);
        if (averages) {
#pragma omp simd
            for (long x = 0; x < width; x++) put(out, x, mean(get(out, x), get(line, x)));
        }
    }
}

#endif

void shallow_water(runner_block b, int nx, int ny, float dx, float dy, float g, const float *dt, int pass, float *h,
                   float *hu, float *hv, float *h_next, float *hu_next, float *hv_next) {
    float tau = ALTERNATING ? 0.5f * *dt : *dt;
    advance(b, nx, ny, tau / dx, tau / dy, g, pass, (row){h, hu, hv}, (row){h_next, hu_next, hv_next});
}
