/* Everyday uses of OpenMP, each of which does N things, for the survey. Usage: threads NAME N */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

static double cells[256];

static void loops(int count) {
  for (int step = 0; step < count; step++) {
    double sum = 0;
#pragma omp parallel for schedule(dynamic, 16) reduction(+ : sum)
    for (int i = 0; i < 256; i++) sum += cells[i] += i;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  }
}

static void children(int count) {
#pragma omp parallel
#pragma omp single
  {
    for (int i = 0; i < count; i++) {
#pragma omp task
#pragma omp critical
      cells[i % 256] += i;
    }
#pragma omp taskwait
  }
}

static void wavefront(int count) {
#pragma omp parallel
#pragma omp single
  for (int i = 0; i < count; i++) {
#pragma omp task depend(in : cells[0], cells[1 + (i + 254) % 255]) depend(inout : cells[1 + i % 255])
    cells[1 + i % 255] += cells[0] + cells[1 + (i + 254) % 255];
  }
}

static int leaves(int count) {
  int left, right;
  if (count < 2) return count;
#pragma omp task shared(left)
  left = leaves(count / 2);
#pragma omp task shared(right)
  right = leaves(count - count / 2);
#pragma omp taskwait
  return left + right;
}

static void phases(int count) {
#pragma omp parallel
  for (int phase = 0; phase < count; phase++) {
#pragma omp critical
    cells[phase % 256]++;
#pragma omp barrier
  }
}

int main(int argc, char **argv) {
  int provided, count = atoi(argv[2]);
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  if (!strcmp(argv[1], "loops")) loops(count);
  else if (!strcmp(argv[1], "phases")) phases(count);
  else if (!strcmp(argv[1], "children")) children(count);
  else if (!strcmp(argv[1], "wavefront")) wavefront(count);
  else {
#pragma omp parallel
#pragma omp single
    if (leaves(count) != count) abort();
  }
  return MPI_Finalize();
}
