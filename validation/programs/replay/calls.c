/* Makes every kind of call that a recording holds, or those that its argument names. */
#include <maquette.h>
#include <mpi.h>
#include <string.h>
#include <unistd.h>

enum { N = 1 << 16, MOST = 16 };
static double in[N * MOST], out[N * MOST];
static int rank, size, next, previous;

static void keep(void *from, void *to, int *count, MPI_Datatype *type) {}

static void messages(void) {
    MPI_Request requests[3];
    for (int count = 1; count <= N; count *= 16) {
        maquette_work(1e4 * (rank + 1), 1e3);
        MPI_Irecv(in, count, MPI_DOUBLE, previous, MPI_ANY_TAG, MPI_COMM_WORLD, &requests[0]);
        MPI_Issend(out, count, MPI_DOUBLE, next, 3, MPI_COMM_WORLD, &requests[1]);
        MPI_Isend(out, count, MPI_DOUBLE, MPI_PROC_NULL, 3, MPI_COMM_WORLD, &requests[2]);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        MPI_Sendrecv(out, count, MPI_DOUBLE, rank + 1 < size ? next : MPI_PROC_NULL, 0, in, count, MPI_DOUBLE,
                     rank ? previous : MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send_init(out, count, MPI_DOUBLE, next, 1, MPI_COMM_WORLD, &requests[0]);
        MPI_Start(&requests[0]);
        MPI_Probe(previous, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(in, count, MPI_DOUBLE, previous, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        MPI_Request_free(&requests[0]);
    }
}

static void collectives(MPI_Comm comm) {
    int members, counts[MOST], places[MOST];
    MPI_Datatype triple;
    MPI_Op ordered;
    MPI_Request request;
    MPI_Comm_size(comm, &members);
    MPI_Type_vector(3, 1, 2, MPI_INT, &triple);
    MPI_Type_commit(&triple);
    MPI_Op_create(keep, 0, &ordered);
    for (int count = 3; count < N / 4; count *= 60) {
        for (int i = 0; i < members; i++) counts[i] = count + i, places[i] = i * N;
        int own;
        MPI_Comm_rank(comm, &own);
        MPI_Bcast(out, count, triple, members - 1, comm);
        MPI_Allreduce(MPI_IN_PLACE, in, count, MPI_DOUBLE_INT, MPI_MAXLOC, comm);
        MPI_Reduce(out, in, count, triple, ordered, 0, comm);
        MPI_Gather(out, count, MPI_INT, in, count, MPI_INT, 0, comm);
        MPI_Scatterv(out, counts, places, MPI_INT, in, counts[own], MPI_INT, 0, comm);
        MPI_Allgatherv(out, counts[own], MPI_INT, in, counts, places, MPI_INT, comm);
        MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, count, MPI_DOUBLE, comm);
        MPI_Reduce_scatter(out, in, counts, MPI_DOUBLE, MPI_SUM, comm);
        MPI_Exscan(out, in, count, MPI_INT, MPI_BOR, comm);
        MPI_Iallreduce(out, in, count, MPI_DOUBLE, MPI_MAX, comm, &request);
        usleep(3);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Op_free(&ordered);
    MPI_Type_free(&triple);
}

static void communicators(void) {
    MPI_Comm made[5];
    MPI_Group group;
    MPI_Comm_dup(MPI_COMM_WORLD, &made[0]);
    MPI_Comm_split(made[0], rank ? rank % 2 : MPI_UNDEFINED, -rank, &made[1]);
    MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){2, size / 2}, (int[]){1, 1}, 0, &made[2]);
    MPI_Cart_sub(made[2], (int[]){0, 1}, &made[3]);
    MPI_Comm_group(made[3], &group);
    MPI_Comm_create(MPI_COMM_WORLD, group, &made[4]);
    for (int i = 0; i < 5; i++)
        if (made[i] != MPI_COMM_NULL) collectives(made[i]), MPI_Comm_free(&made[i]);
}

int main(int argc, char **argv) {
    const char *what = argc > 1 ? argv[1] : "";
    MPI_Request requests[2];
    int done = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    if (!strcmp(what, "polling") || !strcmp(what, "first-completion")) {
        MPI_Irecv(in, N, MPI_DOUBLE, previous, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(out, N, MPI_DOUBLE, next, 0, MPI_COMM_WORLD, &requests[1]);
        if (*what == 'f') MPI_Waitany(2, requests, &done, MPI_STATUS_IGNORE);
        else while (!done) MPI_Test(&requests[0], &done, MPI_STATUS_IGNORE);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    } else if (!strcmp(what, "wildcard")) {
        MPI_Sendrecv(out, 1, MPI_INT, next, 0, in, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (!strcmp(what, "clock-loop")) {
        while (MPI_Wtime() < 1e-3) maquette_work_seconds(1e-6);
    } else if (!strcmp(what, "deadline")) {
        while (!done) done = MPI_Wtime() > 1e-3, MPI_Bcast(&done, 1, MPI_INT, 0, MPI_COMM_WORLD), MPI_Barrier(MPI_COMM_WORLD);
    } else if (!strcmp(what, "placement")) {
        char host[MPI_MAX_PROCESSOR_NAME];
        MPI_Comm neighbours;
        MPI_Get_processor_name(host, &done);
        MPI_Comm_split(MPI_COMM_WORLD, host[done - 1], 0, &neighbours);
        MPI_Comm_free(&neighbours);
    } else {
        for (int i = 0; i < 1000 * (rank + 1); i++) out[i] = in[i] * 2 + i;
        messages();
        communicators();
    }
    MPI_Finalize();
}
