/* Rank 0 waits in loops of many kinds. For each it prints its name, how long it took, how many trips
   it made, and when it last read the clock. Rank 1 ends each wait after a delay.
   Usage: loops SECONDS for that delay, or loops SEED ROUNDS for short random ones.
   With -DWORKS each trip also does some work, so that none can be skipped. */
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

#ifdef WORKS
static volatile unsigned long state;
#define TRIP() (trips++, state = state * 6364136223846793005u + 1)
#else
#define TRIP() trips++
#endif

static double delay, seen;
static int word;
/* Both are in memory that the two ranks share. */
static volatile int *flags;
static MPI_Win window;

static MPI_Request expect(int tag) {
    MPI_Request request;
    MPI_Irecv(&word, 1, MPI_INT, 1, tag, WORLD, &request);
    return request;
}

static void withdraw(MPI_Request request) {
    MPI_Cancel(&request);
    MPI_Wait(&request, IGNORE);
}

static long test(void) {
    MPI_Request request = expect(0);
    long trips = 0;
    for (int flag = 0; !flag; TRIP()) MPI_Test(&request, &flag, IGNORE);
    return trips;
}

static long testany(void) {
    MPI_Request requests[] = {expect(1), expect(0)};
    long trips = 0;
    for (int flag = 0, index; !flag; TRIP()) MPI_Testany(2, requests, &index, &flag, IGNORE);
    withdraw(requests[0]);
    return trips;
}

static long in_turn(void) {
    MPI_Request requests[] = {MPI_REQUEST_NULL, expect(0), expect(1)};
    long trips = 0;
    for (int flag; requests[1] != MPI_REQUEST_NULL; TRIP())
        for (int each = 0; each < 3; each++) MPI_Test(&requests[each], &flag, IGNORE);
    withdraw(requests[2]);
    return trips;
}

static long iprobe(void) {
    long trips = 0;
    MPI_Status status;
    for (int flag = 0; !flag; TRIP()) MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &flag, &status);
    MPI_Recv(&word, 1, MPI_INT, status.MPI_SOURCE, 0, WORLD, IGNORE);
    return trips;
}

static long patient(void) {
    MPI_Request request = expect(0);
    long trips = 0;
    double deadline = MPI_Wtime() + 2 * delay;
    for (int flag = 0; !flag && (seen = MPI_Wtime()) < deadline; TRIP()) MPI_Test(&request, &flag, IGNORE);
    return trips;
}

static long timeout(void) {
    long trips = 0;
    double start = MPI_Wtime();
    for (int flag; (seen = MPI_Wtime()) - start < delay; TRIP()) MPI_Iprobe(1, 1, WORLD, &flag, IGNORE);
    return trips;
}

static long bounded(void) {
    long trips = 0, most = delay * 1e7 + 0.5;
    for (int flag; trips < most; TRIP()) MPI_Iprobe(1, 1, WORLD, &flag, IGNORE);
    return trips;
}

static double monotonic(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static long spin(void) {
    long trips = 0;
    for (double deadline = monotonic() + delay; monotonic() < deadline;) TRIP();
    return trips;
}

static long microseconds(void) {
    long trips = 0, span = delay * 1e6 + 0.5;
    struct timeval start, now;
    gettimeofday(&start, NULL);
    do {
        TRIP();
        gettimeofday(&now, NULL);
    } while ((now.tv_sec - start.tv_sec) * 1000000 + now.tv_usec - start.tv_usec < span);
    return trips;
}

static long win_sync(void) {
    long trips = 0;
    for (; !flags[0]; TRIP()) MPI_Win_sync(window);
    return trips;
}

static long flush(void) {
    long trips = 0;
    for (; !flags[1]; TRIP()) MPI_Win_flush(0, window);
    return trips;
}

static long yield(void) {
    long trips = 0;
    for (; !flags[0]; TRIP()) sched_yield();
    return trips;
}

static void send(void) { MPI_Send(&word, 1, MPI_INT, 0, 0, WORLD); }
static void store(void) { flags[0] = 1; }
static void nothing(void) {}

static void put(void) {
    MPI_Put(&(int){1}, 1, MPI_INT, 0, 1, 1, MPI_INT, window);
    MPI_Win_flush(0, window);
}

static const struct {
    const char *name;
    long (*wait)(void);
    void (*end)(void);
} kinds[] = {
    {"test", test, send},          {"testany", testany, send},    {"in_turn", in_turn, send},
    {"iprobe", iprobe, send},      {"patient", patient, send},    {"timeout", timeout, nothing},
    {"bounded", bounded, nothing}, {"spin", spin, nothing},       {"microseconds", microseconds, nothing},
    {"win_sync", win_sync, store}, {"flush", flush, put},         {"yield", yield, store},
};

int main(int argc, char **argv) {
    int rank, unit, count = sizeof kinds / sizeof *kinds;
    MPI_Aint size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Win_allocate_shared(rank == 0 ? 2 * sizeof(int) : 0, sizeof(int), MPI_INFO_NULL, WORLD, &flags, &window);
    MPI_Win_shared_query(window, 0, &size, &unit, &flags);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    srand(atoi(argv[1]));
    for (int round = 0; round < count * (argc > 2 ? atoi(argv[2]) : 1); round++) {
        long nanos = argc > 2 ? 100 * (rand() % 4000) + 7 : atol(argv[1]) * 1000000000;
        delay = nanos * 1e-9;
        if (rank == 0) flags[0] = flags[1] = 0;
        MPI_Barrier(WORLD);
        double start = seen = MPI_Wtime();
        if (rank == 0) {
            long trips = kinds[round % count].wait();
            printf("%s %.9f %ld %.7f\n", kinds[round % count].name, MPI_Wtime() - start, trips, seen - start);
        } else {
            nanosleep(&(struct timespec){nanos / 1000000000, nanos % 1000000000}, NULL);
            kinds[round % count].end();
        }
        MPI_Barrier(WORLD);
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
