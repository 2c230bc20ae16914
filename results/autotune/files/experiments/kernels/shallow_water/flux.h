/* Fluxes of seven shallow-water schemes, for C, CUDA and OpenCL alike.
 * Define one SCHEME_* before including this. Everything is free of branches, so loops over faces vectorise.
 *
 * E. Toro, Shock-Capturing Methods for Free-Surface Shallow Flows (2001), and
 * A. Kurganov and G. Petrova, Communications in Mathematical Sciences 5 (2007). */
#pragma once

#if defined(__OPENCL_VERSION__)
#define INLINE static inline __attribute__((always_inline))
#define SQRT sqrt
#define ABS fabs
#define COPYSIGN copysign
#elif defined(__CUDACC__)
#define INLINE static __device__ __forceinline__
#define SQRT sqrtf
#define ABS fabsf
#define COPYSIGN copysignf
#else
#define INLINE static inline __attribute__((always_inline))
#define SQRT __builtin_sqrtf
#define ABS __builtin_fabsf
#define COPYSIGN __builtin_copysignf
#endif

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

/* Depth, and the momenta across a face and along it. */
typedef struct {
    float h, across, along;
} state;

INLINE state make_state(float h, float across, float along) {
    state q;
    q.h = h, q.across = across, q.along = along;
    return q;
}

/* The same water, seen from the other direction. */
INLINE state turned(state q) { return make_state(q.h, q.along, q.across); }
INLINE state scaled(float k, state q) { return make_state(k * q.h, k * q.across, k * q.along); }
INLINE state sum(state a, state b) { return make_state(a.h + b.h, a.across + b.across, a.along + b.along); }
INLINE state difference(state a, state b) { return make_state(a.h - b.h, a.across - b.across, a.along - b.along); }
INLINE state mean(state a, state b) { return scaled(0.5f, sum(a, b)); }
/* q + k (a - b) */
INLINE state nudged(state q, float k, state a, state b) { return sum(q, scaled(k, difference(a, b))); }
INLINE float lesser(float a, float b) { return a < b ? a : b; }
INLINE float greater(float a, float b) { return a > b ? a : b; }

/* The cell that a reflecting wall shows at index i. */
INLINE int mirrored(int i, int n) {
    int inside = i < 0 ? -1 - i : i >= n ? 2 * n - 1 - i : i;
    return inside < 0 ? 0 : inside >= n ? n - 1 : inside;
}

INLINE float speed(state q) { return q.across / q.h; }

INLINE state physical_flux(state q, float g) {
    float u = speed(q);
    return make_state(q.across, q.across * u + 0.5f * g * q.h * q.h, q.along * u);
}

INLINE state lax_friedrichs(state l, state r, float viscosity, float g) {
    return nudged(mean(physical_flux(l, g), physical_flux(r, g)), viscosity, l, r);
}

/* The flux between two waves. With low <= 0 <= high it covers the supersonic cases too. */
INLINE state between_waves(state l, state r, float low, float high, float g) {
    state weighted = difference(scaled(high, physical_flux(l, g)), scaled(low, physical_flux(r, g)));
    return scaled(1.0f / (high - low), nudged(weighted, low * high, r, l));
}

/* The speed, relative to the water, of a wave that leaves depth h behind the depth `star`. */
INLINE float wave_speed(float h, float star, float g) {
    float deeper = greater(star, h);
    return SQRT(0.5f * g * (deeper + h) * deeper / h);
}

INLINE state hll(state l, state r, float g) {
    float depth = l.h + r.h;
    float star = 0.5f * depth - 0.25f * (speed(r) - speed(l)) * depth / (SQRT(g * l.h) + SQRT(g * r.h));
    float low = speed(l) - wave_speed(l.h, star, g), high = speed(r) + wave_speed(r.h, star, g);
    return between_waves(l, r, lesser(low, 0.0f), greater(high, 0.0f), g);
}

INLINE state central_upwind(state l, state r, float g) {
    float cl = SQRT(g * l.h), cr = SQRT(g * r.h);
    float low = lesser(speed(l) - cl, speed(r) - cr), high = greater(speed(l) + cl, speed(r) + cr);
    return between_waves(l, r, lesser(low, 0.0f), greater(high, 0.0f), g);
}

INLINE float minmod(float before, float here, float after, float theta) {
    float backward = theta * (here - before), central = 0.5f * (after - before), forward = theta * (after - here);
    float least = lesser(lesser(backward, forward), central), most = greater(greater(backward, forward), central);
    return greater(least, 0.0f) + lesser(most, 0.0f);
}

/* The value at the face on `side` (+1 or -1) of the middle cell, moved on by Hancock's predictor. */
INLINE state face_value(state a, state b, state c, float side, float theta, float ratio, float g) {
    state half_slope = scaled(0.5f, make_state(minmod(a.h, b.h, c.h, theta), minmod(a.across, b.across, c.across, theta),
                                               minmod(a.along, b.along, c.along, theta)));
    state value = sum(b, scaled(side, half_slope));
    if (UNSPLIT) return value;
    return nudged(value, 0.5f * ratio, physical_flux(difference(b, half_slope), g), physical_flux(sum(b, half_slope), g));
}

INLINE float star_depth(state l, state r, float g) {
    float c = 0.5f * (SQRT(g * l.h) + SQRT(g * r.h)) + 0.25f * (speed(l) - speed(r));
    return c * c * (1.0f / g);
}

INLINE float away_from_zero(float x) {
    const float epsilon = 1e-6f;
    return COPYSIGN(greater(ABS(x), lesser(x * x * (0.5f / epsilon) + 0.5f * epsilon, epsilon)), x);
}

/* A wave's weight, from its Courant number and its jumps at the faces before, here and after. */
INLINE float waf_weight(float courant, float before, float here, float after) {
    float r = away_from_zero(courant > 0.0f ? before : after) / away_from_zero(here);
    float limiter = greater(0.0f, lesser(lesser(1.9f * r, 0.5f * (1.0f + r)), 1.9f));
    return COPYSIGN(1.0f, courant) * (1.0f - (1.0f - ABS(courant)) * limiter);
}

INLINE state waf(state a, state l, state r, state d, float ratio, float g) {
    float before = star_depth(a, l, g), star = star_depth(l, r, g), after = star_depth(r, d, g);
    float cl = wave_speed(l.h, star, g), cr = wave_speed(r.h, star, g);
    float low = speed(l) - cl, high = speed(r) + cr;
    float middle = (low * r.h * cr + high * l.h * cl) / (r.h * cr + l.h * cl);
    float vl = l.along / l.h, vr = r.along / r.h;
    state star_l = scaled(l.h * cl / (middle - low), make_state(1.0f, middle, vl));
    state star_r = scaled(r.h * cr / (high - middle), make_state(1.0f, middle, vr));
    state f0 = physical_flux(l, g), f3 = physical_flux(r, g);
    state f1 = nudged(f0, low, star_l, l), f2 = nudged(f3, high, star_r, r);
    state flux = nudged(mean(f0, f3), -0.5f * waf_weight(low * ratio, before - a.h, star - l.h, after - r.h), f1, f0);
    flux = nudged(flux, -0.5f * waf_weight(middle * ratio, vl - a.along / a.h, vr - vl, d.along / d.h - vr), f2, f1);
    return nudged(flux, -0.5f * waf_weight(high * ratio, l.h - before, r.h - star, d.h - after), f3, f2);
}

/* The flux between cells l and r. Their outer neighbours a and d matter only where HALO is 2.
 * `ratio` is the sweep's time step over the cell's width. */
INLINE state face_flux(state a, state l, state r, state d, float ratio, float g) {
#if defined(SCHEME_LXF)
    return lax_friedrichs(l, r, 0.25f / ratio, g);
#elif defined(SCHEME_FORCE)
    state midway = nudged(mean(l, r), 0.5f * ratio, physical_flux(l, g), physical_flux(r, g));
    return mean(lax_friedrichs(l, r, 0.5f / ratio, g), physical_flux(midway, g));
#elif defined(SCHEME_HLL)
    return hll(l, r, g);
#elif defined(SCHEME_HLL2)
    return hll(face_value(a, l, r, 1.0f, 1.8f, ratio, g), face_value(l, r, d, -1.0f, 1.8f, ratio, g), g);
#elif defined(SCHEME_WAF)
    return waf(a, l, r, d, ratio, g);
#else
    return central_upwind(face_value(a, l, r, 1.0f, 1.3f, ratio, g), face_value(l, r, d, -1.0f, 1.3f, ratio, g), g);
#endif
}

/* A whole Lax-Friedrichs step for one cell. Its own state cancels out of its four fluxes. */
INLINE state lxf_cell(state west, state east, state south, state north, float rx, float ry, float g) {
    state q = scaled(0.25f, sum(sum(west, east), sum(south, north)));
    q = nudged(q, 0.5f * rx, physical_flux(west, g), physical_flux(east, g));
    return nudged(q, 0.5f * ry, turned(physical_flux(turned(south), g)), turned(physical_flux(turned(north), g)));
}
