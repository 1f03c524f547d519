/* What the programs in this folder share. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int rank, size;

#define CHECK(condition) \
    ((condition) ? (void)0 \
        : (fprintf(stderr, "line %d, rank %d: %s\n", __LINE__, rank, #condition), (void)MPI_Abort(MPI_COMM_WORLD, 1)))

static void start(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
}

static inline int class_of(int code) {
    MPI_Error_class(code, &code);
    return code;
}

static inline void pause_for(double seconds) {
    struct timespec span = {0, (long)(seconds * 1e9 + 0.5)};
    nanosleep(&span, NULL);
}
