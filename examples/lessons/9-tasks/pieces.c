/* Cuts 64 ms of work into equal OpenMP tasks.  Usage: pieces COUNT */
#include <maquette.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int count = argc > 1 ? atoi(argv[1]) : 4;
  MPI_Init(&argc, &argv);
#pragma omp parallel
#pragma omp single
  for (int piece = 0; piece < count; piece++) {
#pragma omp task
    maquette_work_seconds(0.064 / count);
  }
  printf("%4d tasks: %.1f ms\n", count, MPI_Wtime() * 1e3);
  return MPI_Finalize();
}
