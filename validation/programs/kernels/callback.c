/* Sorts with the C library, which calls back. */
#include "kernel.h"

static int compare(const void *left, const void *right) {
    int a = *(const int *)left, b = *(const int *)right;
    return a < b ? -1 : a > b;
}

double kernel(long n, long rounds) {
    int *keys = NEW(int, n);
    uint64_t seed = 1;
    for (long round = 0; round < rounds; round++) {
        for (long i = 0; i < n; i++)
            keys[i] = below(&seed, 1000000);
        qsort(keys, n, sizeof *keys, compare);
    }
    return keys[n / 2];
}
