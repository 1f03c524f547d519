/* Shared by the programs here. Each checks itself against the standard, so MPICH passes them too. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                              \
    do {                                                                              \
        if (!(condition)) {                                                           \
            fprintf(stderr, "rank %d, line %d: %s\n", rank, __LINE__, #condition);    \
            MPI_Abort(MPI_COMM_WORLD, 9);                                             \
        }                                                                             \
    } while (0)

#define WORLD MPI_COMM_WORLD
/* The most ranks that any of these programs is run with. */
#define MOST 16

static int rank, size, left, right;

static void begin(void) {
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
}

static int end(void) {
    MPI_Finalize();
    if (rank == 0) puts("passed");
    return 0;
}
