/* A library with every kind of state, to link or to open. */
#include <stdio.h>
#include <stdlib.h>

#ifndef BALLAST
#define BALLAST 1
#endif

int library_value = 7;
static int large[BALLAST];
static __thread int local = 11;
static int *allocated;

__attribute__((constructor)) static void construct(void) { allocated = calloc(1, sizeof *allocated); }
__attribute__((destructor)) static void destroy(void) { printf("library ends with %d\n", *allocated); }

/* Adds to each variable, and gives their sum: 18, plus four times all that has been added. */
int library_add(int amount) {
  return (library_value += amount) + (large[BALLAST - 1] += amount) + (local += amount) + (*allocated += amount);
}

int library_random(void) { return rand(); }
