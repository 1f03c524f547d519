/* Runs a pattern on POSIX threads. With BALLAST, each rank has a replica of the code. */
#include <pthread.h>

#include "patterns.h"

#ifdef BALLAST
char ballast[BALLAST];
#endif

static struct shared it;
static pattern *chosen;

static void *run(void *me) {
  chosen(&it, (int)(long)me);
  return NULL;
}

int main(int count, char **values) {
  start(count, values);
  chosen = find_pattern(values[1]);
  pthread_t others[TEAM];
  began = MPI_Wtime();
  for (long me = 1; me < TEAM; me++) pthread_create(&others[me], NULL, run, (void *)me);
  run(0);
  for (int me = 1; me < TEAM; me++) pthread_join(others[me], NULL);
  report(it.shares, TEAM);
  return MPI_Finalize();
}
