/* Two ranks pass a token, in as many MPI calls as the argument says, to show what measuring bursts adds. */
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int rank, token = 0;
    long calls = argc > 1 ? atol(argv[1]) : 10000000;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (long call = 0; call < calls / 2; call++) {
        if (call % 2 == rank)
            MPI_Send(&token, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(&token, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
    return 0;
}
