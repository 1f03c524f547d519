/* A ring whose ranks each have KIB kibibytes of global variables, and use a few of them at each step. */
#include <mpi.h>

static long cells[KIB][128];

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  for (int row = 0; row < KIB; row++) cells[row][0] = row;
  for (int step = 0; step < 2000; step++)
    MPI_Sendrecv(&cells[step % KIB][0], 1, MPI_LONG, (rank + 1) % size, 0, &cells[step % KIB][1], 1, MPI_LONG,
                 (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return MPI_Finalize();
}
