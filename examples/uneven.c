/* A stencil in which one rank has twice the cells of the others: something for a report to explain.
 *
 *   maquette run -n 8 --compute none --report report.html uneven.c [STEPS] */
#include <maquette.h>
#include <mpi.h>
#include <stdlib.h>

enum { EDGE = 1 << 19 };

static void exchange(double *edges, int rank, int size) {
    int below = rank > 0 ? rank - 1 : MPI_PROC_NULL, above = rank + 1 < size ? rank + 1 : MPI_PROC_NULL;
    MPI_Request requests[4];
    MPI_Irecv(edges, EDGE, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(edges + EDGE, EDGE, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(edges + 2 * EDGE, EDGE, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(edges + 3 * EDGE, EDGE, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

int main(int argc, char **argv) {
    int rank, size, steps = argc > 1 ? atoi(argv[1]) : 4;
    double *edges = calloc(4 * EDGE, sizeof *edges), residual = 1;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int step = 0; step < steps; step++) {
        maquette_region_begin("relax");
        maquette_work(rank == size / 2 ? 4e7 : 2e7, 0);
        maquette_region_end();
        exchange(edges, rank, size);

        maquette_region_begin("residual");
        maquette_work(rank == 0 ? 1.6e7 : 1e7, 0);
        maquette_region_end();
        residual /= 2;
        MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        if (rank == 0) maquette_sample("residual", residual);
    }
    free(edges);
    return MPI_Finalize();
}
