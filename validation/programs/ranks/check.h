/* What the programs here share. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank, size;

#define CHECK(condition)                                                               \
  do {                                                                                 \
    if (!(condition)) {                                                                \
      fprintf(stderr, "rank %d: %s:%d: %s\n", rank, __FILE__, __LINE__, #condition);   \
      MPI_Abort(MPI_COMM_WORLD, 3);                                                    \
    }                                                                                  \
  } while (0)

static inline void start(void) {
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
}

/* Lets every other rank run. */
static inline void others(void) { MPI_Barrier(MPI_COMM_WORLD); }
