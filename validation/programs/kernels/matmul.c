/* Multiplies dense single-precision matrices. */
#include "kernel.h"

double kernel(long n, long rounds) {
    float *a = NEW(float, n * n), *b = NEW(float, n * n), *c = NEW(float, n * n);
    for (long i = 0; i < n * n; i++) {
        a[i] = i % 5;
        b[i] = i % 3;
        c[i] = i % 2;
    }
    for (long round = 0; round < rounds; round++)
        for (long i = 0; i < n; i++)
            for (long k = 0; k < n; k++)
                for (long j = 0; j < n; j++)
                    c[i * n + j] += a[i * n + k] * b[k * n + j];
    return c[n * n / 2];
}
