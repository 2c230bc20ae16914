/* The fluxes of a sweep on a CPU, as a pipeline that takes in one vector of cells at a time.
 *
 * A flux needs values from the cells on both sides of its face. Each value is computed once, for the newest cells, and
 * `previous` recalls it for the cells before them. So what comes out is for the cells HALO places behind the newest,
 * and it is meaningless until 2 HALO cells have gone in. */
#pragma once

/* Vectors that were kept from the step before. Each call of `previous` uses the next of them. */
typedef struct {
    real *next;
    int along_x;
} history;

/* Along y, the cells before are the vector of the step before. Along x, all but the first are in this vector. */
INLINE real previous(history *past, real now) {
    real before = *past->next;
    *past->next++ = now;
    return past->along_x ? shifted_in(before, now) : before;
}

INLINE state previous_state(history *past, state q) {
    q.h = previous(past, q.h), q.across = previous(past, q.across), q.along = previous(past, q.along);
    return q;
}

INLINE water previous_water(history *past, water w) {
    w.q = previous_state(past, w.q), w.per_h = previous(past, w.per_h), w.c = previous(past, w.c);
    w.u = w.q.across * w.per_h;
    return w;
}

INLINE waves previous_waves(history *past, waves w) {
    w.star = previous(past, w.star), w.low = previous(past, w.low);
    w.middle = previous(past, w.middle), w.high = previous(past, w.high);
    return w;
}

/* `outflow` takes in the newest cells. It sets `cell` to those HALO places behind, and returns the flux through their
 * far face. HISTORY_LENGTH counts its calls of `previous`, and three more for that flux. */
#if defined(SCHEME_FORCE)

#define HISTORY_LENGTH (3 + 2 + 3)
INLINE state outflow(history *past, state newest, state *cell, float ratio, float g) {
    state l = *cell = previous_state(past, newest), fr = physical_flux(newest, g), fl;
    fl.h = l.across, fl.across = previous(past, fr.across), fl.along = previous(past, fr.along);
    return force(l, fl, newest, fr, ratio, g);
}

#elif defined(SCHEME_HLL)

#define HISTORY_LENGTH (5 + 3)
INLINE state outflow(history *past, state newest, state *cell, float ratio, float g) {
    water r = describe(newest, g), l = previous_water(past, r);
    *cell = l.q;
    return two_wave_flux(l, r, g);
}

#elif defined(SCHEME_WAF)

#define HISTORY_LENGTH (2 * 5 + 2 * 4 + 3)
INLINE state outflow(history *past, state newest, state *cell, float ratio, float g) {
    water d = describe(newest, g), r = previous_water(past, d), l = previous_water(past, r);
    waves after = waves_between(r, d, g), here = previous_waves(past, after), before = previous_waves(past, here);
    *cell = l.q;
    return waf(l, r, before, here, after, ratio, g);
}

#else

#define HISTORY_LENGTH (3 * 3 + 3)
INLINE state outflow(history *past, state newest, state *cell, float ratio, float g) {
    state r = previous_state(past, newest), l = *cell = previous_state(past, r);
    face_values of_r = reconstruct(l, r, newest, ratio, g);
    return two_wave_flux(describe(previous_state(past, of_r.right), g), describe(of_r.left, g), g);
}

#endif

/* Takes in the newest cells, sets `cell` to those HALO places behind, and returns how much the sweep changes them. */
INLINE state change(history past, state newest, state *cell, float ratio, float g) {
    state flux = outflow(&past, newest, cell, ratio, g);
    return scaled(as_real(ratio), difference(previous_state(&past, flux), flux));
}
