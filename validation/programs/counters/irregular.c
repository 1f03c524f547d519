/* Work that depends on the order of messages and, unless there is an argument, on addresses: a hard case for
 * repeatable counts. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    enum { N = 1 << 14 };
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    double *table = calloc(N, sizeof *table), sum = 0;
    uint64_t state = argc > 1 ? (uintptr_t)rank : (uintptr_t)table ^ (uintptr_t)&rank;
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 5000; i++) {
            state = state * 6364136223846793005u + 1442695040888963407u;
            if (state >> 63)
                table[(state >> 33) % N] += sum + i;
        }
        MPI_Request request;
        MPI_Irecv(&sum, 1, MPI_DOUBLE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
        MPI_Send(&table[round], 1, MPI_DOUBLE, (rank + 1 + round) % size, 0, MPI_COMM_WORLD);
        for (int done = 0; !done; state++)
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    }
    printf("%d: %.12f\n", rank, MPI_Wtime());
    MPI_Finalize();
    return 0;
}
