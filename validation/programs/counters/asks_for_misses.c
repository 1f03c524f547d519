/* Asks PAPI for cache misses, then prints the simulated time of a loop. */
#include <mpi.h>
#include <papi.h>
#include <stdio.h>

static volatile int table[1 << 18];

int main(int argc, char **argv) {
  int set = PAPI_NULL;
  MPI_Init(&argc, &argv);
  PAPI_library_init(PAPI_VER_CURRENT);
  PAPI_create_eventset(&set);
  if (PAPI_add_event(set, PAPI_L1_DCM) != PAPI_OK || PAPI_start(set) != PAPI_OK) return 1;
  double start = MPI_Wtime();
  for (int i = 0; i < 1 << 18; i++) table[i] += i;
  printf("%.12f\n", MPI_Wtime() - start);
  return MPI_Finalize();
}
