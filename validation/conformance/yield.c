/* Preloaded into MPICH's ranks, which spin while they wait. With more ranks than cores, a rank
   that has nothing to do must give its core away, or every message costs a time slice. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>

unsigned ucp_worker_progress(void *worker) {
  static unsigned (*progress)(void *);
  static unsigned idle;
  if (!progress) progress = (unsigned (*)(void *))dlsym(RTLD_NEXT, "ucp_worker_progress");
  unsigned events = progress(worker);
  if (events) idle = 0;
  else if (++idle % 16 == 0) sched_yield();
  return events;
}
