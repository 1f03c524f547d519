/* Small pieces of work whose counts are known. Usage: PROGRAM PIECE N */
#include <immintrin.h>
#include <math.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define PIECE __attribute__((noinline)) static void

/* Far more than 32 KiB, so each rank also runs its own copy of the code. */
_Alignas(4096) static char from[1 << 22], to[1 << 22];
static volatile double sink = 1;
static int rank;

PIECE repeat(long n) {
    char *source = from, *target = to;
    __asm__ volatile("rep movsb" : "+S"(source), "+D"(target), "+c"(n) : : "memory");
}

PIECE scan(long n) {
    char *at = from;
    long left = -1;
    from[n] = 1;
    __asm__ volatile("repne scasb" : "+D"(at), "+c"(left) : "a"(1) : "memory", "cc");
}

PIECE extended(long n) {
    long double x = sink;
    for (long i = 0; i < n; i++)
        x = x * 0.3L + 1 / x;
    sink = x;
}

/* Of each four lanes, three read lines of their own and one is masked. */
__attribute__((target("avx2"))) PIECE gather(long n) {
    __m256d all = _mm256_setzero_pd(), mask = _mm256_set_pd(-1, 0, -1, -1);
    for (int i = 0; i < n; i++) {
        __m128i lines = _mm_add_epi32(_mm_set1_epi32(-32 * i), _mm_set_epi32(0, -8, -16, -24));
        all = _mm256_or_pd(all, _mm256_mask_i32gather_pd(all, (double *)(from + (1 << 21)), lines, mask, 8));
    }
    sink = all[0];
}

PIECE opaque(long n) {
    for (long i = 0; i < n; i++)
        __asm__ volatile(".rept 3\n nop\n .endr\n .pushsection .rodata\n .byte 1\n .popsection");
}

PIECE copy(long n) { memcpy(to, from, n); }

PIECE exponentials(long n) {
    for (long i = 0; i < n; i++)
        sink = exp(-sink);
}

static void add(void *in, void *out, int *count, MPI_Datatype *type) {
    for (int i = 0; i < *count; i++)
        ((double *)out)[i] += ((double *)in)[i];
}

/* Rank r does (r + 1)·n flops and sweeps (r + 1)·4 KiB, ten times. The operator's flops are the rank's too. */
PIECE uneven(long n) {
    MPI_Op sum;
    MPI_Op_create(add, 1, &sum);
    for (int round = 0; round < 10; round++) {
        for (long i = 0; i < (rank + 1) * n; i++)
            sink += ((volatile char *)from)[i * 64 % ((rank + 1) * 4096)];
        double mine = sink;
        MPI_Allreduce(MPI_IN_PLACE, &mine, 1, MPI_DOUBLE, sum, MPI_COMM_WORLD);
    }
}

static volatile long interruptions;

static void interrupt(int signal) {
    for (int i = 0; i < 50; i++)
        to[i * 64] += from[i * 128] + signal;
    interruptions++;
}

/* A counted signal handler must not disturb the code that it interrupts. */
PIECE interrupted(long n) {
    struct sigaction action = {.sa_handler = interrupt};
    struct itimerspec often = {{0, 50000}, {0, 50000}};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    int timer;
    sigaction(SIGUSR1, &action, NULL);
    syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer);
    syscall(SYS_timer_settime, timer, 0, &often, NULL);
    while (interruptions < n) {
        long sum = 0;
        for (long i = 0; i < 1000; i++) {
            extended(1);
            sum += i + ((volatile char *)from)[i];
        }
        if (sum != 499500)
            abort();
    }
    syscall(SYS_timer_delete, timer);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(long);
    } pieces[] = {{"repeat", repeat}, {"scan", scan},     {"extended", extended},
                  {"gather", gather}, {"opaque", opaque}, {"exponentials", exponentials},
                  {"copy", copy},     {"uneven", uneven}, {"interrupted", interrupted}};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int piece = 0;
    while (strcmp(pieces[piece].name, argv[1]))
        piece++;
    pieces[piece].run(atol(argv[2]));
    MPI_Finalize();
    return 0;
}
