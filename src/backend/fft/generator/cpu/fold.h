/* Folding converts between the transform of a real line and that of its numbers taken as `count` complex ones. It turns each
 * pair of elements k and count - k, which are `low` and `high` here, into a new pair. `root` is the twiddle factor of k. */
#define FOLD_PAIR(low, high, root) do {                                                                                 \
    const real scale = SIGN < 0 ? 0.5 : 1;                                                                              \
    const __typeof__(low[0]) even_re = scale * (low[0] + high[0]), even_im = scale * (low[1] - high[1]);                \
    __typeof__(low[0]) re = low[0] - high[0], im = low[1] + high[1];                                                    \
    ROTATE(re, im, -SIGN * scale * root[1], SIGN * scale * root[0]);                                                    \
    low[0] = even_re + re, low[1] = even_im + im, high[0] = even_re - re, high[1] = im - even_im;                       \
} while (0)

/* Folds element 0, which pairs with element `count`. */
#define FOLD_ENDS(to, to_stride, from, from_stride, count) do {                                                         \
    const __typeof__(to[0]) zero = {0}, first = from[0], second = from[SIGN < 0 ? 1 : count * from_stride];             \
    to[0] = first + second;                                                                                             \
    if (SIGN < 0) to[count * to_stride] = first - second, to[1] = to[count * to_stride + 1] = zero;                     \
    else to[1] = first - second;                                                                                        \
} while (0)

/* Folds a group of lines in place. */
INLINE void fold_lanes(value *a, long count, const real *roots) {
    ROLLED for (long k = 1; k <= count / 2; k++) {
        value low[2] = {a[2 * k], a[2 * k + 1]}, high[2] = {a[2 * (count - k)], a[2 * (count - k) + 1]};
        FOLD_PAIR(low, high, (roots + 2 * k));
        a[2 * k] = low[0], a[2 * k + 1] = low[1], a[2 * (count - k)] = high[0], a[2 * (count - k) + 1] = high[1];
    }
    FOLD_ENDS(a, 2, a, 2, count);
}

INLINE void reverse(value *pair) {
    pair[0] = SHUFFLE(pair[0], pair[0], REVERSED), pair[1] = SHUFFLE(pair[1], pair[1], REVERSED);
}

/* Folds one line. If it is contiguous, the lanes take neighbouring pairs. */
INLINE void fold_line(real *to, long to_stride, const real *from, long from_stride, long count, const real *roots) {
    const long vectorised = to_stride == 2 && from_stride == 2 ? count / 2 / WIDTH * WIDTH : 0;
    ROLLED for (long k = 1; k <= vectorised; k += WIDTH) {
        const long mirror = count - k - (WIDTH - 1);
        value low[2], high[2], root[2];
        load_adjacent(low, low + 1, from + 2 * k, WIDTH);
        load_adjacent(high, high + 1, from + 2 * mirror, WIDTH);
        load_adjacent(root, root + 1, roots + 2 * k, WIDTH);
        reverse(high);
        FOLD_PAIR(low, high, root);
        reverse(high);
        store_adjacent(to + 2 * k, low, low + 1, WIDTH, 0);
        store_adjacent(to + 2 * mirror, high, high + 1, WIDTH, 0);
    }
    ROLLED for (long k = vectorised + 1; k <= count / 2; k++) {
        real low[2] = {from[k * from_stride], from[k * from_stride + 1]};
        real high[2] = {from[(count - k) * from_stride], from[(count - k) * from_stride + 1]};
        FOLD_PAIR(low, high, (roots + 2 * k));
        to[k * to_stride] = low[0], to[k * to_stride + 1] = low[1];
        to[(count - k) * to_stride] = high[0], to[(count - k) * to_stride + 1] = high[1];
    }
    FOLD_ENDS(to, to_stride, from, from_stride, count);
}
