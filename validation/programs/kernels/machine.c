/* Interprets a random program, through a jump table. */
#include "kernel.h"

double kernel(long n, long rounds) {
    unsigned char *code = NEW(unsigned char, n);
    uint64_t seed = 1, a = 1, b = 2;
    for (long i = 0; i < n; i++)
        code[i] = below(&seed, 7);
    for (long round = 0; round < rounds; round++)
        for (long at = 0; at < n; at++)
            switch (code[at]) {
            case 0: a += b; break;
            case 1: b ^= a >> 3; break;
            case 2: a *= 31; break;
            case 3: b += at; break;
            case 4: at += a & 1; break;
            case 5: a = a < b ? b - a : a - b; break;
            default: b = b << (a & 7) | 1;
            }
    return (a ^ b) % 1000003;
}
