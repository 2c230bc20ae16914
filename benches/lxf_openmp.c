/* The Lax-Friedrichs step as an ordinary OpenMP loop, which the tuned `lxf` kernel is compared with. Threads share the
 * rows, and the loop over a row's interior is vectorised and has no tests for walls. Define THREADS to compile it. */

/* The depth, and the momenta along x and y. */
typedef struct {
    float h, hu, hv;
} cell;

typedef struct {
    float *h, *hu, *hv;
} fields;

static inline cell load(fields f, long i) { return (cell){f.h[i], f.hu[i], f.hv[i]}; }
static inline void store(fields f, long i, cell c) { f.h[i] = c.h, f.hu[i] = c.hu, f.hv[i] = c.hv; }

static inline cell flux_x(cell c, float g) {
    float u = c.hu / c.h;
    return (cell){c.hu, c.hu * u + 0.5f * g * c.h * c.h, c.hv * u};
}

static inline cell flux_y(cell c, float g) {
    float v = c.hv / c.h;
    return (cell){c.hv, c.hu * v, c.hv * v + 0.5f * g * c.h * c.h};
}

/* A cell's next state, from its west, east, south and north neighbours. rx is dt / 2dx, and ry is dt / 2dy. */
static inline cell step(cell w, cell e, cell s, cell n, float rx, float ry, float g) {
    cell fw = flux_x(w, g), fe = flux_x(e, g), fs = flux_y(s, g), fn = flux_y(n, g);
    return (cell){0.25f * (w.h + e.h + s.h + n.h) - rx * (fe.h - fw.h) - ry * (fn.h - fs.h),
                  0.25f * (w.hu + e.hu + s.hu + n.hu) - rx * (fe.hu - fw.hu) - ry * (fn.hu - fs.hu),
                  0.25f * (w.hv + e.hv + s.hv + n.hv) - rx * (fe.hv - fw.hv) - ry * (fn.hv - fs.hv)};
}

/* Steps a cell next to a wall. The neighbour behind a wall is the cell itself, with its normal momentum reversed. */
static void step_at_wall(fields now, fields next, int nx, int ny, int x, int y, float rx, float ry, float g) {
    long i = (long)y * nx + x;
    cell c = load(now, i), behind_x = {c.h, -c.hu, c.hv}, behind_y = {c.h, c.hu, -c.hv};
    cell w = x > 0 ? load(now, i - 1) : behind_x, e = x < nx - 1 ? load(now, i + 1) : behind_x;
    cell s = y > 0 ? load(now, i - nx) : behind_y, n = y < ny - 1 ? load(now, i + nx) : behind_y;
    store(next, i, step(w, e, s, n, rx, ry, g));
}

/* Runner calls this once for each pass, with one block that covers the grid. */
void lxf_openmp(runner_block whole_grid, int nx, int ny, float dx, float dy, float g, const float *dt, int pass,
                float *h, float *hu, float *hv, float *h_next, float *hu_next, float *hv_next) {
    const fields now = {h, hu, hv}, next = {h_next, hu_next, hv_next};
    const float rx = 0.5f * *dt / dx, ry = 0.5f * *dt / dy;
#pragma omp parallel for num_threads(THREADS) firstprivate(now, next)
    for (int y = 1; y < ny - 1; y++) {
        const long row = (long)y * nx;
#pragma omp simd
        for (long i = row + 1; i < row + nx - 1; i++)
            store(next, i, step(load(now, i - 1), load(now, i + 1), load(now, i - nx), load(now, i + nx), rx, ry, g));
        step_at_wall(now, next, nx, ny, 0, y, rx, ry, g);
        step_at_wall(now, next, nx, ny, nx - 1, y, rx, ry, g);
    }
    for (int x = 0; x < nx; x++) {
        step_at_wall(now, next, nx, ny, x, 0, rx, ry, g);
        step_at_wall(now, next, nx, ny, x, ny - 1, rx, ry, g);
    }
}
