/* Declared work in regions: 8 s in `solve`, of which 2 s are in `inner` and 4 s on each of two
 * threads if it is built with OpenMP, and 1 s outside. Then a loop that only counters can time. */
#include <maquette.h>
#include <mpi.h>

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  maquette_work_seconds(1);
  maquette_region_begin("solve");
  maquette_region_begin("solve");
  maquette_work_seconds(2);
  maquette_region_end();
  maquette_region_begin("inner");
  maquette_work_seconds(2);
  maquette_region_end();
  MPI_Barrier(MPI_COMM_WORLD);
#pragma omp parallel num_threads(2)
  maquette_work_seconds(4);
  for (volatile int i = 0; i < 100000; i++)
    ;
  maquette_region_end();
  return MPI_Finalize();
}
