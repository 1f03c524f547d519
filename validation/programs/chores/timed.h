#include <stdio.h>

/* Prints a name, and the seconds that rank 0 takes over some calls. */
#define TIME(name, ...) do { \
    MPI_Barrier(MPI_COMM_WORLD); \
    double start = MPI_Wtime(); \
    __VA_ARGS__; \
    double took = MPI_Wtime() - start; \
    if (rank == 0) printf("%s %.12f\n", name, took); \
} while (0)
