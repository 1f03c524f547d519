/* OpenMP's atomic constructs. */
#include <omp.h>

#include "work.h"

static int next, done, shares[4];

/* Thread 0 first spends 48 units in a region, and all take 64 items of one unit. */
static void capture(void) {
#pragma omp parallel
  {
    if (omp_get_thread_num() == 0) {
      maquette_region_begin("io");
      work(48);
      maquette_region_end();
    }
    for (;;) {
      int item;
#pragma omp atomic capture
      item = next++;
      if (item >= 64) break;
      shares[omp_get_thread_num()]++, work(1);
    }
  }
}

int scale = 1;
__attribute__((noipa)) static int get_scale(void) { return scale; }

/* No thread learns anything from these updates, and the inner loop waits for nothing. */
static void sum(void) {
  double reduced = 0;
#pragma omp parallel for reduction(+ : reduced)
  for (int i = 0; i < 64; i++) {
    work(1);
    int total = 0;
    for (int j = 0; j < i; j++) total += get_scale();
    reduced += total;
#pragma omp atomic
    done++;
  }
  if (reduced != 2016 || done != 64) abort();
}

int main(int count, char **values) {
  start(count, values);
  began = MPI_Wtime();
  strcmp(values[1], "capture") == 0 ? capture() : sum();
  report(shares, 4);
  return MPI_Finalize();
}
