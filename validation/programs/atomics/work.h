/* Work of a known length, and a report of how much of it each thread or rank did. */
#include <maquette.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int is_declared;

/* One unit is a millisecond on the tests' platform if it is declared, and else a fixed computation. */
__attribute__((noinline)) static void work(int units) {
  if (is_declared) {
    maquette_work(units * 1e6, 0);
    return;
  }
  double sum = 1;
  for (long i = 0; i < units * 250000L; i++) sum = sum * 0.5 + 1;
  volatile double kept = sum;
  (void)kept;
}

static double unit, began;

/* The arguments are the name of a pattern, and `declared` or `computed`. */
static void start(int count, char **values) {
  MPI_Init(&count, &values);
  is_declared = strcmp(values[2], "declared") == 0;
  double before = MPI_Wtime();
  work(20);
  unit = (MPI_Wtime() - before) / 20;
}

/* Prints the time since `began` in units of work, and then each one's share of the items. */
static void report(const int *shares, int count) {
  printf("%.9f", (MPI_Wtime() - began) / unit);
  for (int i = 0; i < count; i++) printf(" %d", shares[i]);
  printf("\n");
}
