/* Send modes, probes, and every kind of request, around a ring. */
#include "check.h"

static void modes(void) {
    static char room[sizeof(int) + MPI_BSEND_OVERHEAD];
    int got[4], length;
    void *detached;
    MPI_Request requests[4];
    MPI_Status statuses[4];
    MPI_Buffer_attach(room, sizeof room);
    for (int i = 0; i < 4; i++) MPI_Irecv(&got[i], 1, MPI_INT, MPI_ANY_SOURCE, i, WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    MPI_Rsend(&rank, 1, MPI_INT, right, 3, WORLD);
    MPI_Ssend(&rank, 1, MPI_INT, right, 2, WORLD);
    MPI_Bsend(&rank, 1, MPI_INT, right, 1, WORLD);
    MPI_Send_c(&rank, 1, MPI_INT, right, 0, WORLD);
    MPI_Waitall(4, requests, statuses);
    for (int i = 0; i < 4; i++) {
        CHECK(got[i] == left && statuses[i].MPI_SOURCE == left && statuses[i].MPI_TAG == i);
        CHECK(requests[i] == MPI_REQUEST_NULL);
    }
    MPI_Buffer_detach(&detached, &length);
    CHECK(detached == room && length == sizeof room);
    got[0] = rank;
    MPI_Sendrecv_replace(got, 1, MPI_INT, left, 5, right, 5, WORLD, MPI_STATUS_IGNORE);
    CHECK(got[0] == right);
}

static void persistent(void) {
    int out, in, index, flag, done, indices[2];
    MPI_Request requests[2];
    MPI_Status status;
    MPI_Recv_init(&in, 1, MPI_INT, left, 0, WORLD, &requests[0]);
    MPI_Ssend_init(&out, 1, MPI_INT, right, 0, WORLD, &requests[1]);
    for (int round = 0; round < 3; round++) {
        out = 10 * rank + round;
        MPI_Startall(2, requests);
        for (int pending = 2; pending > 0; pending -= done) {
            if (round == 0) MPI_Waitsome(2, requests, &done, indices, MPI_STATUSES_IGNORE);
            if (round == 1) MPI_Testsome(2, requests, &done, indices, MPI_STATUSES_IGNORE);
            if (round == 2) MPI_Testany(2, requests, &index, &done, &status);
        }
        CHECK(in == 10 * left + round);
    }
    MPI_Testany(2, requests, &index, &flag, &status);
    CHECK(flag && index == MPI_UNDEFINED);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void probes(void) {
    int out[2] = {1, 2}, in, flag;
    MPI_Request sends[2], never;
    MPI_Message first;
    MPI_Status status;
    for (int i = 0; i < 2; i++) MPI_Isend(&out[i], 1, MPI_INT, right, 7, WORLD, &sends[i]);
    do MPI_Improbe(left, 7, WORLD, &flag, &first, &status);
    while (!flag);
    MPI_Recv(&in, 1, MPI_INT, left, 7, WORLD, MPI_STATUS_IGNORE);
    CHECK(in == 2);
    MPI_Mrecv(&in, 1, MPI_INT, &first, &status);
    CHECK(in == 1 && first == MPI_MESSAGE_NULL);
    MPI_Waitall(2, sends, MPI_STATUSES_IGNORE);

    MPI_Recv(&in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status);
    MPI_Get_count(&status, MPI_INT, &in);
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG && in == 0);

    MPI_Irecv(&in, 1, MPI_INT, left, 99, WORLD, &never);
    MPI_Cancel(&never);
    MPI_Wait(&never, &status);
    MPI_Test_cancelled(&status, &flag);
    CHECK(flag);
}

static int query(void *calls, MPI_Status *status) {
    strcat(calls, "q");
    return MPI_Status_set_elements(status, MPI_INT, 3);
}
static int release(void *calls) { return !strcat(calls, "f"); }
static int cancel(void *calls, int complete) { return !strcat(calls, complete ? "C" : "c"); }

static void generalized(void) {
    char calls[8] = "";
    int flag, count;
    MPI_Request request;
    MPI_Status status;
    MPI_Grequest_start(query, release, cancel, calls, &request);
    MPI_Test(&request, &flag, &status);
    MPI_Cancel(&request);
    MPI_Grequest_complete(request);
    MPI_Wait(&request, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(!flag && count == 3 && !strcmp(calls, "cqf"));
}

/* The send has 4 partitions of 3 integers, and the receive 3 partitions of 2 pairs. */
static void partitioned(void) {
    int out[12], in[12], flag;
    MPI_Request requests[2];
    MPI_Datatype pair;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Psend_init(out, 4, 3, MPI_INT, right, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(in, 3, 2, pair, left, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    for (int round = 0; round < 3; round++) {
        MPI_Startall(2, requests);
        MPI_Parrived(requests[1], 0, &flag);
        CHECK(!flag);
        MPI_Barrier(WORLD);
        for (int i = 11; i >= 0; i--) {
            out[i] = 1000 * round + 20 * rank + i;
            if (i % 3 == 0) MPI_Pready(i / 3, requests[0]);
        }
        while (!flag) MPI_Parrived(requests[1], 1, &flag);
        CHECK(in[4] == 1000 * round + 20 * left + 4 && in[7] == in[4] + 3);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < 12; i++) CHECK(in[i] == 1000 * round + 20 * left + i);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    MPI_Type_free(&pair);
}

int main(void) {
    begin();
    modes();
    persistent();
    probes();
    generalized();
    partitioned();
    return end();
}
