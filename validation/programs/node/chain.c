/* A chain of integer operations, which needs no memory. Prints its seconds. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  volatile unsigned long state = argc;
  double start = MPI_Wtime();
  unsigned long x = state;
  for (long step = 0; step < 1000000; step++) x = x * 6364136223846793005 + (x >> 7);
  state = x;
  printf("%.12f\n", MPI_Wtime() - start);
  return MPI_Finalize();
}
