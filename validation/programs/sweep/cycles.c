/* Prints how far the cycle counter goes in a second of declared work. */
#include <maquette.h>
#include <mpi.h>
#include <stdio.h>
#include <x86intrin.h>

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  unsigned long long start = __rdtsc();
  maquette_work_seconds(1);
  printf("cycles: %llu\n", __rdtsc() - start);
  return MPI_Finalize();
}
