/* Everything that makes rewriting hard: flags that live across blocks, every register in use,
 * computed jumps, jumps out of calls, thread-local data, the x87, and inline assembly. */
#include "kernel.h"
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#define APART __attribute__((noinline))

__thread long per_thread[8];
static __thread long hidden;
static jmp_buf escape;

APART static int order(double a, double b) { return a == b ? 0 : a < b ? 1 : a > b ? 2 : 3; }

APART static uint64_t crowded(const uint64_t *in, long n) {
    uint64_t a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, g = 7, h = 8, i = 9, j = 10, k = 11, l = 12, m = 13;
    for (long at = 0; at < n; at++) {
        a += in[at] ^ m, b ^= a + l, c += b >> 3, d ^= c * 3, e += d ^ in[(a ^ d) % n], f ^= e + 1;
        g += f << (a & 3), h ^= g + b, i += h ^ c, j ^= i + d, k += j ^ e, l ^= k + f, m += l ^ g;
    }
    for (long at = n; at-- > 0;)
        a += in[at] ^ m, b ^= a, c += b, d ^= c, e += d, f ^= e, g += f, h ^= g, i += h, j ^= i, k += j, l ^= k, m += l;
    return a ^ b ^ c ^ d ^ e ^ f ^ g ^ h ^ i ^ j ^ k ^ l ^ m;
}

APART static long threaded(const uint64_t *in, long n) {
    static void *const action[] = {&&add, &&flip, &&shift};
    long value = 0, at = 0;
add:
    value += at;
flip:
    value ^= 5;
shift:
    value >>= 1;
    if (++at < n)
        goto *action[in[at] % 3];
    return value;
}

APART static void descend(int depth) {
    if (depth == 0)
        longjmp(escape, 1);
    if (depth > 0)
        descend(depth - 1);
    hidden++;
}

APART static long variadic(int count, ...) {
    va_list arguments;
    va_start(arguments, count);
    long copies[count], sum = 0;
    for (int i = 0; i < count; i++)
        copies[i] = (long)va_arg(arguments, double);
    va_end(arguments);
    while (count--)
        sum = 3 * sum + copies[count];
    return sum;
}

/* A leaf, so its array may lie below the stack pointer. */
APART static int red_zone(unsigned seed) {
    volatile int local[24];
    for (int i = 0; i < 24; i++)
        local[i] = seed += 0x9e3779b9u;
    int most = 0;
    for (int i = 23; i > -1; i -= 2)
        if (local[i] > local[most])
            most = i;
    return most;
}

__attribute__((cold, noinline)) static void rarely(long *count) { ++*count; }

APART static long assembly(uint64_t value) {
    long bits = 0, shared = 0;
    _Bool carry;
    /* Each is written for both syntaxes. */
    __asm__("1: inc %0; {shr $1, %1|shr %1, 1}; jnz 1b" : "+r"(bits), "+r"(value) : : "cc");
    __asm__("{bt $2, %1|bt %1, 2}" : "=@ccc"(carry) : "r"(bits));
    __asm__ volatile("lock; {xadd %0, %1|xadd %1, %0}" : "+r"(bits), "+m"(shared) : : "cc");
    __asm__ goto("{test $1, %0|test %0, 1}; jz %l1" : : "r"(shared) : "cc" : even);
    return shared + carry;
even:
    return -shared;
}

struct big {
    long words[100];
};

APART static void clear_and_copy(struct big *to, struct big *from) {
    *to = *from;
    *from = (struct big){{1}};
}

double kernel(long n, long rounds) {
    uint64_t *in = NEW(uint64_t, n), seed = 1;
    struct big *big = NEW(struct big, 2);
    static long result, rare;
    static long double extended = 1;
    static union {
        unsigned __int128 whole;
        uint64_t half[2];
    } wide = {1};
    big[1] = (struct big){{2}};
    for (long i = 0; i < n; i++)
        in[i] = below(&seed, 1000);
    for (volatile long round = 0; round < rounds; round++) {
        for (long i = 1; i < n; i++) {
            result += order(in[i] % 4, in[i] % 9 ? in[i - 1] % 4 : NAN) + red_zone(in[i]) + assembly(in[i]);
            per_thread[in[i] % 8] += hidden++;
            extended = extended / 3 + (long)in[i];
            wide.whole = wide.whole * in[i] + ~in[i - 1];
            int product;
            if (__builtin_mul_overflow(in[i], 2200000, &product))
                rarely(&rare);
        }
        result += crowded(in, n) % 1000 + threaded(in, n) + variadic(3, 1.0, 2.0, (double)round);
        clear_and_copy(&big[0], &big[1]);
        if (!setjmp(escape))
            descend(round % 5);
    }
    return result + rare + per_thread[3] + (long)extended + (long)(wide.half[1] >> 46) + big[0].words[0];
}
