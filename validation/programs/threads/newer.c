/* Makes the calls that GCC 13 to 17 compile constructs to, so that an older compiler can test them. */
#include <omp.h>
#include <stdio.h>
#include <unistd.h>

#define NEWER __attribute__((weak))
NEWER void GOMP_barrier_ext(int kind);
NEWER _Bool GOMP_has_masked_thread_num(int number);
NEWER _Complex int GOMP_loop_static_worksharing(unsigned long long iterations);
NEWER void GOMP_taskwait_depend_nowait(void **list);

/* The address that stands for omp_all_memory. */
static char *volatile all_memory;

static void worksharing(void) {
  int sum = 0, masked = -1;
#pragma omp parallel num_threads(4)
  {
    _Complex int place = GOMP_loop_static_worksharing(100);
    usleep(1000 * __imag__ place);
#pragma omp atomic
    sum += 100 * __real__ place + __imag__ place;
    GOMP_barrier_ext(2);
    if (GOMP_has_masked_thread_num(1)) masked = 10000 * omp_get_thread_num() + sum;
  }
  printf("%d\n", masked);
}

static void dependences(void) {
  int a = 0, b = 0, c = 0, d = 0, seen = 0;
  double start = omp_get_wtime();
#pragma omp parallel num_threads(4)
#pragma omp single
  {
#pragma omp task depend(out : a)
    sleep(1), a = 1;
#pragma omp task depend(in : b)
    sleep(2), b = 2;
#pragma omp task
    sleep(5);
#pragma omp task depend(inout : *all_memory)
    sleep(1), c = a + b;
#pragma omp task depend(in : c)
    sleep(1), d = 10 * c;
    /* What follows a write of `a` now follows the reading of `c` too. */
    GOMP_taskwait_depend_nowait((void *[]){(void *)2, (void *)2, &a, &c});
#pragma omp task depend(in : a)
    seen = d;
  }
  printf("%d %.0f\n", seen, omp_get_wtime() - start);
}

int main(void) {
  worksharing();
  dependences();
}
