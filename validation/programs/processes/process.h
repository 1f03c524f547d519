/* What the programs here share. Each checks itself, and passes under MPICH too. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <unistd.h>

#include "check.h"

#define IS(name) (argc > 1 && !strcmp(argv[1], name))

/* Real time is never short, and may be long. Simulated time without computation is exact. */
static inline int took(double start, double seconds) {
  double passed = MPI_Wtime() - start;
#ifdef REAL
  return passed > seconds - 0.02;
#else
  return fabs(passed - seconds) < 1e-3;
#endif
}
