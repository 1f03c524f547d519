/* Heat flows into a square plate from its top edge. Each rank has a band of rows.
 * Usage: heat [SIDE [STEPS]] */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int side = argc > 1 ? atoi(argv[1]) : 1024, steps = argc > 2 ? atoi(argv[2]) : 10;
  if (side < size) {
    if (rank == 0) fputs("heat: every rank needs a row\n", stderr);
    MPI_Finalize();
    return 2;
  }
  int rows = side / size + (rank < side % size);
  int above = rank > 0 ? rank - 1 : MPI_PROC_NULL, below = rank + 1 < size ? rank + 1 : MPI_PROC_NULL;
  double(*now)[side + 2] = calloc(rows + 2, sizeof *now), (*next)[side + 2] = calloc(rows + 2, sizeof *next);
  for (int j = 1; rank == 0 && j <= side; j++) now[0][j] = next[0][j] = 1;

  double heat = 0;
  for (int step = 0; step < steps; step++) {
    MPI_Sendrecv(now[1], side + 2, MPI_DOUBLE, above, 0, now[rows + 1], side + 2, MPI_DOUBLE, below, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(now[rows], side + 2, MPI_DOUBLE, below, 0, now[0], side + 2, MPI_DOUBLE, above, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    double mine = 0;
    for (int i = 1; i <= rows; i++)
      for (int j = 1; j <= side; j++)
        mine += next[i][j] = (now[i - 1][j] + now[i + 1][j] + now[i][j - 1] + now[i][j + 1]) / 4;
    MPI_Allreduce(&mine, &heat, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    void *old = now;
    now = next;
    next = old;
  }
  if (rank == 0) printf("the plate holds %.2f units of heat\n", heat);
  free(now);
  free(next);
  return MPI_Finalize();
}
