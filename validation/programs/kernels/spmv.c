/* Multiplies by a sparse matrix whose rows hold 1 to 16 entries in random columns. */
#include "kernel.h"

double kernel(long n, long rounds) {
    int *start = NEW(int, n + 1), *column = NEW(int, 16 * n), entries = 0;
    double *value = NEW(double, 16 * n), *x = NEW(double, n), *y = NEW(double, n);
    uint64_t seed = 1;
    for (long row = 0; row < n; row++) {
        start[row] = entries;
        x[row] = row % 5;
        for (int k = 0; k <= row * 7 % 16; k++, entries++) {
            column[entries] = below(&seed, n);
            value[entries] = k;
        }
    }
    start[n] = entries;
    for (long round = 0; round < rounds; round++)
        for (long row = 0; row < n; row++) {
            double sum = round;
            for (int k = start[row]; k < start[row + 1]; k++)
                sum += value[k] * x[column[k]];
            y[row] = sum;
        }
    return y[n / 2];
}
