/* Four threads mark their partitions ready at the same instant. */
#include <mpi.h>

int main(int argc, char **argv) {
    int rank, provided, data[4] = {0};
    MPI_Request request;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) MPI_Psend_init(data, 4, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    else MPI_Precv_init(data, 4, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
#pragma omp parallel for num_threads(4)
    for (int part = 0; part < 4; part++)
        if (rank == 0) data[part] = part, MPI_Pready(part, request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    MPI_Finalize();
    return data[1] + data[2] + data[3] != 6;
}
