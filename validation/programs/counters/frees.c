/* Frees shared and ordinary memory by each other's functions, as SimGrid allows. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    for (size_t size = 16; size <= 1 << 24; size *= 32) {
        char *shared = SMPI_SHARED_MALLOC(size), *partial = SMPI_PARTIAL_SHARED_MALLOC(size, ((size_t[]){0, size}), 1);
        char *plain = realloc(malloc(8), size);
        MPI_Barrier(MPI_COMM_WORLD);
        shared[size - 1] = partial[size - 1] = plain[size - 1] = 1;
        if (argc > 1 && !strcmp(argv[1], "realloc")) shared = realloc(shared, 2 * size);
        free(shared);
        free(partial);
        SMPI_SHARED_FREE(plain);
    }
    return MPI_Finalize();
}
