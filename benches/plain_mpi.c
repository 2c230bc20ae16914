/* Ping-pong and windowed bandwidth as plain loops. Prints the median seconds for one message, over 50 batches.
 *
 * usage: plain_mpi pingpong|bandwidth BYTES ITERATIONS */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WINDOW = 64, BATCHES = 50 };

static int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, windowed = strcmp(argv[1], "bandwidth") == 0, bytes = atoi(argv[2]), iterations = atoi(argv[3]);
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Comm_rank(world, &rank);
    size_t padded = (bytes + 4095) / 4096 * 4096;
    char *out = memset(aligned_alloc(4096, padded), 1, padded), *in = memset(aligned_alloc(4096, padded), 2, padded), byte = 0;
    MPI_Request requests[WINDOW];
    double times[BATCHES];
    for (int batch = -1; batch < BATCHES; batch++) {
        double start = MPI_Wtime();
        for (int i = 0; i < iterations; i++) {
            if (windowed) {
                for (int k = 0; k < WINDOW; k++)
                    rank ? MPI_Irecv(in, bytes, MPI_BYTE, 0, 1, world, requests + k) : MPI_Isend(out, bytes, MPI_BYTE, 1, 1, world, requests + k);
                MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
                rank ? MPI_Send(&byte, 1, MPI_BYTE, 0, 2, world) : MPI_Recv(&byte, 1, MPI_BYTE, 1, 2, world, MPI_STATUS_IGNORE);
            } else {
                if (rank == 0) MPI_Send(out, bytes, MPI_BYTE, 1, 1, world);
                MPI_Recv(in, bytes, MPI_BYTE, !rank, 1, world, MPI_STATUS_IGNORE);
                if (rank == 1) MPI_Send(out, bytes, MPI_BYTE, 0, 1, world);
            }
        }
        if (batch >= 0) times[batch] = (MPI_Wtime() - start) / iterations / (windowed ? WINDOW : 2);
    }
    qsort(times, BATCHES, sizeof *times, ascending);
    if (rank == 0) printf("%g\n", times[BATCHES / 2]);
    return MPI_Finalize();
}
