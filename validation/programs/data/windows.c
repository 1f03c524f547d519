/* Checks what one-sided calls do. An argument names a mistake to make instead. */
#include "check.h"

enum { LARGE = 100000 };
/* Globals, so that targets' memory is swapped out while origins run. */
static long exposed[LARGE], values[LARGE];
static MPI_Win window;

static long fetch(int target, int at) {
    long value;
    MPI_Fetch_and_op(NULL, &value, MPI_LONG, target, at, MPI_NO_OP, window);
    MPI_Win_flush(target, window);
    return value;
}

/* A read, a pause and a write lose no update under an exclusive lock, nor overlap a lock on all. */
static void locks_exclude(void) {
    for (int round = 0; round < 5; round++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
        long count = fetch(1, 0) + 1;
        pause_for(1e-5 * rank);
        MPI_Put(&count, 1, MPI_LONG, 1, 0, 1, MPI_LONG, window);
        MPI_Win_unlock(1, window);

        MPI_Win_lock_all(0, window);
        count = fetch(1, 0);
        pause_for(1e-4);
        CHECK(fetch(1, 0) == count);
        MPI_Win_unlock_all(window);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(rank != 1 || exposed[0] == 5 * size);
}

/* A small accumulate would overtake a large one in the network, but must take effect after it. */
static void accumulates_keep_their_order(void) {
    int next = (rank + 1) % size;
    for (int i = 0; i < LARGE; i++) values[i] = i;
    MPI_Win_fence(0, window);
    MPI_Accumulate(values, LARGE, MPI_LONG, next, 0, LARGE, MPI_LONG, MPI_REPLACE, window);
    MPI_Accumulate(&(long){10}, 1, MPI_LONG, next, 3, 1, MPI_LONG, MPI_PROD, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    CHECK(exposed[0] == 0 && exposed[3] == 30 && exposed[LARGE - 1] == LARGE - 1);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* Each rank spins on its own memory until the one before passes it a token. */
static void spinning_ends(void) {
    MPI_Win_lock_all(0, window);
    while (rank > 0 && *(volatile long *)exposed == 0) MPI_Win_sync(window);
    long old;
    if (rank + 1 < size) MPI_Compare_and_swap(&(long){exposed[0] + 1}, &(long){0}, &old, MPI_LONG, rank + 1, 0, window);
    MPI_Win_unlock_all(window);
    CHECK(exposed[0] == rank);
}

/* One datatype gathers a global, a local and the heap, at a target that is swapped out. */
static void scattered_variables(void) {
    static long global;
    long local = 100 + rank, *heap = malloc(sizeof *heap), fetched[3];
    long *variables[] = {&global, &local, heap};
    MPI_Aint own[3], theirs[3];
    MPI_Datatype all;
    MPI_Win dynamic;
    int next = (rank + 1) % size;
    global = rank, *heap = 200 + rank;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &dynamic);
    for (int i = 0; i < 3; i++) {
        MPI_Win_attach(dynamic, variables[i], sizeof(long));
        MPI_Get_address(variables[i], &own[i]);
    }
    MPI_Sendrecv(own, 3, MPI_AINT, (rank + size - 1) % size, 0, theirs, 3, MPI_AINT, next, 0,
        MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Type_create_hindexed_block(3, 1, theirs, MPI_LONG, &all);
    MPI_Type_commit(&all);
    MPI_Win_fence(0, dynamic);
    MPI_Get(fetched, 3, MPI_LONG, next, 0, 1, all, dynamic);
    MPI_Win_fence(0, dynamic);
    for (int i = 0; i < 3; i++) CHECK(fetched[i] == 100 * i + next);
    MPI_Win_free(&dynamic);
}

static void make_mistake(const char *name) {
    MPI_Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    if (!strcmp(name, "range")) {
        MPI_Win_fence(0, window);
        MPI_Put(values, 2, MPI_LONG, 1, LARGE - 1, 2, MPI_LONG, window);
    } else if (!strcmp(name, "epoch")) {
        MPI_Get(values, 1, MPI_LONG, 1, 0, 1, MPI_LONG, window);
    } else if (!strcmp(name, "detached")) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
        MPI_Win_attach(window, exposed, 8);
        MPI_Win_lock_all(0, window);
        MPI_Put(values, 2, MPI_LONG, rank, (MPI_Aint)exposed, 2, MPI_LONG, window);
    } else if (!strcmp(name, "locks")) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, !rank, 0, window);
    } else {
        MPI_Win_start(world, 0, window);
    }
}

int main(int argc, char **argv) {
    start();
    MPI_Win_create(exposed, sizeof exposed, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    if (argc > 1) make_mistake(argv[1]);
    locks_exclude();
    accumulates_keep_their_order();
    spinning_ends();
    scattered_variables();
    MPI_Win_free(&window);
    return MPI_Finalize();
}
