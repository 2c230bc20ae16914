/* Makes a complex line of `count` elements out of a real one, or out of the first half of a real line's transform. */
INLINE void NAME(expand)(NUMBER *a, long count) {
    const NUMBER zero = {0};
    a[1] = zero;
    ROLLED for (long k = 1; k <= count / 2; k++) {
        if (SIGN < 0 || 2 * k == count) a[2 * k + 1] = a[2 * (count - k) + 1] = zero;
        else a[2 * (count - k)] = a[2 * k], a[2 * (count - k) + 1] = -a[2 * k + 1];
    }
}

/* The rest are the steps of Bluestein's and Rader's algorithms before, between and after their two transforms. */

INLINE void NAME(multiply)(NUMBER *to, const NUMBER *from, long count, const real *factors) {
    _Pragma("GCC ivdep") for (long j = 0; j < count; j++) {
        NUMBER re = from[2 * j], im = from[2 * j + 1];
        ROTATE(re, im, factors[2 * j], factors[2 * j + 1]);
        to[2 * j] = re, to[2 * j + 1] = im;
    }
}

INLINE void NAME(pad)(NUMBER *a, long count, long padded) {
    __builtin_memset(a + 2 * count, 0, 2 * (padded - count) * sizeof(NUMBER));
}

/* Rader's algorithm sets element 0 aside in `first`. */
INLINE void NAME(permute)(NUMBER *restrict to, const NUMBER *restrict from, NUMBER *first, long count, const real *order) {
    first[0] = from[0], first[1] = from[1];
    ROLLED for (long j = 0; j < count; j++) __builtin_memcpy(to + 2 * j, from + 2 * (long)order[j], 2 * sizeof(NUMBER));
}

/* Applies the filter, adds the input's element 0 to every result, and turns `first` into the output's element 0. */
INLINE void NAME(filter_permuted)(NUMBER *a, NUMBER *first, long padded, const real *filter) {
    const NUMBER re = first[0], im = first[1];
    first[0] += a[0], first[1] += a[1];
    NAME(multiply)(a, a, padded, filter);
    a[0] += re, a[1] += im;
}

INLINE void NAME(unpermute)(NUMBER *restrict to, const NUMBER *restrict from, const NUMBER *first, long count, const real *order) {
    to[0] = first[0], to[1] = first[1];
    ROLLED for (long k = 0; k < count; k++) __builtin_memcpy(to + 2 * (long)order[k], from + 2 * k, 2 * sizeof(NUMBER));
}
