/* A million empty regions, or a million empty tasks, to time the simulator. */
#include "check.h"

int main(int count, char **values) {
  start();
  if (count > 1 && strcmp(values[1], "tasks") == 0) {
#pragma omp parallel
#pragma omp single
    for (int i = 0; i < 1000000; i++) {
#pragma omp task
      __asm__ volatile("");
    }
  } else {
    for (int i = 0; i < 1000000; i++) {
#pragma omp parallel
      __asm__ volatile("");
    }
  }
  return MPI_Finalize();
}
