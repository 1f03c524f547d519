/* What the C and C++ kernels share. They fill their arrays by integer arithmetic, so that their
 * flops have a closed form. */
#include <stdint.h>
#include <stdlib.h>

#ifdef __cplusplus
extern "C"
#endif
double kernel(long size, long rounds);

/* Page-aligned, so that arrays fall in the same cache sets under every tool. */
#define NEW(type, count) ((type *)aligned_alloc(4096, (sizeof(type) * (count) + 4095) / 4096 * 4096))

/* Steps a linear congruential generator, and returns a number below `bound`. */
static inline uint32_t below(uint64_t *state, uint32_t bound) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)((*state >> 32) * bound >> 32);
}
