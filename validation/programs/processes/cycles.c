/* The cycle counter keeps the time of MPI_Wtime. It prints the frequency in MHz. */
#include "process.h"

#include <x86intrin.h>

#ifdef BALLAST
char ballast[BALLAST];
#endif

/* Its constant has the bytes of rdtsc. */
__attribute__((noinline)) static unsigned lookalike(void) { return 0x310f310f; }

int main(void) {
  unsigned core;
  start();
  unsigned long long first = __rdtsc();
  usleep(100000);
  others();
  unsigned long long second = __rdtscp(&core);
  if (rank == size - 1) printf("%.0f\n", (second - first) / 1e5);
  CHECK(lookalike() >> 16 == 0x310f);

  double start = MPI_Wtime();
  for (unsigned long long end = __rdtsc() + (second - first) / 1000; __rdtsc() < end;) {}
  CHECK(took(start, 1e-4));
  return MPI_Finalize();
}
