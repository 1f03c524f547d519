// Sorts with the standard template.
#include "kernel.h"
#include <algorithm>

double kernel(long n, long rounds) {
    uint64_t *keys = NEW(uint64_t, n), seed = 1;
    for (long round = 0; round < rounds; round++) {
        std::generate(keys, keys + n, [&] { return below(&seed, 1000000000); });
        std::sort(keys, keys + n);
    }
    return (long)keys[n / 2];
}
