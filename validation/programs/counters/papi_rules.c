/* Prints what PAPI answers to right and wrong calls, for comparison with the real library. */
#include <mpi.h>
#include <papi.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/mman.h>

#define SHOW(value) printf("%s = %lld\n", #value, (long long)(value))

static void touch(int hundreds)
{
    size_t size = hundreds * 100 * 4096;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, size, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < size; at += 4096)
        ((volatile char *)memory)[at] = 1;
}

int main(int argc, char **argv)
{
    int set = PAPI_NULL, taken = 3, state, code, codes[4], count = 4;
    long long values[2] = {0, 0};
    float times[3];
    char name[PAPI_MAX_STR_LEN];
    MPI_Init(&argc, &argv);
    SHOW(PAPI_is_initialized());
    SHOW(PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT);
    SHOW(PAPI_is_initialized());
    SHOW(PAPI_thread_init(pthread_self));
    SHOW(PAPI_is_initialized());
    SHOW(PAPI_get_opt(PAPI_CLOCKRATE, NULL) == PAPI_get_hardware_info()->cpu_max_mhz);
    SHOW(PAPI_get_opt(PAPI_MAX_CPUS, NULL) == PAPI_get_hardware_info()->ncpu);
    SHOW(offsetof(PAPI_hw_info_t, mhz));
    SHOW(PAPI_flops_rate(PAPI_TOT_INS, times, times + 1, values, times + 2));
    SHOW(PAPI_flips_rate(PAPI_FP_OPS, times, times + 1, values, times + 2));
    SHOW(PAPI_create_eventset(&taken));
    SHOW(PAPI_create_eventset(&set));
    SHOW(PAPI_start(77));
    SHOW(PAPI_add_named_event(set, "NO_SUCH_EVENT") < 0);
    SHOW(PAPI_event_name_to_code("perf::PAGE-FAULTS", &code));
    SHOW(PAPI_query_event(code));
    SHOW(PAPI_add_event(set, code));
    SHOW(PAPI_add_named_event(set, "perf::TASK-CLOCK"));
    SHOW(PAPI_num_events(set));
    SHOW(PAPI_list_events(set, codes, &count));
    SHOW(count * 10 + (codes[0] == code));
    SHOW(PAPI_event_code_to_name(PAPI_L2_DCM, name));
    puts(name);
    SHOW(PAPI_stop(set, values));
    SHOW(PAPI_start(set));
    SHOW(PAPI_start(set));
    SHOW(PAPI_state(set, &state));
    SHOW(state);
    SHOW(PAPI_cleanup_eventset(set));
    SHOW(PAPI_remove_event(set, code));
    touch(10);
    SHOW(PAPI_read(set, values));
    SHOW(values[0] / 100);
    touch(5);
    SHOW(PAPI_accum(set, values));
    SHOW(values[0] / 100);
    touch(2);
    SHOW(PAPI_reset(set));
    touch(3);
    SHOW(PAPI_stop(set, values));
    SHOW(values[0] / 100);
    SHOW(values[1] > 0);
    SHOW(PAPI_destroy_eventset(&set));
    SHOW(PAPI_remove_event(set, code));
    SHOW(PAPI_num_events(set));
    SHOW(PAPI_cleanup_eventset(set));
    SHOW(PAPI_destroy_eventset(&set));
    SHOW(set);
    MPI_Finalize();
    return 0;
}
