/* Heat flow on a ring of strips, which swap a row with each neighbour at every step.
 * Usage: heat COLUMNS ROWS_PER_RANK STEPS */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int columns = atoi(argv[1]), rows = atoi(argv[2]), steps = atoi(argv[3]), cells = (rows + 2) * columns;
  int above = (rank + size - 1) % size, below = (rank + 1) % size;
  double *memory = malloc(2 * cells * sizeof *memory), *old = memory, *new = memory + cells;
  for (int i = 0; i < cells; i++) old[i] = new[i] = 1 + (i + rank) % 13;

  MPI_Barrier(MPI_COMM_WORLD);
  double start = MPI_Wtime();
  for (int step = 0; step < steps; step++) {
    MPI_Sendrecv(old + columns, columns, MPI_DOUBLE, above, 0, old + (rows + 1) * columns, columns, MPI_DOUBLE, below, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(old + rows * columns, columns, MPI_DOUBLE, below, 1, old, columns, MPI_DOUBLE, above, 1,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int row = 1; row <= rows; row++)
      for (int i = row * columns + 1; i < (row + 1) * columns - 1; i++)
        new[i] = (old[i - 1] + old[i + 1] + old[i - columns] + old[i + columns]) / 4;
    double *swapped = old;
    old = new;
    new = swapped;
  }
  if (rank == 0) printf("check=%.6f time=%.9e\n", old[columns + columns / 2], MPI_Wtime() - start);
  free(memory);
  return MPI_Finalize();
}
