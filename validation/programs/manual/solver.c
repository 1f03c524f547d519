/* Stands in for the reader's own program in the manual's commands. It takes any arguments. */
#include <maquette.h>
#include <mpi.h>

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  volatile double sum = 0;
  maquette_region_begin("assemble");
  for (int term = 1 + rank; term < 20000000; term += size) sum += 1.0 / term;
  maquette_region_end();
  double total = sum;
  MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return MPI_Finalize();
}
