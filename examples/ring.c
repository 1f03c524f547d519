/* A token goes round a ring of ranks. Each works on it for a while before passing it on, so
 * nearly all the time is spent waiting.  Usage: ring [LAPS] */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static long collatz_steps(long n) {
  long steps = 0;
  for (; n != 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
  return steps;
}

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int laps = argc > 1 ? atoi(argv[1]) : 10, left = (rank + size - 1) % size, right = (rank + 1) % size;
  long token[2] = {0, 0}; /* Hops so far, and the sum of their work. */

  double start = MPI_Wtime();
  for (int lap = 0; lap < laps; lap++) {
    if (rank != 0) MPI_Recv(token, 2, MPI_LONG, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    token[1] += collatz_steps(++token[0]);
    MPI_Send(token, 2, MPI_LONG, right, 0, MPI_COMM_WORLD);
    if (rank == 0) MPI_Recv(token, 2, MPI_LONG, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  if (rank == 0)
    printf("%ld hops and %ld Collatz steps in %.1f microseconds\n", token[0], token[1], (MPI_Wtime() - start) * 1e6);
  MPI_Finalize();
  return rank == 0 && token[0] != (long)laps * size;
}
