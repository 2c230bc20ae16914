/* Each lane of a vector works on a line of its own. In a buffer of vectors, element j of the lines is a[2j] + i a[2j + 1].
 * The sizes and strides that these functions take are constants, so each call compiles to one of its branches. */
typedef real value __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef real unaligned __attribute__((vector_size(VECTOR_BYTES), may_alias, aligned(sizeof(real))));

#define INLINE static inline __attribute__((always_inline, unused))
#define NOINLINE static __attribute__((noinline))
#define UNUSED __attribute__((unused))
#define UNROLLED _Pragma("GCC unroll 32")
#define ROLLED _Pragma("GCC unroll 1")
#ifdef __clang__
#define SHUFFLE(a, b, order) __builtin_shufflevector(a, b, order)
#else
typedef whole selector __attribute__((vector_size(VECTOR_BYTES)));
#define SHUFFLE(a, b, order) __builtin_shuffle(a, b, (selector){order})
#endif

/* (re + i im) *= (c + i s) */
#define ROTATE(re, im, c, s) do { const __typeof__(re) turned = (re) * (c) - (im) * (s); im = (im) * (c) + (re) * (s), re = turned; } while (0)

/* The line in each lane. */
static const int lines_of_lanes[] = {LINES};
#define LINE(lane) lines_of_lanes[lane]

/* Transposes WIDTH vectors: first within each block, and then the blocks. */
INLINE void transpose(value *rows) {
    value next[WIDTH];
    UNROLLED for (int round = 1; round < BLOCK; round *= 2) {
        UNROLLED for (int i = 0; i < WIDTH; i += 2) {
            const int at = i / BLOCK * BLOCK + i % BLOCK / 2;
            next[at] = SHUFFLE(rows[i], rows[i + 1], EVENS), next[at + BLOCK / 2] = SHUFFLE(rows[i], rows[i + 1], ODDS);
        }
        UNROLLED for (int i = 0; i < WIDTH; i++) rows[i] = next[i];
    }
    UNROLLED for (int round = BLOCK; round < WIDTH; round *= 2) {
        UNROLLED for (int i = 0; i < WIDTH / 2; i++) {
            const int at = i + i / BLOCK * BLOCK;
            next[i] = SHUFFLE(rows[at], rows[at + BLOCK], EVEN_BLOCKS);
            next[i + WIDTH / 2] = SHUFFLE(rows[at], rows[at + BLOCK], ODD_BLOCKS);
        }
        UNROLLED for (int i = 0; i < WIDTH; i++) rows[i] = next[i];
    }
}

/* Memory that will be needed soon: `runs` runs of `bytes`, `stride` bytes apart. It is prefetched a little at a time while
 * `vectors` vectors are processed, which hides the wait for it. */
typedef struct { long runs, bytes, stride, vectors; } region;
/* Where the regions to be read and to be written start, and how many 256ths of a run have been prefetched of each. */
typedef struct { uintptr_t start[2]; long done[2]; } cursor;

INLINE void prefetch_share(cursor *next, int writes, region of, long vectors) {
    if (!of.runs) return;
    const long share = (256 * of.runs * vectors + of.vectors - 1) / of.vectors;
    const uintptr_t at = next->start[writes] + (next->done[writes] >> 8) * of.stride;
    UNROLLED for (long run = 0; run < (share + 255) / 256; run++)
        UNROLLED for (long byte = 0; byte < of.bytes; byte += 64) {
            if (writes) __builtin_prefetch((void *)(at + run * of.stride + byte), 1, 3);
            else __builtin_prefetch((void *)(at + run * of.stride + byte), 0, 3);
        }
    next->done[writes] += share;
}

INLINE void prefetch(cursor *next, region read, region written, long vectors) {
    prefetch_share(next, 0, read, vectors), prefetch_share(next, 1, written, vectors);
}

/* A streaming store goes past the caches, and so spares reading what it overwrites. */
#if (defined __AVX512F__ && VECTOR_BYTES == 64) || (defined __AVX__ && VECTOR_BYTES == 32)
#define STREAM(at, one) __asm__("vmovntps %1, %0" : "=m"(*(value *)(at)) : "v"(one))
#else
#define STREAM(at, one) *(value *)(at) = one
#endif

INLINE int is_aligned(const real *at) { return (uintptr_t)at % VECTOR_BYTES == 0; }

INLINE void finish_streaming(void) {
#ifdef __AVX__
    __asm__ volatile("sfence" ::: "memory");
#endif
}

/* Loads one complex number of each of `lines` adjacent lines. */
INLINE void load_adjacent(value *re, value *im, const real *at, long lines) {
    value low = {0}, high = {0};
    if (2 * lines >= WIDTH) low = *(const unaligned *)at;
    else UNROLLED for (int n = 0; n < 2 * lines; n++) low[n] = at[n];
    if (lines == WIDTH) high = *(const unaligned *)(at + WIDTH);
    else UNROLLED for (int n = WIDTH; n < 2 * lines; n++) high[n - WIDTH] = at[n];
    *re = SHUFFLE(low, high, EVENS), *im = SHUFFLE(low, high, ODDS);
}

INLINE void store_adjacent(real *at, const value *re, const value *im, long lines, int streams) {
    const value low = SHUFFLE(*re, *im, LOW_HALVES), high = SHUFFLE(*re, *im, HIGH_HALVES);
    if (streams) {
        STREAM(at, low);
        STREAM(at + WIDTH, high);
        return;
    }
    if (2 * lines >= WIDTH) *(unaligned *)at = low;
    else UNROLLED for (int n = 0; n < 2 * lines; n++) at[n] = low[n];
    if (lines == WIDTH) *(unaligned *)(at + WIDTH) = high;
    else UNROLLED for (int n = WIDTH; n < 2 * lines; n++) at[n] = high[n - WIDTH];
}

/* Reads `lines` lines, `pitch` apart, of `count` elements, `stride` apart. An imaginary part lies `gap` behind its real part,
 * and a gap of 0 means that there is none. */
INLINE void gather(value *restrict a, const real *from, long count, long stride, long gap, long pitch, long lines,
                   cursor *next, region read, region written) {
    const long parts = gap ? 2 : 1, numbers = count * parts;
    if (gap == 1 && pitch == 2) {
        ROLLED for (long j = 0; j < count; j++, prefetch(next, read, written, 1))
            load_adjacent(a + 2 * j, a + 2 * j + 1, from + j * stride, lines);
    } else if (stride == parts && gap <= 1 && numbers >= WIDTH) {
        ROLLED for (long n = 0; n < numbers; n += WIDTH, prefetch(next, read, written, WIDTH / parts)) {
            /* The last square overlaps the one before it. */
            const long first = n + WIDTH > numbers ? numbers - WIDTH : n;
            value rows[WIDTH];
            UNROLLED for (int l = 0; l < WIDTH; l++) rows[l] = *(const unaligned *)(from + (LINE(l) < lines ? LINE(l) : 0) * pitch + first);
            transpose(rows);
            UNROLLED for (int i = 0; i < WIDTH; i++) a[(first + i) * (2 / parts)] = rows[i];
        }
    } else {
        ROLLED for (long j = 0; j < count; j++, prefetch(next, read, written, 1))
            UNROLLED for (int part = 0; part < parts; part++) {
                value one = {0};
                UNROLLED for (int l = 0; l < WIDTH; l++) if (LINE(l) < lines) one[l] = from[LINE(l) * pitch + j * stride + part * gap];
                a[2 * j + part] = one;
            }
    }
}

INLINE void scatter(const value *restrict a, real *to, long count, long stride, long gap, long pitch, long lines, int streams,
                    cursor *next, region read, region written) {
    const long parts = gap ? 2 : 1, numbers = count * parts;
    if (gap == 1 && pitch == 2) {
        ROLLED for (long j = 0; j < count; j++, prefetch(next, read, written, 1))
            store_adjacent(to + j * stride, a + 2 * j, a + 2 * j + 1, lines, streams);
    } else if (streams) {
        /* The processor has few buffers for streaming stores, so each cache line is finished before the next is begun. */
        enum { SQUARES = 64 / VECTOR_BYTES };
        ROLLED for (long n = 0; n < numbers; n += SQUARES * WIDTH, prefetch(next, read, written, SQUARES * WIDTH / 2)) {
            value rows[SQUARES * WIDTH];
            UNROLLED for (int i = 0; i < SQUARES * WIDTH; i++) rows[i] = a[n + i];
            UNROLLED for (int s = 0; s < SQUARES; s++) transpose(rows + s * WIDTH);
            UNROLLED for (int l = 0; l < WIDTH; l++)
                UNROLLED for (int s = 0; s < SQUARES; s++) if (LINE(l) < lines) STREAM(to + LINE(l) * pitch + n + s * WIDTH, rows[s * WIDTH + l]);
        }
    } else if (stride == parts && gap <= 1 && numbers >= WIDTH) {
        ROLLED for (long n = 0; n < numbers; n += WIDTH, prefetch(next, read, written, WIDTH / parts)) {
            const long first = n + WIDTH > numbers ? numbers - WIDTH : n;
            value rows[WIDTH];
            UNROLLED for (int i = 0; i < WIDTH; i++) rows[i] = a[(first + i) * (2 / parts)];
            transpose(rows);
            UNROLLED for (int l = 0; l < WIDTH; l++) if (LINE(l) < lines) *(unaligned *)(to + LINE(l) * pitch + first) = rows[l];
        }
    } else {
        ROLLED for (long j = 0; j < count; j++, prefetch(next, read, written, 1))
            UNROLLED for (int part = 0; part < parts; part++)
                UNROLLED for (int l = 0; l < WIDTH; l++) if (LINE(l) < lines) to[LINE(l) * pitch + j * stride + part * gap] = a[2 * j + part][l];
    }
}

/* Multiplies `count` elements, at most WIDTH, by the four-step twiddle factors, and stores them transposed, as WIDTH elements
 * of `count` lines. If there are `scales`, each vector of `factors` is first multiplied by one of them. */
INLINE void transpose_twiddled(value *to, const value *from, long count, const value *factors, const real *scales, int has_scales) {
    value re[WIDTH], im[WIDTH];
    UNROLLED for (int l = 0; l < WIDTH; l++) {
        const int k = LINE(l);
        re[l] = im[l] = (value){0};
        if (k >= count) continue;
        value c = factors[2 * k], s = factors[2 * k + 1];
        if (has_scales) ROTATE(c, s, scales[2 * k], scales[2 * k + 1]);
        re[l] = from[2 * k], im[l] = from[2 * k + 1];
        ROTATE(re[l], im[l], c, s);
    }
    transpose(re);
    UNROLLED for (int l = 0; l < WIDTH; l++) to[2 * LINE(l)] = re[l];
    transpose(im);
    UNROLLED for (int l = 0; l < WIDTH; l++) to[2 * LINE(l) + 1] = im[l];
}

/* Copies one line of `count` elements, whose strides and gaps are as for `gather`. */
INLINE void copy_line(real *restrict to, long to_stride, long to_gap, const real *restrict from, long from_stride, long from_gap, long count) {
    for (long j = 0; j < count; j++) {
        to[j * to_stride] = from[j * from_stride];
        if (to_gap && from_gap) to[j * to_stride + to_gap] = from[j * from_stride + from_gap];
    }
}
