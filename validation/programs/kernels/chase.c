/* Follows a random cycle of nodes, each in a cache line of its own. */
#include "kernel.h"

struct node {
    struct node *next;
    long value[7];
};

double kernel(long n, long rounds) {
    struct node *nodes = NEW(struct node, n), *at = nodes;
    uint64_t seed = 1;
    for (long i = 0; i < n; i++) {
        nodes[i].next = &nodes[i];
        nodes[i].value[0] = i;
    }
    for (long i = n - 1; i > 0; i--) {
        struct node *other = &nodes[below(&seed, i)], *next = other->next;
        other->next = nodes[i].next;
        nodes[i].next = next;
    }
    long sum = 0;
    for (long round = 0; round < rounds; round++)
        do {
            sum += at->value[0];
            at = at->next;
        } while (at != nodes);
    return sum;
}
