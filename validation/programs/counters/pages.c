/* Rank 0 touches 5,000 fresh pages, in bursts that alternate with its idle neighbours'. */
#include <mpi.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ROUNDS = 50, PAGES_PER_ROUND = 100 };

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    size_t page = sysconf(_SC_PAGESIZE), size = ROUNDS * PAGES_PER_ROUND * page;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, size, MADV_NOHUGEPAGE);
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; rank == 0 && i < PAGES_PER_ROUND; i++)
            ((volatile char *)memory)[(round * PAGES_PER_ROUND + i) * page] = 1;
        MPI_Barrier(MPI_COMM_WORLD);
    }
    /* The simulator touches as many pages again to deliver this, and no rank must be charged. */
    if (rank == 0)
        MPI_Send(memory, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    if (rank == 1)
        MPI_Recv(memory, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
    return 0;
}
