/* Threads whose work is fixed beforehand. Which is last at a barrier changes if `odd` is sped up.
 * The argument is the number of rounds. */
#include <maquette.h>
#include <mpi.h>
#include <omp.h>
#include <pthread.h>
#include <stdlib.h>

static double values[4096];

static void *helper(void *unused) {
    maquette_work_seconds(2e-5);
    MPI_Barrier(MPI_COMM_WORLD);
    return unused;
}

int main(int argc, char **argv) {
    int provided, rounds = argc > 1 ? atoi(argv[1]) : 3;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    for (int round = 0; round < rounds; round++) {
#pragma omp parallel
        {
            int thread = omp_get_thread_num();
            maquette_region_begin(thread % 2 ? "odd" : "even");
            maquette_work_seconds(1e-5 * (thread % 2 ? 5 : 1 + thread));
            maquette_region_end();
#pragma omp for
            for (int i = 0; i < 4096; i++) values[i] += i * 0.5;
#pragma omp master
            MPI_Allreduce(MPI_IN_PLACE, values, 512, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
            maquette_work_seconds(4e-6 * thread);
#pragma omp barrier
            maquette_work_seconds(1e-6);
        }
    }
    if (argc > 2) {
        pthread_t other;
        pthread_create(&other, NULL, helper, NULL);
        maquette_work_seconds(3e-5);
        pthread_join(other, NULL);
    }
    return MPI_Finalize();
}
