/* Many short regions with distinct names, and a message round a ring after each thousand. */
#include <maquette.h>
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, size;
    char name[32];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int step = 0; step < 240000 / size; step++) {
        sprintf(name, "step %d", step % 10000);
        maquette_region_begin(name);
        maquette_work_seconds(1e-6);
        maquette_region_end();
        if (step % 1000 == 0)
            MPI_Sendrecv_replace(name, 8, MPI_CHAR, (rank + 1) % size, 0, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}
