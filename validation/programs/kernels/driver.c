/* Runs one kernel, and prints its result and the seconds of real processor time that it took.
 * Usage: PROGRAM SIZE ROUNDS. With -DALONE it needs no MPI, so that valgrind can run it. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#ifndef ALONE
#include <mpi.h>
#endif

double kernel(long size, long rounds);

int main(int argc, char **argv) {
#ifndef ALONE
    MPI_Init(&argc, &argv);
#endif
    if (argc != 3)
        return 2;
    /* The C library's clocks are simulated; the system call is not. */
    struct timespec start, end;
    syscall(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &start);
    double result = kernel(atol(argv[1]), atol(argv[2]));
    syscall(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &end);
    printf("%a %.9f\n", result, end.tv_sec - start.tv_sec + 1e-9 * (end.tv_nsec - start.tv_nsec));
#ifndef ALONE
    MPI_Finalize();
#endif
    return 0;
}
