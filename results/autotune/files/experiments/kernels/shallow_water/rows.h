/* Reads and writes parts of the three fields' rows on a CPU, a vector at a time.
 * Define STRIP_WIDTH and STREAMING before including this. */
#pragma once
#include <stdint.h>
#include <string.h>

/* The same place in each of the three fields. */
typedef struct {
    float *h, *hu, *hv;
} row;

typedef struct {
    row first;
    int nx, ny;
} grid;

/* Room for a strip: the cells of a row that are handled together, which are a whole number of vectors. */
enum { STRIP_VECTORS = (STRIP_WIDTH + LANES - 1) / LANES, STRIP_CELLS = STRIP_VECTORS * LANES };
typedef struct {
    real h[STRIP_VECTORS], hu[STRIP_VECTORS], hv[STRIP_VECTORS];
} strip;

INLINE long min(long a, long b) { return a < b ? a : b; }
INLINE long max(long a, long b) { return a > b ? a : b; }
INLINE long whole_vectors(long cells) { return (cells + LANES - 1) / LANES * LANES; }

INLINE row shifted(row r, long by) { return (row){r.h + by, r.hu + by, r.hv + by}; }
INLINE row at(const grid *fields, long x, long y) { return shifted(fields->first, y * fields->nx + x); }
INLINE row start_of(strip *s) { return (row){(float *)s->h, (float *)s->hu, (float *)s->hv}; }

INLINE state get(row r, long i) {
    return make_state(*(unaligned *)(r.h + i), *(unaligned *)(r.hu + i), *(unaligned *)(r.hv + i));
}

INLINE void put(row r, long i, state q, int streams) {
    if (STREAMING && streams) stream(r.h + i, q.h), stream(r.hu + i, q.across), stream(r.hv + i, q.along);
    else *(unaligned *)(r.h + i) = q.h, *(unaligned *)(r.hu + i) = q.across, *(unaligned *)(r.hv + i) = q.along;
}

INLINE int can_stream(row r) {
    return STREAMING && ((uintptr_t)r.h | (uintptr_t)r.hu | (uintptr_t)r.hv) % sizeof(real) == 0;
}

/* Asks for cells to be brought into the second level of cache. They need not exist. */
INLINE void prefetch(row r, long i) {
    __builtin_prefetch(r.h + i, 0, 2), __builtin_prefetch(r.hu + i, 0, 2), __builtin_prefetch(r.hv + i, 0, 2);
}

INLINE void copy(row to, row from, long count) {
    const size_t bytes = count * sizeof(float);
    memcpy(to.h, from.h, bytes), memcpy(to.hu, from.hu, bytes), memcpy(to.hv, from.hv, bytes);
}

/* Copies row y from x0 to x1 as the walls show it. Cells further than HALO behind a side wall are left as they are. */
static __attribute__((noinline)) void copy_reflected(strip *s, const grid *fields, long x0, long x1, long y) {
    const int nx = fields->nx, ny = fields->ny;
    const row to = start_of(s), from = at(fields, 0, mirrored(y, ny));
    const long first = max(x0, 0), end = min(x1, nx);
    if (first < end) copy(shifted(to, first - x0), shifted(from, first), end - first);
    for (int k = 0; k < 2 * HALO; k++) {
        const long x = k < HALO ? -1 - k : nx + k - HALO, image = mirrored(x, nx), i = x - x0;
        if (x >= x0 && x < x1) to.h[i] = from.h[image], to.hu[i] = -from.hu[image], to.hv[i] = from.hv[image];
    }
    if (y < 0 || y >= ny)
        for (long k = 0; k < (x1 - x0) / LANES; k++) s->hv[k] = -s->hv[k];
}

/* Where to read a strip of `count` cells: in the fields themselves or, if it reaches past a wall, in `spare`. */
INLINE row view(const grid *fields, long x, long y, long count, strip *spare) {
    if (x >= 0 && x + count <= fields->nx && y >= 0 && y < fields->ny) return at(fields, x, y);
    copy_reflected(spare, fields, x, x + count, y);
    return start_of(spare);
}
