/* Streams three arrays. */
#include "kernel.h"

double kernel(long n, long rounds) {
    double *a = NEW(double, n), *b = NEW(double, n), *c = NEW(double, n);
    for (long i = 0; i < n; i++) {
        b[i] = i % 7;
        c[i] = i % 3;
    }
    for (long round = 0; round < rounds; round++) {
        for (long i = 0; i < n; i++)
            a[i] = b[i] + 0.3 * c[i];
        double *old = b;
        b = a;
        a = old;
    }
    return b[n - 2];
}
