/* One shift round a ring, written in many ways.
 *
 *     shift FORM BYTES DISTANCE MILLISECONDS...
 *
 * In each round, every rank works for its own number of milliseconds and then shifts. */
#include <maquette.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

static char out[1 << 20], in[1 << 20];

static void shift(const char *form, int bytes, int to, int from) {
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request requests[2];
    if (!strcmp(form, "sendrecv")) {
        MPI_Sendrecv(out, bytes, MPI_CHAR, to, 0, in, bytes, MPI_CHAR, from, 0, world, MPI_STATUS_IGNORE);
    } else if (!strcmp(form, "replace")) {
        MPI_Sendrecv_replace(out, bytes, MPI_CHAR, to, 0, from, 0, world, MPI_STATUS_IGNORE);
    } else if (!strcmp(form, "isendrecv")) {
        MPI_Isendrecv(out, bytes, MPI_CHAR, to, 0, in, bytes, MPI_CHAR, from, 0, world, requests);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
    } else if (!strcmp(form, "send-first")) {
        MPI_Isend(out, bytes, MPI_CHAR, to, 0, world, requests);
        MPI_Irecv(in, bytes, MPI_CHAR, from, 0, world, requests + 1);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    } else if (!strcmp(form, "receive-first")) {
        MPI_Irecv(in, bytes, MPI_CHAR, from, 0, world, requests);
        MPI_Isend(out, bytes, MPI_CHAR, to, 0, world, requests + 1);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    } else if (!strcmp(form, "in-turn")) {
        MPI_Isend(out, bytes, MPI_CHAR, to, 0, world, requests);
        MPI_Recv(in, bytes, MPI_CHAR, from, 0, world, MPI_STATUS_IGNORE);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
    } else if (!strcmp(form, "persistent")) {
        MPI_Send_init(out, bytes, MPI_CHAR, to, 0, world, requests);
        MPI_Recv_init(in, bytes, MPI_CHAR, from, 0, world, requests + 1);
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        MPI_Request_free(requests);
        MPI_Request_free(requests + 1);
    } else {
        MPI_Abort(world, 2);
    }
}

int main(int argc, char **argv) {
    int rank, size, bytes = atoi(argv[2]), distance = atoi(argv[3]);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int word = 4 + rank; word < argc; word += size) {
        maquette_work_seconds(1e-3 * atoi(argv[word]));
        shift(argv[1], bytes, (rank + distance) % size, (rank + size - distance) % size);
    }
    return MPI_Finalize();
}
