/* Work of known length, in the shape that the argument names. The first host computes 1 Gflop/s. */
#include "check.h"
#include <omp.h>
#include <pthread.h>
#include <smpi/smpi.h>
#include <unistd.h>

static void work(double seconds) { smpi_execute_flops(seconds * 1e9); }
static void *nap(void *unused) { return sleep(1), unused; }
static int recurse(volatile int *outer) {
  volatile int frame[64] = {*outer};
  return frame[0] < 0 ? 0 : recurse(frame) + frame[1];
}

int main(int count, char **values) {
#define IS(name) (count > 1 && strcmp(values[1], name) == 0)
  start();
  int a, b, c;
  omp_lock_t lock;
  omp_init_lock(&lock);
  if (IS("even")) {
#pragma omp parallel for
    for (int i = 0; i < 8; i++) work(1);
  } else if (IS("uneven")) {
#pragma omp parallel for schedule(runtime)
    for (int i = 0; i < 8; i++) work(i < 2 ? 3 : 1);
  } else if (IS("critical")) {
#pragma omp parallel
    {
      work(1);
#pragma omp critical
      work(0.25);
    }
  } else if (IS("spin")) {
#pragma omp parallel
    for (double end = omp_get_wtime() + 2; omp_get_wtime() < end;);
  } else if (IS("diamond")) {
#pragma omp parallel
#pragma omp single
    {
#pragma omp task depend(out : a)
      work(1);
#pragma omp task depend(in : a) depend(out : b)
      work(2);
#pragma omp task depend(in : a) depend(out : c)
      work(3);
#pragma omp task depend(in : b, c)
      work(1);
    }
  } else if (IS("naps")) {
    pthread_t threads[8];
    for (int i = 0; i < 8; i++) pthread_create(&threads[i], NULL, nap, NULL);
    for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
  } else if (IS("deadlock")) {
#pragma omp parallel num_threads(2)
    omp_set_lock(&lock);
  } else if (IS("overflow")) {
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 1) recurse(&rank);
  } else if (IS("target")) {
#pragma omp target map(from : a)
    a = 1;
  }
  return MPI_Finalize();
}
