/* Prints how many microseconds one-sided and file operations take on four ranks. */
#include "check.h"

enum { BYTES = 1000000 };
static char memory[2 * BYTES], data[BYTES];
static double began;

/* Every experiment starts at the same instant on all ranks, with nothing under way. */
static void begin(void) {
    began += 0.1;
    pause_for(began - MPI_Wtime());
}

static void report(int who, const char *name) {
    if (rank == who) printf("%s %.3f\n", name, (MPI_Wtime() - began) * 1e6);
}

static void put(int at, int bytes, MPI_Win window) {
    MPI_Put(data, bytes, MPI_BYTE, 1, at, bytes, MPI_BYTE, window);
}

static void active(MPI_Win window) {
    begin();
    MPI_Win_fence(0, window);
    report(0, "fence");

    begin();
    if (rank == 0) put(0, BYTES, window);
    MPI_Win_fence(0, window);
    report(0, "put-fence");

    begin();
    if (rank == 0 || rank == 2) put(rank / 2 * BYTES, BYTES, window);
    MPI_Win_fence(0, window);
    report(0, "two-puts-fence");

    begin();
    if (rank == 0) MPI_Get(data, BYTES, MPI_BYTE, 1, 0, BYTES, MPI_BYTE, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    report(0, "get-fence");

    MPI_Group world, peer;
    MPI_Win_get_group(window, &world);
    MPI_Group_incl(world, 1, &(int){!rank}, &peer);
    begin();
    if (rank == 0) {
        MPI_Win_start(peer, 0, window);
        report(0, "start");
        put(0, BYTES, window);
        MPI_Win_complete(window);
    } else if (rank == 1) {
        MPI_Win_post(peer, 0, window);
        MPI_Win_wait(window);
        report(1, "wait");
    }
}

static void passive(MPI_Win window) {
    begin();
    if (rank == 2) pause_for(1e-6);
    if (rank == 0 || rank == 2) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
        report(0, "lock");
        report(2, "contended-lock");
        put(0, BYTES, window);
        MPI_Win_unlock(1, window);
        report(0, "unlock");
    }

    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    begin();
    if (rank == 0) MPI_Fetch_and_op(&(long){1}, &(long){0}, MPI_LONG, 1, 0, MPI_SUM, window);
    MPI_Win_flush(1, window);
    report(0, "fetch-and-op");

    begin();
    if (rank == 0) put(0, 1000, window);
    MPI_Win_flush_local(1, window);
    report(0, "small-flush-local");
    MPI_Win_flush(1, window);
    report(0, "small-flush");
    MPI_Win_unlock_all(window);
}

static void files(void) {
    MPI_File file;
    MPI_Request request;
    begin();
    MPI_File_open(MPI_COMM_WORLD, "timed", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    report(0, "open");

    begin();
    if (rank == 0) MPI_File_write(file, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE);
    report(0, "write");

    begin();
    MPI_File_write_at_all(file, rank * BYTES, data, BYTES, MPI_BYTE, MPI_STATUS_IGNORE);
    double took = (MPI_Wtime() - began) * 1e6, longest;
    MPI_Reduce(&took, &longest, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("write-all %.3f\n", longest);

    begin();
    if (rank == 0) {
        MPI_File_iread_shared(file, data, BYTES, MPI_BYTE, &request);
        pause_for(5e-3);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    report(0, "overlapped-shared-read");
    MPI_File_close(&file);
}

int main(void) {
    MPI_Win window;
    start();
    MPI_Win_create(memory, sizeof memory, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    active(window);
    passive(window);
    MPI_Win_free(&window);
    files();
    return MPI_Finalize();
}
