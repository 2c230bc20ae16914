/* Self-play of five-in-a-row on an 8 x 8 board. A small neural network with fixed random weights
 * scores every legal move, and its threads share out the neurons of each layer.
 *
 * usage: selfplay GAMES PLIES SEED THREADS
 * It prints "ready" once it has loaded, waits for a line on stdin, plays, and prints its tally as JSON. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 8, CELLS = SIDE * SIDE, WIDTH = 2 * CELLS, LAYERS = 4, TO_WIN = 5 };

static float weights[LAYERS][WIDTH][WIDTH];
/* By layer, neuron and candidate move, so that the innermost loop runs over the batch. */
static float activations[LAYERS + 1][WIDTH][CELLS];
static pthread_barrier_t barrier;
static int threads, finished;

static float uniform(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (*state >> 40) / (float)(1 << 24);
}

/* One thread's share of a forward pass. Returns 0 once the games are over. */
static int forward(int thread) {
    pthread_barrier_wait(&barrier);
    if (finished) return 0;
    for (int layer = 0; layer < LAYERS; layer++) {
        for (int neuron = thread * WIDTH / threads; neuron < (thread + 1) * WIDTH / threads; neuron++) {
            float sum[CELLS] = {0};
            for (int input = 0; input < WIDTH; input++)
                for (int move = 0; move < CELLS; move++) sum[move] += weights[layer][neuron][input] * activations[layer][input][move];
            for (int move = 0; move < CELLS; move++) activations[layer + 1][neuron][move] = sum[move] > 0 ? sum[move] : 0.1f * sum[move];
        }
        pthread_barrier_wait(&barrier);
    }
    return 1;
}

static void *help(void *thread) {
    while (forward((int)(intptr_t)thread)) {}
    return NULL;
}

/* The board holds +1 for the player to move and -1 for the other. */
static int choose(const int *board, uint64_t *random) {
    for (int cell = 0; cell < CELLS; cell++)
        for (int move = 0; move < CELLS; move++) {
            activations[0][cell][move] = board[cell] > 0 || cell == move;
            activations[0][CELLS + cell][move] = board[cell] < 0;
        }
    forward(0);
    int best = -1;
    float best_score = 0;
    for (int move = 0; move < CELLS; move++) {
        float score = activations[LAYERS][0][move] + 0.05f * uniform(random);
        if (!board[move] && (best < 0 || score > best_score)) best = move, best_score = score;
    }
    return best;
}

static int wins(const int *board, int move) {
    static const int steps[4][2] = {{1, 0}, {0, 1}, {1, 1}, {1, -1}};
    for (int direction = 0; direction < 4; direction++) {
        int length = 1;
        for (int sign = -1; sign <= 1; sign += 2) {
            int dx = sign * steps[direction][0], dy = sign * steps[direction][1];
            for (int x = move % SIDE + dx, y = move / SIDE + dy; x >= 0 && x < SIDE && y >= 0 && y < SIDE && board[y * SIDE + x] > 0; x += dx, y += dy)
                length++;
        }
        if (length >= TO_WIN) return 1;
    }
    return 0;
}

int main(int argc, char **argv) {
    if (argc != 5 || (threads = atoi(argv[4])) < 1) {
        fprintf(stderr, "usage: selfplay GAMES PLIES SEED THREADS\n");
        return 2;
    }
    int games = atoi(argv[1]), plies = atoi(argv[2]);
    uint64_t model = 1, random = strtoull(argv[3], NULL, 10);
    for (int layer = 0; layer < LAYERS; layer++)
        for (int neuron = 0; neuron < WIDTH; neuron++)
            for (int input = 0; input < WIDTH; input++) weights[layer][neuron][input] = 0.4f * (uniform(&model) - 0.5f);
    pthread_t helpers[threads];
    pthread_barrier_init(&barrier, NULL, threads);
    for (intptr_t thread = 1; thread < threads; thread++)
        if (pthread_create(&helpers[thread], NULL, help, (void *)thread)) return 1;

    puts("ready");
    fflush(stdout);
    getchar();

    long moves = 0, decided = 0;
    for (int game = 0; game < games; game++) {
        int board[CELLS] = {0};
        for (int ply = 0, won = 0; ply < plies && ply < CELLS && !won; ply++, moves++) {
            int move = choose(board, &random);
            board[move] = 1;
            decided += won = wins(board, move);
            for (int cell = 0; cell < CELLS; cell++) board[cell] = -board[cell];
        }
    }
    finished = 1;
    forward(0);
    for (int thread = 1; thread < threads; thread++) pthread_join(helpers[thread], NULL);
    printf("{\"moves\": %ld, \"decided\": %ld}\n", moves, decided);
    return 0;
}
