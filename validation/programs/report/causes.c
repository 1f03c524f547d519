/* Runs with one cause of lost time each. */
#include <maquette.h>
#include <mpi.h>
#include <string.h>

int main(int argc, char **argv) {
    int rank, token = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (!strcmp(argv[1], "stream")) {
        maquette_region_begin("triad");
        maquette_work(1e9, 1e9);
        maquette_region_end();
    } else if (!strcmp(argv[1], "abort")) {
        maquette_work_seconds(rank == 0 ? 1 : 5);
        MPI_Abort(MPI_COMM_WORLD, 3);
    } else if (!strcmp(argv[1], "relay")) {
        if (rank > 0)
            MPI_Recv(&token, 1, MPI_INT, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank < 3)
            MPI_Send(&token, 1, MPI_INT, rank + 1, 0, MPI_COMM_WORLD);
    } else if (!strcmp(argv[1], "count")) {
        maquette_count("CELLS", 1000 + rank);
        maquette_work_seconds(1e-3);
    } else {
#pragma omp parallel
        maquette_work_seconds(rank == 0 ? 4 : 1);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
