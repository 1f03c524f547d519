/* Passes a number round a ring argv[2] times, or for ever if that is -1, with the habit that argv[1] names. */
#include <fcntl.h>
#include <mpi.h>
#include <poll.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define IS(name) !strcmp(argv[1], name)

int main(int argc, char **argv) {
    static char flood[60000];
    int rank, size, got, ends[2];
    sem_t semaphore;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (IS("fifo")) open("fifo", rank ? O_WRONLY : O_RDONLY);
    if (IS("lock")) flock(open("lock", O_CREAT | O_RDWR, 0600), LOCK_EX);
    if (IS("pipe") && !pipe(ends)) got = read(ends[0], &got, 1);
    if (IS("semaphore") && !sem_init(&semaphore, 1, 0)) sem_wait(&semaphore);
    if (IS("input") && rank == 0 && poll(&(struct pollfd){0, POLLIN, 0}, 1, -1) != 1) return 9;
    for (long round = 0; round != atol(argv[2]); round++) {
        if (IS("flood")) MPI_Send(flood, sizeof flood, MPI_CHAR, rank, 1, MPI_COMM_WORLD);
        MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 0, &got, 1, MPI_INT, (rank + size - 1) % size, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (IS("talk") || (round == 0 && rank == 0)) printf("round %ld\n", round);
    }
    return MPI_Finalize();
}
