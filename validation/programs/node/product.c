/* A dense product of matrices on every rank, in blocks that fit the caches. Prints its seconds.
 * Usage: product ORDER, a multiple of 32 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { BLOCK = 32 };

static void add_block(int n, double *restrict c, const double *restrict a, const double *restrict b) {
  for (int i = 0; i < BLOCK; i++)
    for (int k = 0; k < BLOCK; k++)
      for (int j = 0; j < BLOCK; j++) c[i * n + j] += a[i * n + k] * b[k * n + j];
}

int main(int argc, char **argv) {
  int rank, n = atoi(argv[1]);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  double *a = malloc(3 * n * n * sizeof *a), *b = a + n * n, *c = b + n * n;
  for (int i = 0; i < n * n; i++) a[i] = 1, b[i] = 2, c[i] = 0;

  MPI_Barrier(MPI_COMM_WORLD);
  double start = MPI_Wtime();
  for (int i = 0; i < n; i += BLOCK)
    for (int j = 0; j < n; j += BLOCK)
      for (int k = 0; k < n; k += BLOCK) add_block(n, c + i * n + j, a + i * n + k, b + k * n + j);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) printf("%.9f\n", MPI_Wtime() - start);
  MPI_Finalize();
  return c[n * n - 1] != 2 * n;
}
