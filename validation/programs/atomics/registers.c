/* Nothing that a thread holds changes at an atomic instruction, while other threads run. */
#include <immintrin.h>
#include <omp.h>

#include "work.h"

static long counter;
static char byte;

/* Keeps values in the flags, the red zone, and general, vector and x87 registers, across exchanges that
   are too short for a jump: one has neighbours that can move with it, and one lies between two labels. */
__attribute__((target("avx"))) static int survives(long seed) {
  __m256d vector = _mm256_set1_pd(seed);
  long double extended = seed;
  long general = seed, below, value = 1;
  char is_less;
  __asm__ volatile(
      "mov %[general], -8(%%rsp); cmp $2, %[general]\n"
      "xchg %b[value], (%[byte]); jo 1f; js 2f\n"
      "1: xchg %b[value], (%[byte])\n"
      "2: setl %[is_less]; mov -8(%%rsp), %[below]; mov %[value], (%[counter])"
      : [general] "+r"(general), [value] "+r"(value), [is_less] "=&r"(is_less), [below] "=&r"(below),
        "+x"(vector), "+t"(extended)
      : [byte] "D"(&byte), [counter] "r"(&counter)
      : "cc", "memory");
  return general == seed && below == seed && is_less == (seed < 2) && vector[3] == seed && extended == seed;
}

int main(int count, char **values) {
  start(count, values);
#pragma omp parallel
  for (int i = 0; i < 100; i++) {
    if (!survives(omp_get_thread_num())) abort();
    if (strcmp(values[1], "crash") == 0) counter = __sync_fetch_and_add((long *)(long)count, 1); /* crashes */
  }
  return MPI_Finalize();
}
