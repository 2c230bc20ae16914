/* A smooth bump in the middle of the domain, moving diagonally, and a stable time step for it. */
#include <math.h>

void initial(int nx, int ny, float dx, float dy, float g, float *dt, float *h, float *hu, float *hv) {
    const double pi = 3.14159265358979323846, radius = 20;
    double step = INFINITY;
    for (long y = 0; y < ny; y++) {
        for (long x = 0; x < nx; x++) {
            double east = (x + 0.5 - 0.5 * nx) * dx, north = (y + 0.5 - 0.5 * ny) * dy;
            double r = sqrt(east * east + north * north) / radius;
            double bump = r < 1 ? 0.05 * (1 + cos(pi * r)) : 0;
            long cell = y * nx + x;
            h[cell] = 0.5 + bump;
            hu[cell] = hv[cell] = bump;
            double crossing = (dx < dy ? dx : dy) / (bump / h[cell] + sqrt(g * h[cell]));
            if (crossing < step) step = crossing;
        }
    }
    *dt = 0.45 * step;
}
