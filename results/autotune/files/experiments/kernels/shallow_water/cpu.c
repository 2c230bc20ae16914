/* One pass of a shallow-water scheme over one block, on a CPU. The block is worked through row by row, and each row
 * strip by strip, so that each cell comes from memory once and goes back once. */
#define SCHEME_{{ scheme | upper }}
/* The cells in a strip. A short one stays in the nearest cache between the two sweeps, and a long one has less
 * overhead. */
#define STRIP_WIDTH {{ strip_width }}
#define UNROLLED _Pragma("GCC unroll {{ unroll }}")
/* How many rows ahead to prefetch, or 0 to leave that to the processor. */
#define PREFETCH_ROWS {{ prefetch_rows }}
/* Whether results are stored past the caches. */
#define STREAMING {{ streaming | int }}
/* Whether divisions, and the square roots of depths, are the processor's estimates refined by Newton's method. */
#define ESTIMATE_DIVISIONS {{ estimate_divisions | int }}
#define ESTIMATE_ROOTS {{ estimate_roots | int }}

#include "vector.h"
#include "flux.h"
#include "rows.h"

#if defined(SCHEME_LXF)

/* This scheme is bound by memory, so it reads each cell's four neighbours straight from the fields. */
INLINE void advance(runner_block b, const grid *now, const grid *next, float rx, float ry, float g, int pass) {
    const long ahead = (long)PREFETCH_ROWS * now->nx, interior_end = min(b.x1, now->nx - 1);
    strip spare[5] = {0};
    for (long y = b.y0; y < b.y1; y++) {
        for (long x = b.x0, count; x < b.x1; x += count) {
            /* A strip that touches a side wall or passes the block's end is copied, so it is only one vector long. */
            count = x == 0 ? LANES : max(LANES, min(STRIP_CELLS, (interior_end - x) / LANES * LANES));
            const row west = view(now, x - 1, y, count, &spare[0]), east = view(now, x + 1, y, count, &spare[1]);
            const row south = view(now, x, y - 1, count, &spare[2]), north = view(now, x, y + 1, count, &spare[3]);
            const int is_direct = x + count <= b.x1;
            const row out = is_direct ? at(next, x, y) : start_of(&spare[4]);
            const int streams = is_direct && can_stream(out);
            UNROLLED for (long i = 0; i < count; i += LANES) {
                if (PREFETCH_ROWS) prefetch(north, i + ahead);
                if (PREFETCH_ROWS && !STREAMING) prefetch(out, i + ahead);
                put(out, i, lxf_cell(get(west, i), get(east, i), get(south, i), get(north, i), rx, ry, g), streams);
            }
            if (!is_direct) copy(at(next, x, y), out, b.x1 - x);
        }
    }
}

#else

#include "sweep.h"

/* The work of one sweep on one strip. `soon` is fetched meanwhile, so that memory works while the processor does. */
typedef struct {
    row from, to, soon;
    long count;
    int streams;
} sweep;

/* One history runs along the whole row. */
static __attribute__((noinline)) void sweep_x(const sweep *work, real *past, float ratio, float g) {
    const sweep s = *work;
    /* A local copy can stay in registers. */
    real kept[HISTORY_LENGTH];
#pragma GCC unroll 32
    for (int k = 0; k < HISTORY_LENGTH; k++) kept[k] = past[k];
    UNROLLED for (long i = 0; i < s.count; i += LANES) {
        if (PREFETCH_ROWS) prefetch(s.soon, i);
        state cell, by = change((history){kept, 1}, get(s.from, i), &cell, ratio, g);
        put(s.to, i, sum(cell, by), s.streams);
    }
#pragma GCC unroll 32
    for (int k = 0; k < HISTORY_LENGTH; k++) past[k] = kept[k];
}

/* Each vector of the row has a history of its own. An unsplit scheme adds its change to the result along x. */
static __attribute__((noinline)) void sweep_y(const sweep *work, real *past, row after_x, float ratio, float g) {
    const sweep s = *work;
    UNROLLED for (long i = 0; i < s.count; i += LANES) {
        if (PREFETCH_ROWS) prefetch(s.soon, i);
        state cell, by = change((history){past, 0}, turned(get(s.from, i)), &cell, ratio, g);
        put(s.to, i, sum(UNSPLIT ? get(after_x, i) : turned(cell), turned(by)), s.streams);
        past += HISTORY_LENGTH;
    }
}

INLINE void average(row to, row with, long count) {
#pragma omp simd
    for (long i = 0; i < count; i++) {
        to.h[i] = 0.5f * (to.h[i] + with.h[i]);
        to.hu[i] = 0.5f * (to.hu[i] + with.hu[i]);
        to.hv[i] = 0.5f * (to.hv[i] + with.hv[i]);
    }
}

/* A sweep's results lag its input by HALO cells, so the strip at (x, y) is made from the one at (x + HALO, y + HALO).
 * The vector before each row and the 2 HALO rows before the block give no results, and only fill the histories. */
INLINE void advance(runner_block b, const grid *now, const grid *next, float rx, float ry, float g, int pass) {
    const long start = b.x0 - LANES, end = b.x0 + whole_vectors(b.x1 - b.x0);
    const int y_first = ALTERNATING && pass % 2;
    /* Runge-Kutta's second stage averages with the step's start, which the swap left in `next`. */
    const int averages = UNSPLIT && pass % 2;
    real past_x[HISTORY_LENGTH] = {0}, past_y[(end - start) / LANES][HISTORY_LENGTH];
    memset(past_y, 0, sizeof past_y);
    strip between_sweeps = {0}, spare = {0};
    const row line = start_of(&between_sweeps);
    for (long y = b.y0 - 2 * HALO; y < b.y1; y++) {
        for (long x = start, count = LANES; x < end; x += count, count = min(STRIP_CELLS, end - x)) {
            const int is_result = x >= b.x0 && y >= b.y0, is_direct = is_result && x + count <= b.x1 && !averages;
            const row out = at(next, x, y), in = view(now, x + HALO, UNSPLIT ? y : y + HALO, count, &spare);
            const row in_soon = at(now, x + HALO, y + HALO + PREFETCH_ROWS);
            /* Fetching what is about to be streamed over would undo the saving. */
            const row out_soon = STREAMING && !averages ? line : at(next, x, y + PREFETCH_ROWS);
            sweep first = {in, line, in_soon, count, 0};
            sweep second = {line, is_direct ? out : line, out_soon, count, is_direct && can_stream(out)};
            real *past_here = past_y[(x - start) / LANES];
            if (y_first) {
                sweep_y(&first, past_here, line, ry, g);
                sweep_x(&second, past_x, rx, g);
            } else {
                sweep_x(&first, past_x, rx, g);
                if (UNSPLIT) second.from = view(now, x, y + HALO, count, &spare);
                sweep_y(&second, past_here, line, ry, g);
            }
            if (is_result && averages) average(out, line, min(count, b.x1 - x));
            else if (is_result && !is_direct) copy(out, line, b.x1 - x);
        }
    }
}

#endif

void shallow_water(runner_block b, int nx, int ny, float dx, float dy, float g, const float *dt, int pass, float *h,
                   float *hu, float *hv, float *h_next, float *hu_next, float *hv_next) {
    const grid now = {.first = {h, hu, hv}, nx, ny}, next = {.first = {h_next, hu_next, hv_next}, nx, ny};
    const float tau = ALTERNATING ? 0.5f * *dt : *dt;
    advance(b, &now, &next, tau / dx, tau / dy, g, pass);
    if (STREAMING) finish_streaming();
}
