/* Computes for 0.1 s of processor time. */
#include <time.h>

int main(void) {
  while (clock() < CLOCKS_PER_SEC / 10) {}
}
