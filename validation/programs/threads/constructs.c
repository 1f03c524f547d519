/* OpenMP's constructs give the answers that the standard requires. It passes under MPICH too. */
#include "check.h"
#include <omp.h>

enum { N = 1000, SUM = N * (N - 1) / 2 };

#ifdef BALLAST
char ballast[BALLAST];
#endif

static int own[64], global;
static int *own_pointer = &global;
#pragma omp threadprivate(own, own_pointer)

#define PRAGMA(text) _Pragma(#text)
#define LOOPS(...)                                                                     \
  do {                                                                                 \
    long sum = 0, next = 0;                                                            \
    int seen[N] = {0}, last = -1;                                                      \
    volatile unsigned long long top = -1ULL;                                           \
    PRAGMA(omp parallel for schedule(__VA_ARGS__))                                     \
    for (int i = 0; i < N; i++) seen[i]++;                                             \
    PRAGMA(omp parallel) {                                                             \
      PRAGMA(omp for schedule(__VA_ARGS__) reduction(+ : sum) lastprivate(last) nowait) \
      for (int i = N - 1; i >= 0; i -= 3) sum += i, last = i;                          \
      PRAGMA(omp for schedule(__VA_ARGS__))                                            \
      for (unsigned long long i = top; i > top - N; i--) seen[top - i]++;              \
      PRAGMA(omp for schedule(__VA_ARGS__) ordered)                                    \
      for (int i = 0; i < N; i++) {                                                    \
        PRAGMA(omp ordered) CHECK(next++ == i);                                        \
      }                                                                                \
    }                                                                                  \
    for (int i = 0; i < N; i++) CHECK(seen[i] == 2);                                   \
    CHECK(sum == 334 * 999 / 2 && last == 0 && next == N);                             \
  } while (0)

static void sharing(int threads) {
  LOOPS(static);
  LOOPS(static, 7);
  LOOPS(dynamic);
  LOOPS(monotonic : dynamic, 13);
  LOOPS(guided, 2);
  omp_set_schedule(omp_sched_guided, 3);
  LOOPS(runtime);

  int sections = 0, singles = 0, critical = 0, locked = 0;
  long double atomic = 0;
  omp_lock_t lock;
  omp_nest_lock_t nested;
  omp_init_lock(&lock);
  omp_init_nest_lock(&nested);
#pragma omp parallel sections reduction(+ : sections)
  {
    sections += 1;
#pragma omp section
    sections += 10;
  }
#pragma omp parallel
  {
    int copied = -1;
#pragma omp single copyprivate(copied)
    copied = 5 + singles++;
    CHECK(copied == 5 && omp_get_num_threads() == threads && omp_in_parallel());
    /* Reading the clock lets other threads run. */
#pragma omp critical
    for (int before = critical, once = 1; once--; critical = before + 1) omp_get_wtime();
#pragma omp atomic
    atomic += 1;
    omp_set_lock(&lock);
    int before = locked;
    omp_get_wtime();
    locked = before + 1;
    omp_unset_lock(&lock);
    omp_set_nest_lock(&nested);
    CHECK(omp_test_nest_lock(&nested) == 2);
    omp_unset_nest_lock(&nested);
    omp_unset_nest_lock(&nested);
#pragma omp barrier
    CHECK(critical == threads && locked == threads && atomic == threads);
  }
  CHECK(sections == 11 && singles == 1 && !omp_in_parallel());
}

static void private_data(void) {
  own[63] = rank + 1;
#pragma omp parallel copyin(own)
  {
    CHECK(own[63] == rank + 1 && own_pointer == &global);
    own[0] = 100 * rank + omp_get_thread_num();
#pragma omp master
    others();
  }
#pragma omp parallel
  CHECK(own[0] == 100 * rank + omp_get_thread_num());

  int inner = 0;
  omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2)
#pragma omp parallel num_threads(3)
#pragma omp parallel num_threads(4)
#pragma omp atomic
  inner += omp_get_level() == 3 && omp_get_active_level() == 2 && omp_get_team_size(2) == 3;
  CHECK(inner == 6);
}

static int fibonacci(int n) {
  int first, second, number = omp_get_thread_num();
  if (n < 2) return n;
#pragma omp task shared(first) final(n < 6)
  first = fibonacci(n - 1);
#pragma omp task shared(second) if (n % 4)
  second = fibonacci(n - 2);
#pragma omp taskwait
  CHECK(number == omp_get_thread_num() && own[0] == 100 * rank + number);
  return first + second;
}

static void tasks(void) {
  long value = 0, copies[20], sum = 0, descendants = 0;
#pragma omp parallel
#pragma omp single
  {
    CHECK(fibonacci(12) == 144);
    for (int i = 0; i < 20; i++) {
#pragma omp task depend(inout : value)
      value = 2 * value + 1;
#pragma omp task depend(in : value)
      copies[i] = value;
    }
#pragma omp taskwait depend(in : value)
    CHECK(value == (1 << 20) - 1);
#pragma omp taskgroup
#pragma omp task
#pragma omp task
    descendants++;
    CHECK(descendants == 1);
#pragma omp taskloop grainsize(64)
    for (int i = 0; i < N; i++)
#pragma omp atomic
      sum += i;
    CHECK(sum == SUM);
  }
  for (int i = 0; i < 20; i++) CHECK(copies[i] == (2 << i) - 1);
}

int main(void) {
  start();
  omp_set_num_threads(2 + rank);
  sharing(2 + rank);
  private_data();
  tasks();
  return MPI_Finalize();
}
