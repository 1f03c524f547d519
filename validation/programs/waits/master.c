/* A master hands 1,000 tasks of 1 ms to whichever worker asks, and prints when it is done.
   Usage: master recv|irecv|probe|iprobe|mprobe|sendrecv|waitany */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
enum { TASKS = 1000, MOST_RANKS = 8 };

static MPI_Request asking[MOST_RANKS];
static int asked[MOST_RANKS];

static void listen_to(int worker) { MPI_Irecv(&asked[worker], 1, MPI_INT, worker, 0, WORLD, &asking[worker]); }

/* Waits for a worker to ask for a task, and returns its rank. */
static int next_worker(const char *way, int size) {
    int word, found = 0;
    MPI_Status status = {.MPI_SOURCE = MPI_ANY_SOURCE};
    if (!strcmp(way, "waitany")) {
        MPI_Waitany(size, asking, &found, &status);
    } else if (!strcmp(way, "irecv")) {
        MPI_Irecv(&word, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, asking);
        MPI_Wait(asking, &status);
    } else if (!strcmp(way, "mprobe")) {
        MPI_Message message;
        MPI_Mprobe(MPI_ANY_SOURCE, 0, WORLD, &message, &status);
        MPI_Mrecv(&word, 1, MPI_INT, &message, &status);
    } else if (!strcmp(way, "sendrecv")) {
        MPI_Sendrecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, &word, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &status);
    } else {
        if (!strcmp(way, "probe")) MPI_Probe(MPI_ANY_SOURCE, 0, WORLD, &status);
        if (!strcmp(way, "iprobe"))
            while (!found) MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &found, &status);
        MPI_Recv(&word, 1, MPI_INT, status.MPI_SOURCE, 0, WORLD, &status);
    }
    return status.MPI_SOURCE;
}

static void lead(const char *way, int size) {
    int names_workers = !strcmp(way, "waitany");
    asking[0] = MPI_REQUEST_NULL;
    for (int worker = 1; names_workers && worker < size; worker++) listen_to(worker);
    for (int left = TASKS, workers = size - 1; workers > 0; left--) {
        int worker = next_worker(way, size), has_task = left > 0;
        if (has_task && names_workers) listen_to(worker);
        workers -= !has_task;
        MPI_Send(&has_task, 1, MPI_INT, worker, 0, WORLD);
    }
    printf("%.6f\n", MPI_Wtime());
}

int main(int argc, char **argv) {
    int rank, size, has_task = 1;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (rank == 0) lead(argv[1], size);
    while (rank > 0 && has_task) {
        MPI_Sendrecv_replace(&has_task, 1, MPI_INT, 0, 0, 0, 0, WORLD, MPI_STATUS_IGNORE);
        if (has_task) usleep(1000);
    }
    return MPI_Finalize();
}
