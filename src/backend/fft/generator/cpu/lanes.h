/* Each lane of a vector works on a line of its own. Element j of the lines is a[2j] + i a[2j + 1].
 * Every argument but the pointers is a constant, so each call compiles to one of its branches. */
typedef real value __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef real unaligned __attribute__((vector_size(VECTOR_BYTES), may_alias, aligned(sizeof(real))));

#define INLINE static inline __attribute__((always_inline))
#define APART static __attribute__((noinline))
#define UNROLLED _Pragma("GCC unroll 32")
#define ROLLED _Pragma("GCC unroll 1")
#ifdef __clang__
#define SHUFFLE(a, b, order) __builtin_shufflevector(a, b, order)
#else
typedef whole selector __attribute__((vector_size(VECTOR_BYTES)));
#define SHUFFLE(a, b, order) __builtin_shuffle(a, b, (selector){order})
#endif

/* (re + i im) *= (c + i s) */
#define ROTATE(re, im, c, s) do { const value turned = (re) * (c) - (im) * (s); im = (im) * (c) + (re) * (s), re = turned; } while (0)

/* Where memory is needed next. Asking for it a little at a time, all through the work, hides the wait. */
typedef struct { uintptr_t read, write; } cursor;

/* Asks for one of `turns` shares of some bytes to read and some to write. */
INLINE void ask(cursor *next, long read, long write, long turns) {
    UNROLLED for (long n = 0; n < read; n += 64 * turns, next->read += 64) __builtin_prefetch((void *)next->read, 0, 3);
    UNROLLED for (long n = 0; n < write; n += 64 * turns, next->write += 64) __builtin_prefetch((void *)next->write, 1, 3);
}

/* A streaming store goes past the caches, and so spares reading what it overwrites. */
#if (defined __AVX512F__ && VECTOR_BYTES == 64) || (defined __AVX__ && VECTOR_BYTES == 32)
#define STREAM(at, one) __asm__("vmovntps %1, %0" : "=m"(*(value *)(at)) : "x"(one))
#else
#define STREAM(at, one) *(value *)(at) = one
#endif

INLINE void put(real *at, const value *one, int streams) {
    if (streams && (uintptr_t)at % VECTOR_BYTES == 0) STREAM(at, *one);
    else *(unaligned *)at = *one;
}

INLINE void finish_streaming(void) {
#ifdef __AVX__
    __asm__ volatile("sfence" ::: "memory");
#endif
}

INLINE void transpose(value *rows) {
    UNROLLED for (int round = 1; round < WIDTH; round *= 2) {
        value next[WIDTH];
        UNROLLED for (int i = 0; i < WIDTH / 2; i++) {
            next[2 * i] = SHUFFLE(rows[i], rows[i + WIDTH / 2], LOW_HALVES);
            next[2 * i + 1] = SHUFFLE(rows[i], rows[i + WIDTH / 2], HIGH_HALVES);
        }
        UNROLLED for (int i = 0; i < WIDTH; i++) rows[i] = next[i];
    }
}

/* Reads `lanes` lines, `pitch` apart, of `count` elements, `stride` apart. An imaginary part lies
 * `gap` behind its real part, and a gap of 0 means that there is none. */
INLINE void gather(value *restrict a, const real *from, long count, long stride, long gap, long pitch, long lanes,
                   cursor next, long read, long write) {
    const long parts = gap ? 2 : 1, numbers = count * parts;
    if (gap == 1 && pitch == 2) {
        ROLLED for (long j = 0; j < count; j++, ask(&next, read, write, count)) {
            const real *at = from + j * stride;
            value pair[2] = {{0}, {0}};
            if (lanes == WIDTH) pair[0] = *(const unaligned *)at, pair[1] = *(const unaligned *)(at + WIDTH);
            else __builtin_memcpy(pair, at, 2 * lanes * sizeof(real));
            a[2 * j] = SHUFFLE(pair[0], pair[1], EVENS), a[2 * j + 1] = SHUFFLE(pair[0], pair[1], ODDS);
        }
    } else if (stride == parts && gap <= 1 && numbers >= WIDTH) {
        ROLLED for (long n = 0; n < numbers; n += WIDTH, ask(&next, read, write, (numbers + WIDTH - 1) / WIDTH)) {
            /* The last square overlaps the one before it. */
            const long first = n + WIDTH > numbers ? numbers - WIDTH : n;
            value rows[WIDTH];
            UNROLLED for (int l = 0; l < WIDTH; l++) rows[l] = *(const unaligned *)(from + (l < lanes ? l : 0) * pitch + first);
            transpose(rows);
            UNROLLED for (int i = 0; i < WIDTH; i++) a[(first + i) * (2 / parts)] = rows[i];
        }
    } else {
        ROLLED for (long n = 0; n < numbers; n++, ask(&next, read, write, numbers)) {
            value one = {0};
            UNROLLED for (int l = 0; l < lanes; l++) one[l] = from[l * pitch + n / parts * stride + n % parts * gap];
            a[n * (2 / parts)] = one;
        }
    }
}

INLINE void scatter(const value *restrict a, int streams, real *to, long count, long stride, long gap, long pitch, long lanes,
                    cursor next, long read, long write) {
    const long parts = gap ? 2 : 1, numbers = count * parts;
    if (gap == 1 && pitch == 2) {
        ROLLED for (long j = 0; j < count; j++, ask(&next, read, write, count)) {
            real *at = to + j * stride;
            const value pair[2] = {SHUFFLE(a[2 * j], a[2 * j + 1], LOW_HALVES), SHUFFLE(a[2 * j], a[2 * j + 1], HIGH_HALVES)};
            if (lanes == WIDTH) put(at, pair, streams), put(at + WIDTH, pair + 1, streams);
            else __builtin_memcpy(at, pair, 2 * lanes * sizeof(real));
        }
    } else if (stride == parts && gap <= 1 && numbers >= WIDTH) {
        ROLLED for (long n = 0; n < numbers; n += WIDTH, ask(&next, read, write, (numbers + WIDTH - 1) / WIDTH)) {
            const long first = n + WIDTH > numbers ? numbers - WIDTH : n;
            value rows[WIDTH];
            UNROLLED for (int i = 0; i < WIDTH; i++) rows[i] = a[(first + i) * (2 / parts)];
            transpose(rows);
            UNROLLED for (int l = 0; l < lanes; l++) put(to + l * pitch + first, rows + l, streams);
        }
    } else {
        ROLLED for (long n = 0; n < numbers; n++, ask(&next, read, write, numbers))
            UNROLLED for (int l = 0; l < lanes; l++) to[l * pitch + n / parts * stride + n % parts * gap] = a[n * (2 / parts)][l];
    }
}

/* One Stockham pass over lines of `length`, after passes whose radices multiply to `done`. */
#define PASS(name, length, radix, done, read, write)                                                                \
    APART void name(value *restrict to, const value *restrict from, const real *roots, cursor next) {               \
        ROLLED for (long block = 0; block < length / radix; block += done)                                          \
            ROLLED for (long k = 0; k < done; k++) {                                                                \
                value re[radix], im[radix];                                                                         \
                UNROLLED for (int q = 0; q < radix; q++) {                                                          \
                    const value *at = from + 2 * (block + k + q * (length / radix));                                \
                    const real *root = roots + 2 * (k * (radix - 1) + q);                                           \
                    re[q] = at[0], im[q] = at[1];                                                                   \
                    if (q && done > 1) ROTATE(re[q], im[q], root[-2], root[-1]);                                    \
                }                                                                                                   \
                ask(&next, read, write, length / radix);                                                            \
                butterfly##radix(re, im);                                                                           \
                UNROLLED for (int q = 0; q < radix; q++) {                                                          \
                    value *at = to + 2 * (block * radix + k + q * done);                                            \
                    at[0] = re[q], at[1] = im[q];                                                                   \
                }                                                                                                   \
            }                                                                                                       \
    }

/* The twiddle factors between two legs, as one for the first lane times one for each lane's distance from it. */
INLINE void twist(value *restrict a, long count, const real *firsts, const real *distances) {
    ROLLED for (long k = 1; k < count; k++) {
        value c = *(const unaligned *)(distances + 2 * k * WIDTH), s = *(const unaligned *)(distances + (2 * k + 1) * WIDTH);
        ROTATE(c, s, firsts[2 * k], firsts[2 * k + 1]);
        ROTATE(a[2 * k], a[2 * k + 1], c, s);
    }
}

/* Converts between the transform of a real line and that of its numbers taken as `count` complex ones. */
#define FOLD(name, type)                                                                                            \
    INLINE void name(type *to, long to_stride, const type *from, long from_stride, long count, const real *roots) { \
        const real scale = SIGN < 0 ? 0.5 : 1;                                                                      \
        const type zero = {0}, first = from[0], second = from[SIGN < 0 ? 1 : count * from_stride];                  \
        _Pragma("GCC ivdep") for (long k = 1; k <= count / 2; k++) {                                                \
            const type *low = from + k * from_stride, *high = from + (count - k) * from_stride;                     \
            const real c = -SIGN * scale * roots[2 * k + 1], s = SIGN * scale * roots[2 * k];                       \
            const type even_re = scale * (low[0] + high[0]), even_im = scale * (low[1] - high[1]);                  \
            const type re = low[0] - high[0], im = low[1] + high[1], odd_re = re * c - im * s, odd_im = im * c + re * s; \
            to[k * to_stride] = even_re + odd_re, to[k * to_stride + 1] = even_im + odd_im;                         \
            to[(count - k) * to_stride] = even_re - odd_re, to[(count - k) * to_stride + 1] = odd_im - even_im;     \
        }                                                                                                           \
        to[0] = first + second;                                                                                     \
        if (SIGN < 0) to[count * to_stride] = first - second, to[1] = to[count * to_stride + 1] = zero;             \
        else to[1] = first - second;                                                                                \
    }
FOLD(fold_lanes, value)
FOLD(fold_line, real)

/* Makes a complex line of an odd real one, or of the first half of its transform. */
INLINE void complete(value *a, long count) {
    const value zero = {0};
    a[1] = zero;
    ROLLED for (long k = 1; k <= count / 2; k++) {
        if (SIGN < 0) a[2 * k + 1] = a[2 * (count - k) + 1] = zero;
        else a[2 * (count - k)] = a[2 * k], a[2 * (count - k) + 1] = -a[2 * k + 1];
    }
}

