/* Goes through 8 MiB for each rank in one of several ways, four times in one burst. Prints the simulated
 * seconds. On a host with very slow memory, those tell how many bytes were drawn.
 * Usage: traffic read|update|copy|static|small|file */
#include <assert.h>
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { COUNT = 1 << 20 };
static long fixed[COUNT];

static long sum(volatile long *values, long count) {
  long total = 0;
  for (long i = 0; i < count; i++) total += values[i];
  return total;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  const char *way = argv[1];
  long *values = strcmp(way, "static") ? malloc(sizeof fixed) : fixed;
  for (long i = 0; i < COUNT; i++) values[i] = 1;
  int own = open("scratch", O_RDWR | O_CREAT, 0600);
  MPI_Barrier(MPI_COMM_WORLD);
  double start = MPI_Wtime();
  for (int pass = 0; pass < 4; pass++) {
    if (!strcmp(way, "update"))
      for (long i = 0; i < COUNT; i++) ((volatile long *)values)[i] = values[i] + 1;
    else if (!strcmp(way, "copy")) memcpy(values + pass % 2 * COUNT / 2, values + (1 - pass % 2) * COUNT / 2, sizeof fixed / 2);
    else if (!strcmp(way, "small"))
      for (int again = 0; again < 64; again++) assert(sum(values, COUNT / 64) == COUNT / 64);
    else if (!strcmp(way, "file")) assert(pwrite(own, values, sizeof fixed, 0) == sizeof fixed && pread(own, values, sizeof fixed, 0) == sizeof fixed);
    else assert(sum(values, COUNT) == COUNT);
  }
  printf("%.6f\n", MPI_Wtime() - start);
  return MPI_Finalize();
}
