/* Spends its time in libm. */
#include "kernel.h"
#include <math.h>

double kernel(long n, long rounds) {
    double *x = NEW(double, n);
    for (long i = 0; i < n; i++)
        x[i] = i % 3;
    for (long round = 0; round < rounds; round++)
        for (long i = 0; i < n; i++)
            x[i] = exp(-x[i]) + sin(x[i]);
    return x[n / 2];
}
