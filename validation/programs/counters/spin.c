/* Each rank computes for 50 ms of processor time, then waits 200 ms in a system call that no one replaces. */
#define _GNU_SOURCE
#include <mpi.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* By the instruction itself, since the C library tells simulated time. */
static void kernel(long number, long first, void *second, void *third)
{
    register long fourth __asm__("r10") = 0;
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third), "r"(fourth) : "rcx", "r11", "memory");
}

static double processor_seconds(void)
{
    struct timespec now;
    kernel(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &now, NULL);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

int main(int argc, char **argv)
{
    struct timespec absence = {0, 200000000};
    MPI_Init(&argc, &argv);
    double start = MPI_Wtime();
    for (double end = processor_seconds() + 0.05; processor_seconds() < end;)
        ;
    kernel(SYS_clock_nanosleep, CLOCK_MONOTONIC, NULL, &absence);
    printf("%f\n", MPI_Wtime() - start);
    MPI_Finalize();
    return 0;
}
