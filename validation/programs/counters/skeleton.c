/* Stands in for a larger program. Prints the simulated seconds of each part. */
#include <maquette.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static double lap(void)
{
    static double last;
    double before = last;
    return (last = MPI_Wtime()) - before;
}

int main(int argc, char **argv)
{
    int rank, i, ran = 0, pooled = 0, settled = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    lap();
    smpi_execute_flops(2e9);
    SMPI_SAMPLE_FLOPS(1e9) { ran = -1000; }
    double flops = lap();
    smpi_execute(0.25);
    maquette_work_seconds(0.5);
    maquette_count("cells", 10 + rank);
    double seconds = lap();

    /* The first four trips take 1, 2, 3 and 4 ms, so all 1,000 take 2.5 s. */
    SMPI_SAMPLE_LOCAL(i = 0, i < 1000, i++, 4, -1) {
        maquette_work((i + 1) * 1e6, 0);
        ran++;
    }
    double local = lap();
    SMPI_SAMPLE_LOCAL(int j = 0, j < 100, j++, 50, 0.01) {
        smpi_execute_flops(1e6);
        settled++;
    }
    for (int turn = 0; turn < 2; turn++) {
        if (turn == (rank > 0)) {
            SMPI_SAMPLE_GLOBAL(int j = 0, j < 100, j++, 10, 0) {
                smpi_execute_flops(1e6);
                pooled++;
            }
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }

    /* Far more than the machine has. */
    size_t huge = (size_t)200 << 30, offsets[] = {4096, 8 << 20};
    char *a = SMPI_SHARED_MALLOC(huge), *b = SMPI_SHARED_MALLOC(huge);
    char *partial = SMPI_PARTIAL_SHARED_MALLOC(offsets[1] + 1, offsets, 1);
    partial[0] = partial[offsets[1]] = (char)rank;
    a[huge - 1] = b[huge - 1] = 1;
    memset(a, 0x55, 64 << 20);
    MPI_Bcast(b, 1 << 20, MPI_BYTE, 0, MPI_COMM_WORLD);
    int intact = a != b && partial[0] == (char)rank && partial[offsets[1]] == (char)rank;
    SMPI_SHARED_FREE(a);
    SMPI_SHARED_FREE(b);
    SMPI_SHARED_FREE(partial);

    printf("%d: %.4f %.4f %.4f s; %d of %d trips, %d, %d; intact %d\n", rank, flops, seconds, local, ran, i, settled,
           pooled, intact);
    MPI_Finalize();
    return 0;
}
