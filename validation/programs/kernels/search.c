/* Searches a random graph breadth first. */
#include "kernel.h"

enum { DEGREE = 4 };

double kernel(long n, long rounds) {
    int *edge = NEW(int, DEGREE * n), *seen = NEW(int, n), *queue = NEW(int, n);
    uint64_t seed = 1;
    for (long i = 0; i < DEGREE * n; i++) {
        edge[i] = below(&seed, n);
        seen[i / DEGREE] = -1;
    }
    long reached = 0;
    for (int round = 0; round < rounds; round++) {
        long head = 0, tail = 0;
        seen[queue[tail++] = below(&seed, n)] = round;
        while (head < tail) {
            const int *neighbour = &edge[DEGREE * queue[head++]];
            for (int k = 0; k < DEGREE; k++)
                if (seen[neighbour[k]] != round)
                    seen[queue[tail++] = neighbour[k]] = round;
        }
        reached += tail;
    }
    return reached;
}
