/* Counts the pixels of a SIZE x SIZE picture that lie in the Mandelbrot set. Threads take rows as they come free.
 *
 * usage: mandelbrot SIZE THREADS */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 200 };

static int size;
static atomic_int next_row;
static atomic_long inside;

static void *work(void *unused) {
    for (int row; (row = next_row++) < size;) {
        long count = 0;
        for (int column = 0; column < size; column++) {
            double cx = 3.0 * column / size - 2, cy = 3.0 * row / size - 1.5, x = 0, y = 0;
            int step = 0;
            for (; step < STEPS && x * x + y * y <= 4; step++) {
                double next = x * x - y * y + cx;
                y = 2 * x * y + cy, x = next;
            }
            count += step == STEPS;
        }
        inside += count;
    }
    return unused;
}

int main(int argc, char **argv) {
    int threads = argc == 3 ? atoi(argv[2]) : 0;
    if (threads < 1) {
        fprintf(stderr, "usage: mandelbrot SIZE THREADS\n");
        return 2;
    }
    size = atoi(argv[1]);
    pthread_t workers[threads];
    for (int thread = 0; thread < threads; thread++)
        if (pthread_create(&workers[thread], NULL, work, NULL)) return 1;
    for (int thread = 0; thread < threads; thread++) pthread_join(workers[thread], NULL);
    printf("inside: %ld\n", (long)inside);
    return 0;
}
