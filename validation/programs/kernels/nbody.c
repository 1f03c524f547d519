/* Sums softened potentials between all pairs of points. */
#include "kernel.h"
#include <math.h>

double kernel(long n, long rounds) {
    double *x = NEW(double, n), *y = NEW(double, n), *z = NEW(double, n), total = 0;
    uint64_t seed = 1;
    for (long i = 0; i < n; i++) {
        x[i] = below(&seed, 1000);
        y[i] = below(&seed, 1000);
        z[i] = below(&seed, 1000);
    }
    for (long round = 0; round < rounds; round++)
        for (long i = 0; i < n; i++)
            for (long j = 0; j < n; j++) {
                double dx = x[i] - x[j], dy = y[i] - y[j], dz = z[i] - z[j];
                total += 1 / sqrt(dx * dx + dy * dy + dz * dz + 0.01);
            }
    return total;
}
