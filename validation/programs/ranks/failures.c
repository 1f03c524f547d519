/* The last rank fails, or never ends, in the way that the argument names. */
#include "check.h"
#include <assert.h>
#include <unistd.h>

#ifdef BALLAST
char ballast[BALLAST];
#endif

static int *volatile nowhere;
static void (*volatile nothing)(void);
static volatile int zero;

static void store(void) { *nowhere = 1; /* the faulty store */ }

static int recurse(int depth) {
  volatile char frame[256];
  frame[0] = depth;
  return zero ? 0 : recurse(depth + 1) + frame[0];
}

static void use_stack(size_t bytes) {
  volatile char frame[bytes];
  for (size_t at = 0; at < bytes; at += 512) frame[at] = rank;
  others();
  CHECK(frame[0] == (char)rank);
}

/* Each rank but the first waits, with no call, for the one before it. */
static void pass_flag(void) {
  volatile int *flags;
  MPI_Aint bytes;
  MPI_Win window;
  int unit;
  MPI_Win_allocate_shared(rank ? 0 : size * sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &flags, &window);
  MPI_Win_shared_query(window, 0, &bytes, &unit, &flags);
  flags[rank] = 0;
  others();
  if (rank == 0) usleep(100);
  while (rank > 0 && !flags[rank - 1]);
  flags[rank] = 1;
  MPI_Win_free(&window);
}

int main(int count, char **values) {
#define IS(name) (count > 1 && strcmp(values[1], name) == 0)
  start();
  if (rank < 2) printf("%d finished a line\n%d began one", rank, rank);
  others();
  if (IS("frame")) use_stack((size_t)atoi(values[2]) << 10);
  if (IS("flag")) pass_flag();
  while (IS("talk")) printf("%d talks\n", rank), others();
  if (rank == size - 1) {
    if (IS("store")) store(); /* the call of store */
    if (IS("jump")) nothing(); /* the jump */
    if (IS("divide")) zero = size / zero;
    if (IS("recurse")) recurse(0);
    if (IS("spin")) while (!zero);
    if (IS("compute")) for (puts("\ncomputing");; ) zero += 2;
    if (IS("exec")) execlp("true", "true", NULL);
    assert(!IS("assert"));
  }
  others();
  return MPI_Finalize();
}
