/* Prints how long rank 0 takes over a slow reduction operator: called directly, and by the library. */
#include <mpi.h>

#include "timed.h"

enum { N = 20000 };
static double in[N], out[N];

static __attribute__((noinline)) void slow(void *from, void *to, int *count, MPI_Datatype *type) {
    for (int i = 0; i < *count; i++) {
        volatile double value = ((double *)from)[i];
        for (int step = 0; step < 100; step++) value = value * 1.0000001 + 1e-9;
        ((double *)to)[i] += value;
    }
}

/* An operator may itself reduce and pack. */
static MPI_Op op;
static void nested(void *from, void *to, int *count, MPI_Datatype *type) {
    static double packed[N];
    int position = 0;
    MPI_Pack(from, *count, *type, packed, sizeof packed, &position, MPI_COMM_SELF);
    MPI_Reduce_local(packed, to, *count, *type, MPI_MAX);
    MPI_Reduce_local(packed, to, *count, *type, op);
}

int main(int argc, char **argv) {
    int rank, count = N;
    MPI_Op outer;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Op_create(slow, 1, &op);
    TIME("direct", slow(in, out, &count, NULL));
    TIME("local", MPI_Reduce_local(in, out, N, MPI_DOUBLE, op));
    TIME("allreduce", MPI_Allreduce(in, out, N, MPI_DOUBLE, op, MPI_COMM_WORLD));
    TIME("iallreduce", MPI_Iallreduce(in, out, N, MPI_DOUBLE, op, MPI_COMM_WORLD, &request),
         MPI_Barrier(MPI_COMM_WORLD), MPI_Wait(&request, MPI_STATUS_IGNORE));
    TIME("reduce", MPI_Reduce(in, out, N, MPI_DOUBLE, op, 0, MPI_COMM_WORLD));
    MPI_Op_create(nested, 1, &outer);
    TIME("nested", MPI_Allreduce(in, out, N, MPI_DOUBLE, outer, MPI_COMM_WORLD));
    MPI_Op_free(&outer);
    MPI_Op_free(&op);
    return MPI_Finalize();
}
