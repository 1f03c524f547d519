/* Runs a parallel region as Clang compiles it, on LLVM's OpenMP library, whose threads are real. */
#include "process.h"

void __kmpc_fork_call(void *place, int count, void (*body)(int *, int *, int *), ...);

static void body(int *thread, int *bound, int *count) {
  (void)thread, (void)bound;
  __atomic_add_fetch(count, 1, __ATOMIC_RELAXED);
}

int main(void) {
  static struct {
    int flags[4];
    const char *source;
  } place = {{0, 2, 0, 0}, ";unknown;unknown;0;0;;"};
  start();
  for (int round = 0; round < 3; round++) {
    int count = 0;
    __kmpc_fork_call(&place, 1, body, &count);
    CHECK(count == 2);
    others();
  }
  return MPI_Finalize();
}
