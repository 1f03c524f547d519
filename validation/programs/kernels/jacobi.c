/* Relaxes a five-point stencil, and copies the grid back. */
#include "kernel.h"
#include <string.h>

double kernel(long n, long rounds) {
    long side = n + 2;
    double *old = NEW(double, side * side), *new = NEW(double, side * side);
    for (long i = 0; i < side * side; i++)
        old[i] = new[i] = i % 11;
    for (long round = 0; round < rounds; round++) {
        for (long row = 1; row <= n; row++)
            for (long at = row * side + 1; at <= row * side + n; at++)
                new[at] = 0.25 * (old[at - side] + old[at - 1] + old[at + 1] + old[at + side]);
        memcpy(old, new, sizeof(double) * side * side);
    }
    return old[side + 1];
}
