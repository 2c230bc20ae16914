/* Fluxes of seven shallow-water schemes, for C, CUDA, HIP and OpenCL alike.
 *
 * Define one SCHEME_* before including this, and include scalar.h or vector.h. They define `real`, which is a float on
 * a GPU and a vector of floats on a CPU. Nothing here branches on a `real`.
 *
 * E. Toro, Shock-Capturing Methods for Free-Surface Shallow Flows (2001), and
 * A. Kurganov and G. Petrova, Communications in Mathematical Sciences 5 (2007). */
#pragma once

/* HALO is the reach of the stencil. An ALTERNATING scheme takes half a step in each pass, sweeping x
 * then y and y then x in turn. An UNSPLIT one takes both directions from the same state. */
#if defined(SCHEME_LXF) || defined(SCHEME_FORCE) || defined(SCHEME_HLL)
#define HALO 1
#elif defined(SCHEME_HLL2) || defined(SCHEME_KP07) || defined(SCHEME_KP07_DIMSPLIT) || defined(SCHEME_WAF)
#define HALO 2
#else
#error "unknown scheme"
#endif
#if defined(SCHEME_LXF) || defined(SCHEME_KP07)
#define UNSPLIT 1
#else
#define UNSPLIT 0
#endif
#define ALTERNATING (HALO == 2 && !UNSPLIT)

/* The cell that a reflecting wall shows at index i. */
INLINE int mirrored(int i, int n) {
    int inside = i < 0 ? -1 - i : i >= n ? 2 * n - 1 - i : i;
    return inside < 0 ? 0 : inside >= n ? n - 1 : inside;
}

/* Depth, and the momenta across a face and along it. */
typedef struct {
    real h, across, along;
} state;

INLINE state make_state(real h, real across, real along) {
    state q;
    q.h = h, q.across = across, q.along = along;
    return q;
}

/* The same water, seen from the other direction. */
INLINE state turned(state q) { return make_state(q.h, q.along, q.across); }
INLINE state scaled(real k, state q) { return make_state(k * q.h, k * q.across, k * q.along); }
INLINE state sum(state a, state b) { return make_state(a.h + b.h, a.across + b.across, a.along + b.along); }
INLINE state difference(state a, state b) { return make_state(a.h - b.h, a.across - b.across, a.along - b.along); }
INLINE state mean(state a, state b) { return scaled(as_real(0.5f), sum(a, b)); }
/* q + k (a - b) */
INLINE state nudged(state q, real k, state a, state b) { return sum(q, scaled(k, difference(a, b))); }

/* The flux of a state that crosses the face at speed u. */
INLINE state flux_at_speed(state q, real u, float g) {
    return make_state(q.across, q.across * u + 0.5f * g * q.h * q.h, q.along * u);
}

INLINE state physical_flux(state q, float g) { return flux_at_speed(q, quotient(q.across, q.h), g); }

/* A whole Lax-Friedrichs step for one cell. Its own state cancels out of its four fluxes. Here and below, `rx`, `ry`
 * and `ratio` are a sweep's time step over the cell's width. */
INLINE state lxf_cell(state west, state east, state south, state north, float rx, float ry, float g) {
    state q = scaled(as_real(0.25f), sum(sum(west, east), sum(south, north)));
    state from_south = turned(physical_flux(turned(south), g)), to_north = turned(physical_flux(turned(north), g));
    q = nudged(q, as_real(0.5f * rx), physical_flux(west, g), physical_flux(east, g));
    return nudged(q, as_real(0.5f * ry), from_south, to_north);
}

/* The FORCE flux between states l and r, whose physical fluxes are fl and fr. */
INLINE state force(state l, state fl, state r, state fr, float ratio, float g) {
    state lax_friedrichs = nudged(mean(fl, fr), as_real(0.5f / ratio), l, r);
    return mean(lax_friedrichs, physical_flux(nudged(mean(l, r), as_real(0.5f * ratio), fl, fr), g));
}

/* A state with what is costly to derive from it: 1 / h, its speed u across the face, and its celerity c = sqrt(g h). */
typedef struct {
    state q;
    real per_h, u, c;
} water;

INLINE water describe(state q, float g) {
    water w;
    w.q = q, w.c = SQRT(g) * root_and_inverse(q.h, &w.per_h);
    w.u = q.across * w.per_h;
    return w;
}

/* The flux between two waves, (high F(l) - low F(r) + low high (r - l)) / (high - low), with its terms grouped by
 * state. Holding each speed to its own side of 0 covers the supersonic cases. */
INLINE state between_waves(water l, water r, real low, real high, float g) {
    low = lesser(low, as_real(0.0f)), high = greater(high, as_real(0.0f));
    real left = quotient(high, high - low), right = 1.0f - left;
    state flux = sum(scaled(left * (l.u - low), l.q), scaled(right * (r.u - high), r.q));
    flux.across += 0.5f * g * (left * l.q.h * l.q.h + right * r.q.h * r.q.h);
    return flux;
}

/* The speed, relative to the water, of a wave that leaves the depth `star` behind it. */
INLINE real wave_speed(water w, real star, float g) {
    real deeper = greater(star, w.q.h);
    return square_root((deeper + w.q.h) * deeper * (0.5f * g * w.per_h));
}

/* The HLL flux, or for Kurganov and Petrova's schemes the central-upwind flux. They differ in their wave speeds. */
INLINE state two_wave_flux(water l, water r, float g) {
#if defined(SCHEME_HLL) || defined(SCHEME_HLL2)
    real star = (l.q.h + r.q.h) * (0.5f - 0.25f * quotient(r.u - l.u, l.c + r.c));
    return between_waves(l, r, l.u - wave_speed(l, star, g), r.u + wave_speed(r, star, g), g);
#else
    return between_waves(l, r, lesser(l.u - l.c, r.u - r.c), greater(l.u + l.c, r.u + r.c), g);
#endif
}

#if defined(SCHEME_HLL2)
#define THETA 1.8f
#else
#define THETA 1.3f
#endif

/* The generalised minmod slope, over THETA. */
INLINE real minmod(real before, real here, real after) {
    real backward = here - before, forward = after - here, central = (0.5f / THETA) * (after - before);
    real most = greater(lesser(backward, forward), as_real(0.0f));
    real least = lesser(greater(backward, forward), as_real(0.0f));
    return greater(lesser(central, most), least);
}

typedef struct {
    state left, right;
} face_values;

/* The values at the two faces of cell b. In a split scheme, Hancock's predictor moves them on by half a step. */
INLINE face_values reconstruct(state a, state b, state c, float ratio, float g) {
    state slope = make_state(minmod(a.h, b.h, c.h), minmod(a.across, b.across, c.across),
                             minmod(a.along, b.along, c.along));
    face_values at;
    at.left = sum(b, scaled(as_real(-0.5f * THETA), slope));
    at.right = sum(b, scaled(as_real(0.5f * THETA), slope));
    if (UNSPLIT) return at;
    state inflow = physical_flux(at.left, g), outflow = physical_flux(at.right, g);
    at.left = nudged(at.left, as_real(0.5f * ratio), inflow, outflow);
    at.right = nudged(at.right, as_real(0.5f * ratio), inflow, outflow);
    return at;
}

INLINE real away_from_zero(real x) {
    const float epsilon = 1e-6f;
    return with_sign(greater(magnitude(x), lesser(x * x * (0.5f / epsilon) + 0.5f * epsilon, as_real(epsilon))), x);
}

/* The three waves at a face, for WAF: the depth between the outer ones, and the jump across each. */
typedef struct {
    real star, low, middle, high;
} waves;

INLINE waves waves_between(water l, water r, float g) {
    real c = 0.5f * (l.c + r.c) + 0.25f * (l.u - r.u);
    waves w;
    w.star = c * c * (1.0f / g);
    w.low = away_from_zero(w.star - l.q.h), w.high = away_from_zero(r.q.h - w.star);
    w.middle = away_from_zero(r.q.along * r.per_h - l.q.along * l.per_h);
    return w;
}

/* Half of a wave's weight, from its Courant number and its jumps at the faces before, here and after. */
INLINE real half_weight(real courant, real before, real here, real after) {
    real r = quotient(choose(courant > 0.0f, before, after), here);
    real limiter = greater(as_real(0.0f), lesser(lesser(1.9f * r, 0.5f + 0.5f * r), as_real(1.9f)));
    return with_sign(as_real(0.5f), courant) * (1.0f - (1.0f - magnitude(courant)) * limiter);
}

/* The weighted average of the four fluxes f0 to f3 that the three waves separate. */
INLINE state waf(water l, water r, waves before, waves here, waves after, float ratio, float g) {
    real cl = wave_speed(l, here.star, g), cr = wave_speed(r, here.star, g);
    real low = l.u - cl, high = r.u + cr, mass_l = l.q.h * cl, mass_r = r.q.h * cr;
    /* With this speed of the middle wave, the depth is the same on both sides of it. */
    real middle = quotient(low * mass_r + high * mass_l, mass_l + mass_r), h = quotient(mass_l + mass_r, high - low);
    state f0 = flux_at_speed(l.q, l.u, g), f3 = flux_at_speed(r.q, r.u, g);
    state f1 = nudged(f0, low, make_state(h, h * middle, h * (l.q.along * l.per_h)), l.q);
    state f2 = nudged(f3, high, make_state(h, h * middle, h * (r.q.along * r.per_h)), r.q);
    state flux = nudged(mean(f0, f3), half_weight(low * ratio, before.low, here.low, after.low), f0, f1);
    flux = nudged(flux, half_weight(middle * ratio, before.middle, here.middle, after.middle), f1, f2);
    return nudged(flux, half_weight(high * ratio, before.high, here.high, after.high), f2, f3);
}
