/* Rank 0 sends two large buffered messages, which rank 1 receives after a second. The argument says for how
 * many the buffer has room, and with a second one nobody receives them. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { BYTES = 1000000 };
static char data[BYTES];

int main(int argc, char **argv) {
    int rank, size = atof(argv[1]) * (BYTES + MPI_BSEND_OVERHEAD);
    void *room = malloc(size);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < 2; round++) {
        if (rank == 0) {
            MPI_Buffer_attach(room, size);
            for (int i = 0; i < 2; i++) MPI_Bsend(data, BYTES, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
            MPI_Buffer_detach(&room, &size);
            printf("%.4f\n", MPI_Wtime());
        } else if (argc < 3) {
            sleep(1);
            for (int i = 0; i < 2; i++) MPI_Recv(data, BYTES, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
    return MPI_Finalize();
}
