/* Rank 0 prepares alone for 100 ms, and then all the ranks share the rest.  Usage: amdahl MILLISECONDS */
#include <maquette.h>
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int rank, size;
  double milliseconds = argc > 1 ? atof(argv[1]) : 900;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  if (rank == 0) maquette_work_seconds(0.100);
  MPI_Bcast(&milliseconds, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
  maquette_work_seconds(milliseconds / 1000 / size);
  return MPI_Finalize();
}
