/* STREAM's triad on every rank. Prints the gigabytes a second of all ranks together.
 * Usage: triad ELEMENTS PASSES [declared]
 * With `declared`, it only declares the work. Built with OpenMP, a rank's threads divide the elements. */
#include <maquette.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void triad(long n, double *restrict a, const double *restrict b, const double *restrict c) {
#pragma omp parallel for schedule(static)
  for (long i = 0; i < n; i++) a[i] = b[i] + 3 * c[i];
}

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  long n = atol(argv[1]), held = argc > 3 ? 1 : n;
  int passes = atoi(argv[2]);
  double *a = malloc(3 * held * sizeof *a), *b = a + held, *c = b + held;
#pragma omp parallel for schedule(static)
  for (long i = 0; i < held; i++) a[i] = 7, b[i] = 1, c[i] = 2;

  MPI_Barrier(MPI_COMM_WORLD);
  double start = MPI_Wtime();
  for (int pass = 0; pass < passes; pass++) {
    if (argc > 3) maquette_work(2.0 * n, 24.0 * n);
    else triad(n, a, b, c);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  double seconds = MPI_Wtime() - start;
  if (rank == 0) printf("%.6f\n", 24e-9 * n * passes * size / seconds);
  MPI_Finalize();
  return a[held / 2] != 7;
}
