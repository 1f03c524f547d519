/* Two calls from one function, which is called from two lines, and collectives whose blocks vary. */
#include <maquette.h>
#include <mpi.h>

static char out[100], in[100];

static void mpi_meet(void) {
    maquette_work_seconds(1e-3);
    MPI_Barrier(MPI_COMM_WORLD); /* first barrier */
    MPI_Barrier(MPI_COMM_WORLD); /* second barrier */
}

static void vary(int rank) {
    int swapped[2][2] = {{0, 30}, {70, 0}}, got[2][2] = {{0, 70}, {30, 0}}, blocks[2] = {3, 5};
    int zeros[2] = {0, 0}, places[2] = {0, 3};
    MPI_Alltoallv(out, swapped[rank], zeros, MPI_CHAR, in, got[rank], zeros, MPI_CHAR, MPI_COMM_WORLD);
    MPI_Gatherv(out, blocks[rank], MPI_CHAR, in, blocks, places, MPI_CHAR, 1, MPI_COMM_WORLD);
    MPI_Scatterv(out, blocks, places, MPI_CHAR, in, blocks[rank], MPI_CHAR, 1, MPI_COMM_WORLD);
    MPI_Allgatherv(out, blocks[rank], MPI_CHAR, in, blocks, places, MPI_CHAR, MPI_COMM_WORLD);
    MPI_Reduce_scatter(out, in, blocks, MPI_SIGNED_CHAR, MPI_SUM, MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    mpi_meet(); /* first meeting */
    maquette_region_begin("again"); /* region */
    mpi_meet(); /* second meeting */
    maquette_region_end();
    if (argc > 1)
        vary(rank);
    return MPI_Finalize();
}
