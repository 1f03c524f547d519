/* Real threads inside a rank see its variables. The argument names a way to be refused. */
#include "check.h"
#include <omp.h>
#include <pthread.h>
#include <unistd.h>

static long total;
static int own;
#pragma omp threadprivate(own)

static void *add(void *amount) {
  usleep(1000);
  __atomic_fetch_add(&total, (long)amount, __ATOMIC_RELAXED);
  return NULL;
}

static void *call_mpi(void *unused) {
  others();
  return unused;
}

static void *stay(void *unused) {
  for (;;) sleep(1);
  return unused;
}

int main(int count, char **values) {
  const char *misuse = count > 1 ? values[1] : "";
  start();
  omp_set_num_threads(2 + rank);
#pragma omp parallel
  own = 100 * rank + omp_get_thread_num();
  others();
  double before = omp_get_wtime();
#pragma omp parallel reduction(+ : total)
  {
    total += own == 100 * rank + omp_get_thread_num() && omp_get_wtime() >= before;
#pragma omp master
    if (strcmp(misuse, "region") == 0) others();
  }
  CHECK(total == 2 + rank);

  pthread_t thread;
  pthread_create(&thread, NULL, strcmp(misuse, "call") == 0 ? call_mpi : strcmp(misuse, "stay") == 0 ? stay : add,
                 (void *)(long)rank);
  others();
  pthread_join(thread, NULL);
  CHECK(total == 2 + 2 * rank);
  return MPI_Finalize();
}
