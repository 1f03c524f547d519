/* Counts the placements of queens, recursively. */
#include "kernel.h"

static long place(int n, int row, int *column) {
    if (row == n)
        return 1;
    long found = 0;
    for (int at = 0; at < n; at++) {
        int above = 0;
        while (above < row && column[above] != at && abs(column[above] - at) != row - above)
            above++;
        if (above == row) {
            column[row] = at;
            found += place(n, row + 1, column);
        }
    }
    return found;
}

double kernel(long n, long rounds) {
    int *column = NEW(int, n);
    long found = 0;
    for (long round = 0; round < rounds; round++)
        found += place(n, 0, column);
    return found;
}
