/* The seven schemes as plain loops that follow the textbook formulas. They share no code with the
 * tuned kernels, which are verified against them. With -fopenmp they are also the peer for speed. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define IS(name) (strcmp("{{ scheme }}", name) == 0)

/* Depth, normal momentum, tangential momentum. */
typedef struct {
    float q[3];
} cell;

#define EACH(expression)                              \
    ({                                                \
        cell result_;                                 \
        for (int k = 0; k < 3; k++) result_.q[k] = (expression); \
        result_;                                      \
    })

static inline float min(float a, float b) { return a < b ? a : b; }
static inline float max(float a, float b) { return a > b ? a : b; }
static inline float velocity(cell c) { return c.q[1] / c.q[0]; }

static inline cell flux(cell c, float g) {
    float h = c.q[0], hu = c.q[1], hv = c.q[2];
    return (cell){.q = {hu, hu * hu / h + g * h * h / 2, hu * hv / h}};
}

static inline float shock_factor(float star, float h) { return star > h ? sqrtf((star + h) * star / 2) / h : 1; }

static inline cell hll(cell l, cell r, float g) {
    float hl = l.q[0], hr = r.q[0], cl = sqrtf(g * hl), cr = sqrtf(g * hr);
    float star = (hl + hr) / 2 - (velocity(r) - velocity(l)) * (hl + hr) / (4 * (cl + cr));
    float sl = velocity(l) - cl * shock_factor(star, hl), sr = velocity(r) + cr * shock_factor(star, hr);
    cell fl = flux(l, g), fr = flux(r, g);
    if (sl >= 0) return fl;
    if (sr <= 0) return fr;
    return EACH((sr * fl.q[k] - sl * fr.q[k] + sl * sr * (r.q[k] - l.q[k])) / (sr - sl));
}

static inline cell central_upwind(cell l, cell r, float g) {
    float cl = sqrtf(g * l.q[0]), cr = sqrtf(g * r.q[0]);
    float plus = max(max(velocity(l) + cl, velocity(r) + cr), 0), minus = min(min(velocity(l) - cl, velocity(r) - cr), 0);
    cell fl = flux(l, g), fr = flux(r, g);
    return EACH((plus * fl.q[k] - minus * fr.q[k] + plus * minus * (r.q[k] - l.q[k])) / (plus - minus));
}

static inline float minmod(float a, float b, float c) {
    if (a > 0 && b > 0 && c > 0) return min(min(a, b), c);
    if (a < 0 && b < 0 && c < 0) return max(max(a, b), c);
    return 0;
}

/* The values at the left and right faces of the cell c[1], after a predictor of `ratio` = tau / dx. */
static inline void reconstruct(const cell *c, float theta, float ratio, float g, cell *left, cell *right) {
    cell slope = EACH(minmod(theta * (c[1].q[k] - c[0].q[k]), (c[2].q[k] - c[0].q[k]) / 2, theta * (c[2].q[k] - c[1].q[k])));
    cell l = EACH(c[1].q[k] - slope.q[k] / 2), r = EACH(c[1].q[k] + slope.q[k] / 2);
    cell fl = flux(l, g), fr = flux(r, g);
    *left = EACH(l.q[k] + ratio / 2 * (fl.q[k] - fr.q[k]));
    *right = EACH(r.q[k] + ratio / 2 * (fl.q[k] - fr.q[k]));
}

static inline float nonzero(float x) { return fabsf(x) >= 1e-6f ? x : copysignf(x * x / 2e-6f + 0.5e-6f, x); }

static inline cell waf(const cell *c, float ratio, float g) {
    float star[3], jumps[3][3];
    for (int face = 0; face < 3; face++) {
        cell l = c[face], r = c[face + 1];
        float root = (sqrtf(g * l.q[0]) + sqrtf(g * r.q[0])) / 2 + (velocity(l) - velocity(r)) / 4;
        star[face] = root * root / g;
        jumps[0][face] = star[face] - l.q[0];
        jumps[1][face] = r.q[2] / r.q[0] - l.q[2] / l.q[0];
        jumps[2][face] = r.q[0] - star[face];
    }
    cell l = c[1], r = c[2];
    float hl = l.q[0], hr = r.q[0], ul = velocity(l), ur = velocity(r);
    float sl = ul - sqrtf(g * hl) * shock_factor(star[1], hl), sr = ur + sqrtf(g * hr) * shock_factor(star[1], hr);
    float sm = (sl * hr * (ur - sr) - sr * hl * (ul - sl)) / (hr * (ur - sr) - hl * (ul - sl));
    float kl = hl * (sl - ul) / (sl - sm), kr = hr * (sr - ur) / (sr - sm);
    cell star_l = {.q = {kl, kl * sm, kl * l.q[2] / hl}}, star_r = {.q = {kr, kr * sm, kr * r.q[2] / hr}};
    cell f[4] = {flux(l, g), [3] = flux(r, g)};
    f[1] = EACH(f[0].q[k] + sl * (star_l.q[k] - l.q[k]));
    f[2] = EACH(f[3].q[k] + sr * (star_r.q[k] - r.q[k]));
    cell total = EACH((f[0].q[k] + f[3].q[k]) / 2);
    float speeds[3] = {sl, sm, sr};
    for (int wave = 0; wave < 3; wave++) {
        float nu = speeds[wave] * ratio;
        float smoothness = nonzero(jumps[wave][nu > 0 ? 0 : 2]) / nonzero(jumps[wave][1]);
        float phi = max(0, min(min(1.9f * smoothness, (1 + smoothness) / 2), 1.9f));
        float weight = (nu < 0 ? -1 : 1) * (1 - (1 - fabsf(nu)) * phi);
        total = EACH(total.q[k] - weight / 2 * (f[wave + 1].q[k] - f[wave].q[k]));
    }
    return total;
}

/* The flux between c[1] and c[2]. */
static inline cell numerical_flux(const cell *c, float ratio, float g) {
    cell l = c[1], r = c[2], unused;
    if (IS("force")) {
        cell fl = flux(l, g), fr = flux(r, g);
        cell midway = flux(EACH((l.q[k] + r.q[k]) / 2 + ratio / 2 * (fl.q[k] - fr.q[k])), g);
        return EACH(((fl.q[k] + fr.q[k]) / 2 + (l.q[k] - r.q[k]) / (2 * ratio) + midway.q[k]) / 2);
    }
    if (IS("hll")) return hll(l, r, g);
    if (IS("waf")) return waf(c, ratio, g);
    float theta = IS("hll2") ? 1.8f : 1.3f, predictor = IS("kp07") ? 0 : ratio;
    reconstruct(c, theta, predictor, g, &unused, &l);
    reconstruct(c + 1, theta, predictor, g, &r, &unused);
    return IS("hll2") ? hll(l, r, g) : central_upwind(l, r, g);
}

/* The cell at (x, y), which may be behind a wall, with its momenta ordered for a sweep along `axis`. */
static inline cell look(float *const *field, int nx, int ny, int x, int y, int axis) {
    float x_sign = 1, y_sign = 1;
    if (x < 0 || x >= nx) x = x < 0 ? -x - 1 : 2 * nx - x - 1, x_sign = -1;
    if (y < 0 || y >= ny) y = y < 0 ? -y - 1 : 2 * ny - y - 1, y_sign = -1;
    long i = (long)y * nx + x;
    float momenta[2] = {x_sign * field[1][i], y_sign * field[2][i]};
    return (cell){.q = {field[0][i], momenta[axis], momenta[!axis]}};
}

/* to = from, less the divergence along `axis` of the flux of `source`. */
static inline __attribute__((always_inline)) void sweep(float *const *to, float *const *from, float *const *source, cell *faces,
                                                        int nx, int ny, int axis, float ratio, float g) {
#pragma omp parallel for
    for (int y = 0; y < ny + axis; y++)
        for (int x = 0; x < nx + !axis; x++) {
            cell c[4];
            for (int n = 0; n < 4; n++) c[n] = look(source, nx, ny, x + (n - 2) * !axis, y + (n - 2) * axis, axis);
            faces[(long)y * (nx + 1) + x] = numerical_flux(c, ratio, g);
        }
#pragma omp parallel for
    for (int y = 0; y < ny; y++)
        for (int x = 0; x < nx; x++) {
            cell before = faces[(long)y * (nx + 1) + x], after = faces[(long)(y + axis) * (nx + 1) + x + !axis];
            int fields[3] = {0, 1 + axis, 2 - axis};
            long i = (long)y * nx + x;
            for (int k = 0; k < 3; k++) to[fields[k]][i] = from[fields[k]][i] - ratio * (after.q[k] - before.q[k]);
        }
}

static void lxf(float *const *next, float *const *now, int nx, int ny, float rx, float ry, float g) {
#pragma omp parallel for
    for (int y = 0; y < ny; y++)
        for (int x = 0; x < nx; x++) {
            cell w = look(now, nx, ny, x - 1, y, 0), e = look(now, nx, ny, x + 1, y, 0);
            cell s = look(now, nx, ny, x, y - 1, 1), n = look(now, nx, ny, x, y + 1, 1);
            cell fw = flux(w, g), fe = flux(e, g), fs = flux(s, g), fn = flux(n, g);
            cell along_x = EACH((w.q[k] + e.q[k]) / 4 - rx / 2 * (fe.q[k] - fw.q[k]));
            cell along_y = EACH((s.q[k] + n.q[k]) / 4 - ry / 2 * (fn.q[k] - fs.q[k]));
            long i = (long)y * nx + x;
            next[0][i] = along_x.q[0] + along_y.q[0];
            next[1][i] = along_x.q[1] + along_y.q[2];
            next[2][i] = along_x.q[2] + along_y.q[1];
        }
}

/* Working space is kept between passes, as a solver would keep it. */
static void *space;
static size_t space_bytes;
static __attribute__((destructor)) void free_space(void) { free(space); }

void plain(int nx, int ny, float dx, float dy, float g, const float *dt, int pass, float *h, float *hu, float *hv,
           float *h_next, float *hu_next, float *hv_next) {
    float *now[3] = {h, hu, hv}, *next[3] = {h_next, hu_next, hv_next};
    int alternates = IS("hll2") || IS("kp07_dimsplit") || IS("waf");
    float tau = alternates ? *dt / 2 : *dt, rx = tau / dx, ry = tau / dy;
    if (IS("lxf")) {
        lxf(next, now, nx, ny, rx, ry, g);
        return;
    }
    long cells = (long)nx * ny, corners = (long)(nx + 1) * (ny + 1);
    if (space_bytes < 2 * corners * sizeof(cell)) space = realloc(space, space_bytes = 2 * corners * sizeof(cell));
    cell *faces = space;
    float *first = (float *)(faces + corners), *between[3] = {first, first + cells, first + 2 * cells};
    if (IS("kp07")) {
        sweep(between, now, now, faces, nx, ny, 0, rx, g);
        sweep(pass % 2 ? between : next, between, now, faces, nx, ny, 1, ry, g);
        for (int k = 0; k < 3 * (pass % 2); k++) {
#pragma omp parallel for
            for (long i = 0; i < cells; i++) next[k][i] = (next[k][i] + between[k][i]) / 2;
        }
    } else if (alternates && pass % 2) {
        sweep(between, now, now, faces, nx, ny, 1, ry, g);
        sweep(next, between, between, faces, nx, ny, 0, rx, g);
    } else {
        sweep(between, now, now, faces, nx, ny, 0, rx, g);
        sweep(next, between, between, faces, nx, ny, 1, ry, g);
    }
}
