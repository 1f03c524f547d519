/* Each rank gives one integer to the next, by an MPI_Alltoallv whose other blocks are empty. */
#include <assert.h>
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int rank, size, got = -1;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int *sent = calloc(size, sizeof(int)), *received = calloc(size, sizeof(int)), *starts = calloc(size, sizeof(int));
  int previous = (rank + size - 1) % size;
  sent[(rank + 1) % size] = received[previous] = 1;
  MPI_Alltoallv(&rank, sent, starts, MPI_INT, &got, received, starts, MPI_INT, MPI_COMM_WORLD);
  assert(got == previous);
  return MPI_Finalize();
}
