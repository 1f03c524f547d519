/* Prints the mean time of a product of matrices, and checks that no real thread was started for it.
   With an argument, rank 0 first tells OpenBLAS to use that many threads. */
#include "process.h"

#include <dirent.h>

enum { N = 400 };

void dgemm_(const char *, const char *, const int *, const int *, const int *, const double *, const double *,
            const int *, const double *, const int *, const double *, double *, const int *, size_t, size_t);
void cblas_sgemm(int, int, int, int, int, int, float, const float *, int, const float *, int, float, float *, int);
__attribute__((weak)) void openblas_set_num_threads(int);

static double product(void) {
  double *a = malloc(sizeof(double[N][N])), *c = calloc(1, sizeof(double[N][N])), sum = 0;
  for (int index = 0; index < N * N; index++) a[index] = rank + 1;
  for (int round = 0; round < 8; round++) {
    double start = MPI_Wtime();
    dgemm_("N", "N", &(int){N}, &(int){N}, &(int){N}, &(double){2}, a, &(int){N}, a, &(int){N}, &(double){0}, c,
           &(int){N}, 1, 1);
    /* The first one also touches the pages. */
    sum += round ? MPI_Wtime() - start : 0;
    CHECK(c[N * N - 1] == 2.0 * N * (rank + 1) * (rank + 1));
  }
  return sum / 7;
}

int main(int argc, char **argv) {
  int threads = -2;
  float a = 3, c = 5;
  start();
  cblas_sgemm(101, 111, 111, 1, 1, 1, 2, &a, 1, &a, 1, 4, &c, 1);
  CHECK(c == 2 * 3 * 3 + 4 * 5);
  if (argc > 1 && rank == 0) openblas_set_num_threads(atoi(argv[1]));
  others();
  double time = product();
  for (DIR *all = opendir("/proc/self/task"); readdir(all);) threads++;
  CHECK(threads == 1);
  printf("%d %g\n", rank, time);
  return MPI_Finalize();
}
