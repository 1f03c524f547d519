/* The ranks share the 16 rows of a triangular matrix, of which row i takes i + 1 ms.
 * Usage: triangle block|cyclic */
#include <maquette.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { ROWS = 16 };

int main(int argc, char **argv) {
  int rank, size, cyclic = argc > 1 && !strcmp(argv[1], "cyclic");
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  maquette_region_begin("rows");
  for (int row = 0; row < ROWS; row++) {
    int owner = cyclic ? row % size : row * size / ROWS;
    if (owner == rank) maquette_work(1e6 * (row + 1), 0);
  }
  maquette_region_end();
  printf("rank %d worked for %.0f ms\n", rank, MPI_Wtime() * 1e3);
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}
