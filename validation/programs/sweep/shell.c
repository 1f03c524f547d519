/* Rank 0 runs the file `script` in a shell, with the number of ranks as its argument. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int rank, size;
  char line[32];
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  snprintf(line, sizeof line, "sh script %d", size);
  if (rank == 0 && system(line)) MPI_Abort(MPI_COMM_WORLD, 1);
  return MPI_Finalize();
}
