/* Gives a region, a task and a value names that would be markup. With an argument, it then deadlocks. */
#include <maquette.h>
#include <mpi.h>

#define NAME "</script><b>\"x\", <!-- <script>"

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    maquette_rename_task("task " NAME);
    maquette_region_begin(NAME);
    maquette_work_seconds(rank + 1);
    maquette_region_end();
    maquette_sample("value " NAME, rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (argc > 1) MPI_Recv(&rank, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
