/* Drives the mock's processor. In each of 5,000 bursts, rank 0 takes 997 steps and rank 1 idles for 211 ticks. */
#include <fcntl.h>
#include <mpi.h>
#include <sys/mman.h>

int main(int argc, char **argv) {
    struct { long long ticks, steps; } *pmu = mmap(0, 16, PROT_READ | PROT_WRITE, MAP_SHARED, open("pmu", O_RDWR), 0);
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int burst = 0; burst < 5000; burst++) {
        pmu->ticks += rank ? 211 : 997;
        pmu->steps += rank ? 0 : 997;
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
