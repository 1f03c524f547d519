/* Ranks or threads take one lock in turn.
 *
 *     locks KIND BEFORE HOLDING BEFORE HOLDING...
 *
 * Each works for its own milliseconds before it asks for the lock, and then while it holds it. */
#include <maquette.h>
#include <mpi.h>
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char **words;

static void work(int who, int holds) {
    char name[32];
    sprintf(name, "%s %d", holds ? "holding" : "before", who);
    maquette_region_begin(name);
    maquette_work_seconds(1e-3 * atoi(words[2 + 2 * who + holds]));
    maquette_region_end();
}

static void between_ranks(void) {
    int rank, cell;
    MPI_Win window;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    work(rank, 0);
    if (rank == 1 && !strcmp(words[1], "window-all")) {
        MPI_Win_lock_all(0, window);
        work(rank, 1);
        MPI_Win_unlock_all(window);
    } else {
        MPI_Win_lock(rank == 1 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 0, 0, window);
        work(rank, 1);
        MPI_Win_unlock(0, window);
    }
    MPI_Win_free(&window);
}

static void between_threads(const char *kind, int count) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
    omp_lock_t lock;
    omp_init_lock(&lock);
    if (!strcmp(kind, "ordered")) {
#pragma omp parallel for ordered schedule(static, 1) num_threads(count)
        for (int me = 0; me < count; me++) {
            work(me, 0);
#pragma omp ordered
            work(me, 1);
        }
        return;
    }
#pragma omp parallel num_threads(count)
    {
        int me = omp_get_thread_num();
        work(me, 0);
        if (!strcmp(kind, "mutex")) {
            pthread_mutex_lock(&mutex);
            work(me, 1);
            pthread_mutex_unlock(&mutex);
        } else if (!strcmp(kind, "rwlock")) {
            pthread_rwlock_wrlock(&rwlock);
            work(me, 1);
            pthread_rwlock_unlock(&rwlock);
        } else if (!strcmp(kind, "omp-lock")) {
            omp_set_lock(&lock);
            work(me, 1);
            omp_unset_lock(&lock);
        } else {
#pragma omp critical
            work(me, 1);
        }
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    words = argv;
    if (!strncmp(argv[1], "window", 6))
        between_ranks();
    else
        between_threads(argv[1], (argc - 2) / 2);
    return MPI_Finalize();
}
