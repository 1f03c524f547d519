/* Counts its own floating-point operations, which are known: 2 for each element of each sweep. */
#include <mpi.h>
#include <papi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MUST(call) ((call) == PAPI_OK ? (void)0 : (fprintf(stderr, "failed: %s\n", #call), exit(1)))

enum { N = 1000 };
static double x[N], y[N];

__attribute__((noinline)) static void sweep(int times)
{
    for (int t = 0; t < times; t++) {
        for (int i = 0; i < N; i++)
            y[i] += 1.5 * x[i];
        __asm__ volatile("" : : "r"(x), "r"(y) : "memory");
    }
}

int main(int argc, char **argv)
{
    int rank, set = PAPI_NULL;
    long long read[2], sum[2] = {7, 0}, last[2], operations;
    float real, process, rate;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MUST(PAPI_library_init(PAPI_VER_CURRENT) - PAPI_VER_CURRENT);
    MUST(PAPI_create_eventset(&set));
    MUST(PAPI_add_event(set, PAPI_DP_OPS));
    MUST(PAPI_add_named_event(set, "PAPI_SP_OPS"));

    sweep(100);
    MUST(PAPI_start(set));
    sweep(rank + 1);
    MPI_Barrier(MPI_COMM_WORLD);
    MUST(PAPI_read(set, read));
    sweep(10);
    MUST(PAPI_accum(set, sum));
    sweep(3);
    MUST(PAPI_stop(set, last));

    long long start = PAPI_get_real_usec(), virtual_start = PAPI_get_virt_usec();
    sleep(100);
    long long slept = PAPI_get_real_usec() - start, computed = PAPI_get_virt_usec() - virtual_start;

    MUST(PAPI_flops_rate(PAPI_FP_OPS, &real, &process, &operations, &rate));
    MUST(PAPI_hl_region_begin("outer"));
    sweep(2);
    MUST(PAPI_hl_region_begin("inner \"part\""));
    sweep(rank + 5);
    MUST(PAPI_hl_region_end("inner \"part\""));
    MUST(PAPI_hl_read("outer"));
    sweep(1);
    MUST(PAPI_hl_region_end("outer"));
    MUST(PAPI_flops_rate(PAPI_FP_OPS, &real, &process, &operations, &rate));

    printf("%d: %lld %lld %lld %lld %lld, %lld s, %lld s\n", rank, read[0], read[1], sum[0], last[0], operations,
           slept / 1000000, computed / 1000000);
    MPI_Finalize();
    return 0;
}
