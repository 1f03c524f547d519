/* Five rounds of 2 ms of work and two messages to the next rank, inside a region with a hostile name.
 * With an argument, the run then ends badly in that way. */
#include <maquette.h>
#include <mpi.h>
#include <signal.h>
#include <string.h>

int main(int argc, char **argv) {
    int rank, size, out[3] = {0}, in[3];
    MPI_Comm reversed;
    MPI_Request requests[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int round = 1; round <= 5; round++) {
        maquette_region_begin("</script><b>\"x\",");
        maquette_count("CELLS", 100);
        maquette_work_seconds(0.002);
        maquette_sample("round", round);
        MPI_Sendrecv(out, 1, MPI_INT, next, 1, in, 1, MPI_INT, previous, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(in, 3, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, reversed, &requests[0]);
        MPI_Isend(out, 3, MPI_INT, size - 1 - next, round, reversed, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        MPI_Bcast(out, 2, MPI_INT, 1, reversed);
        maquette_region_end();
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (argc > 1 && rank == 0) {
        maquette_region_begin("the end");
        maquette_work_seconds(0.001);
        if (!strcmp(argv[1], "crash")) *(volatile int *)0 = 0;
        if (!strcmp(argv[1], "interrupt")) raise(SIGINT);
        while (1) MPI_Recv(in, 1, MPI_INT, 1, 9, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}
