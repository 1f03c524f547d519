/* Prints OpenMP's control variables as they are set, for comparison with libgomp. */
#include <omp.h>
#include <stdio.h>

static void show(const char *after)
{
    omp_sched_t kind;
    int chunk;
    omp_get_schedule(&kind, &chunk);
    printf("%s: schedule %x,%d threads %d limit %d levels %d nested %d dynamic %d cancellation %d\n", after, kind,
           chunk, omp_get_max_threads(), omp_get_thread_limit(), omp_get_max_active_levels(), omp_get_nested(),
           omp_get_dynamic(), omp_get_cancellation());
}

#define AFTER(call) (call, show(#call))

int main(int argc, char **argv)
{
    show("the start");
    AFTER(omp_set_dynamic(0));
    /* The first thread's inner team gets what the limit leaves. */
#pragma omp parallel num_threads(3)
#pragma omp master
#pragma omp parallel num_threads(3)
#pragma omp master
    printf("teams of %d and %d\n", omp_get_team_size(1), omp_get_team_size(2));
    AFTER(omp_set_schedule(omp_sched_dynamic, 0));
    AFTER(omp_set_schedule(omp_sched_static, -3));
    AFTER(omp_set_schedule(omp_sched_guided | omp_sched_monotonic, 5));
    AFTER(omp_set_schedule(omp_sched_auto, 9));
    AFTER(omp_set_schedule(77, 2));
    AFTER(omp_set_num_threads(-1));
    AFTER(omp_set_max_active_levels(1000));
    AFTER(omp_set_max_active_levels(-1));
    AFTER(omp_set_max_active_levels(0));
    AFTER(omp_set_nested(0));
    AFTER(omp_set_nested(1));
#pragma omp parallel num_threads(2)
    {
#pragma omp cancel parallel if (argc > 1)
    }
    return 0;
}
