/* Loops that read a clock or poll as they work. Rank 0 prints how long its loop took, and a result
   that needs every trip. Rank 1 sends after 1,000 s. Usage: working timer|test|iprobe|first */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
enum { TRIPS = 200000 };

static unsigned long advanced(unsigned long state) { return state * 6364136223846793005u + 1; }

int main(int argc, char **argv) {
    int rank, word = 0, flag = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    /* With `first`, nothing else is under way: rank 1 waits until the loop is over. */
    int is_timer = !strcmp(argv[1], "timer"), probes = !strcmp(argv[1], "iprobe"), is_first = !strcmp(argv[1], "first");
    if (rank == 1) {
        if (is_first) MPI_Barrier(WORLD);
        sleep(1000);
        MPI_Send(&word, 1, MPI_INT, 0, 0, WORLD);
        return MPI_Finalize();
    }
    MPI_Request request;
    MPI_Irecv(&word, 1, MPI_INT, 1, 0, WORLD, &request);
    volatile unsigned long state = 1;
    double start = MPI_Wtime(), in_kernel = 0;
    for (int trip = 0; trip < TRIPS; trip++) {
        double before = is_timer ? MPI_Wtime() : 0;
        state = advanced(state);
        if (is_timer) in_kernel += MPI_Wtime() - before;
        else if (probes) MPI_Iprobe(1, 1, WORLD, &flag, MPI_STATUS_IGNORE);
        else MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
    }
    double took = MPI_Wtime() - start;
    unsigned long expected = 1;
    for (int trip = 0; trip < TRIPS; trip++) expected = advanced(expected);
    printf("%.9f %d\n", took, state == expected && in_kernel <= took);
    if (is_first) MPI_Barrier(WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
