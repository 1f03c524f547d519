/* Prints how long rank 0 takes over calls in which the library itself works on the data. */
#include <mpi.h>
#include <stdlib.h>

#include "timed.h"

enum { N = 1 << 20 };
#define WORLD MPI_COMM_WORLD

int main(int argc, char **argv) {
    int rank, position = 0, room = 8 * N + MPI_BSEND_OVERHEAD;
    double *a = calloc(N, sizeof *a), *b = calloc(N, sizeof *b);
    MPI_Datatype column;
    MPI_Request request;
    MPI_Win window;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    int peer = rank ^ 1, sends = rank % 2;
    MPI_Type_vector(N / 8, 1, 8, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);
    MPI_Buffer_attach(malloc(room), room);
    MPI_Win_create(b, 8 * N, 8, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);

    TIME("reduce-local", MPI_Reduce_local(a, b, N, MPI_DOUBLE, MPI_SUM));
    TIME("self", MPI_Allgather(a, N, MPI_DOUBLE, b, N, MPI_DOUBLE, MPI_COMM_SELF));
    TIME("pack", MPI_Pack(a, 1, column, b, 8 * N, &position, WORLD));
    TIME("contiguous", MPI_Sendrecv(a, N, MPI_DOUBLE, peer, 0, b, N, MPI_DOUBLE, peer, 0, WORLD, MPI_STATUS_IGNORE));
    TIME("scattered", MPI_Sendrecv(a, 1, column, peer, 0, b, 1, column, peer, 0, WORLD, MPI_STATUS_IGNORE));
    TIME("replace", MPI_Sendrecv_replace(a, N, MPI_DOUBLE, peer, 0, peer, 0, WORLD, MPI_STATUS_IGNORE));
    TIME("irecv", sends ? MPI_Isend(a, N / 8, MPI_DOUBLE, peer, 0, WORLD, &request)
                        : MPI_Irecv(b, 1, column, peer, 0, WORLD, &request),
         MPI_Wait(&request, MPI_STATUS_IGNORE));
    TIME("bsend", sends ? MPI_Bsend(a, N, MPI_DOUBLE, peer, 0, WORLD)
                        : MPI_Recv(b, N, MPI_DOUBLE, peer, 0, WORLD, MPI_STATUS_IGNORE));
    TIME("ibcast", MPI_Ibcast(a, 1, column, 1, WORLD, &request), MPI_Wait(&request, MPI_STATUS_IGNORE));
    TIME("reduce", MPI_Reduce(a, b, N, MPI_DOUBLE, MPI_SUM, 0, WORLD));
    TIME("accumulate", MPI_Accumulate(a, N, MPI_DOUBLE, 0, 0, N, MPI_DOUBLE, MPI_SUM, window), MPI_Win_fence(0, window));

    MPI_Win_free(&window);
    return MPI_Finalize();
}
