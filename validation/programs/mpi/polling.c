/* Waits by polling, and prints how many seconds later than necessary each wait ended. */
#include <unistd.h>

#include "check.h"

/* Rank 0 sends after a minute. Returns how long rank 1 took to have the message. */
static double await(char way) {
    int value = 0, flag = 0;
    MPI_Request request;
    MPI_Barrier(WORLD);
    double start = MPI_Wtime();
    if (rank == 0) {
        sleep(60);
        MPI_Send(&value, 1, MPI_INT, 1, 0, WORLD);
        return 0;
    }
    while (way == 'p' && !flag) MPI_Iprobe(0, 0, WORLD, &flag, MPI_STATUS_IGNORE);
    MPI_Irecv(&value, 1, MPI_INT, 0, 0, WORLD, &request);
    while (way == 't' && !flag) MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
    while (way == 'c' && !flag && MPI_Wtime() < start + 100) MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return MPI_Wtime() - start;
}

/* Spins on the clock for a minute, probing for a message that never comes if asked to. */
static double spin(int probe) {
    int flag;
    double deadline = MPI_Wtime() + 60;
    while (MPI_Wtime() < deadline)
        if (probe) MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &flag, MPI_STATUS_IGNORE);
    return MPI_Wtime() - deadline;
}

int main(void) {
    begin();
    await('w');
    double wait = await('w'), test = await('t'), probe = await('p'), clocked = await('c');
    double plain = spin(0), probing = spin(1);
    if (rank == 1) printf("%g %g %g %g %g\n", test - wait, probe - wait, clocked - wait, plain, probing);
    MPI_Finalize();
}
