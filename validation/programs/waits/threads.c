/* A thread probes until the main one, after 1,000 s, tells it to stop. Prints when it did. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static volatile int stop;

static void *listen(void *unused) {
    for (int flag; !stop;) MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
    return unused;
}

int main(int argc, char **argv) {
    int provided;
    pthread_t listener;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    pthread_create(&listener, NULL, listen, NULL);
    sleep(1000);
    stop = 1;
    pthread_join(listener, NULL);
    printf("%.9f\n", MPI_Wtime());
    return MPI_Finalize();
}
