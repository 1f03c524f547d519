// Counts random keys in a hash table.
#include "kernel.h"
#include <unordered_map>

double kernel(long n, long rounds) {
    std::unordered_map<uint32_t, long> counts;
    uint64_t seed = 1;
    for (long i = 0; i < n * rounds; i++)
        counts[below(&seed, n) * 2654435761u]++;
    return (long)counts.size();
}
