/* Thread t does 2,000 (t + 1) floating-point operations in a loop, and counts them with PAPI. */
#include <mpi.h>
#include <omp.h>
#include <papi.h>
#include <pthread.h>
#include <stdio.h>

enum { N = 1000, THREADS = 4 };
static double x[THREADS][N], y[THREADS][N];
static long long counted[THREADS];

static void sweep(int thread)
{
    for (int i = 0; i < N; i++)
        y[thread][i] += 1.5 * x[thread][i];
    __asm__ volatile("" : : "r"(x), "r"(y) : "memory");
}

int main(int argc, char **argv)
{
    int provided, sets[THREADS];
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    PAPI_library_init(PAPI_VER_CURRENT);
    PAPI_thread_init(pthread_self);
#pragma omp parallel num_threads(THREADS)
    {
        int *set = &sets[omp_get_thread_num()];
        *set = PAPI_NULL;
        PAPI_create_eventset(set);
        PAPI_add_event(*set, PAPI_DP_OPS);
        PAPI_start(*set);
    }
#pragma omp parallel num_threads(THREADS)
    {
        int thread = omp_get_thread_num();
        PAPI_hl_region_begin("sweeps");
        for (int round = 0; round < THREADS; round++) {
            if (round <= thread)
                sweep(thread);
#pragma omp barrier
        }
        PAPI_hl_region_end("sweeps");
    }
#pragma omp parallel num_threads(THREADS)
    PAPI_stop(sets[omp_get_thread_num()], &counted[omp_get_thread_num()]);
    printf("%lld %lld %lld %lld\n", counted[0], counted[1], counted[2], counted[3]);
    MPI_Finalize();
    return 0;
}
