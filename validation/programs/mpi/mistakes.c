/* Makes the mistake that its argument names. The tests find each line by its comment. */
#include "check.h"

static void give_up(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)in, (void)inout, (void)count, (void)type;
    MPI_Abort(WORLD, 43); /* operation */
}

int main(int argc, char **argv) {
    int value = 0;
    MPI_Comm comm, stale;
    MPI_Request request;
#define IS(name) !strcmp(argv[1], name)
    if (IS("early")) MPI_Barrier(WORLD); /* early */
    begin();
    if (IS("dest") && rank == 1) MPI_Send(&value, 1, MPI_INT, size, 0, WORLD); /* dest */
    if (IS("count")) MPI_Bcast(&value, -2, MPI_INT, 0, WORLD);                 /* count */
    if (IS("alias")) MPI_Allreduce(&value, &value, 1, MPI_INT, MPI_SUM, WORLD); /* alias */
    if (IS("buffered")) MPI_Bsend(&value, 1, MPI_INT, right, 0, WORLD);        /* buffered */
    if (IS("spawn")) MPI_Comm_spawn("x", 0, 1, MPI_INFO_NULL, 0, WORLD, &comm, 0); /* spawn */
    if (IS("abort") && rank == 2) MPI_Abort(WORLD, 42);                        /* abort */
    if (IS("leak") && rank > 0) MPI_Irecv(&value, 1, MPI_INT, 0, 0, WORLD, &request); /* leak */
    if (IS("stale")) {
        MPI_Comm_dup(WORLD, &comm);
        stale = comm;
        MPI_Comm_free(&comm);
        MPI_Barrier(stale); /* stale */
    }
    if (IS("operation")) {
        MPI_Op op;
        MPI_Op_create(give_up, 1, &op);
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, op, WORLD);
    }
    if (IS("exit") && rank == 1) exit(7);
    MPI_Barrier(WORLD);
    if (IS("unfinished")) return 0;
    end();
    if (IS("late")) MPI_Barrier(WORLD); /* late */
    return IS("status") && rank == 2 ? 5 : 0;
}
