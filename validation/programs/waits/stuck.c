/* Each rank counts its tests of a receive that the other never answers. With an argument, an alarm
   ends that after 1,000 s. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static volatile sig_atomic_t has_rung;

static void ring(int signal) { has_rung = signal; }

int main(int argc, char **argv) {
    int rank, word, tests = 0;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    signal(SIGALRM, ring);
    if (argc > 1) alarm(1000);
    MPI_Irecv(&word, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &request);
    for (int flag = 0; !flag && !has_rung; tests++) MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
    if (rank == 0) printf("%.9f %d\n", MPI_Wtime(), tests);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
