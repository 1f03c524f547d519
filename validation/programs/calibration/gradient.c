/* Conjugate gradients on a one-dimensional Poisson problem. With few points it is bound by latency.
 * Usage: gradient POINTS_PER_RANK SOLVES */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static double dot(const double *one, const double *other, int n) {
  double own = 0, all;
  for (int i = 1; i <= n; i++) own += one[i] * other[i];
  MPI_Allreduce(&own, &all, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return all;
}

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int n = atoi(argv[1]), solves = atoi(argv[2]);
  int left = rank > 0 ? rank - 1 : MPI_PROC_NULL, right = rank + 1 < size ? rank + 1 : MPI_PROC_NULL;
  double *x = calloc(4 * (n + 2), sizeof *x), *r = x + n + 2, *p = r + n + 2, *q = p + n + 2;

  MPI_Barrier(MPI_COMM_WORLD);
  double start = MPI_Wtime();
  for (int solve = 0; solve < solves; solve++) {
    for (int i = 1; i <= n; i++) x[i] = 0, r[i] = p[i] = 1;
    double residual = dot(r, r, n);
    for (int step = 0; step < n * size / 2; step++) {
      MPI_Request pending[4];
      MPI_Status statuses[4];
      MPI_Irecv(p, 1, MPI_DOUBLE, left, 0, MPI_COMM_WORLD, &pending[0]);
      MPI_Irecv(p + n + 1, 1, MPI_DOUBLE, right, 0, MPI_COMM_WORLD, &pending[1]);
      MPI_Isend(p + 1, 1, MPI_DOUBLE, left, 0, MPI_COMM_WORLD, &pending[2]);
      MPI_Isend(p + n, 1, MPI_DOUBLE, right, 0, MPI_COMM_WORLD, &pending[3]);
      MPI_Waitall(4, pending, statuses);
      for (int i = 1; i <= n; i++) q[i] = 2 * p[i] - p[i - 1] - p[i + 1];
      double alpha = residual / dot(p, q, n), before = residual;
      for (int i = 1; i <= n; i++) x[i] += alpha * p[i], r[i] -= alpha * q[i];
      residual = dot(r, r, n);
      for (int i = 1; i <= n; i++) p[i] = r[i] + residual / before * p[i];
    }
  }
  if (rank == 0) printf("check=%.3f time=%.9e\n", x[n], MPI_Wtime() - start);
  free(x);
  return MPI_Finalize();
}
