/* Workloads for timing windows, datatypes and files. Usage: speed NAME REPEATS */
#include "check.h"

#define REPEAT for (int i = 0; i < repeats; i++)
static int repeats, next, previous;

static unsigned random_bits(void) {
    static unsigned state;
    return (state = state * 1664525 + 1013904223 + 2 * rank) >> 8;
}

static void one_sided(const char *name) {
    long *memory = calloc(2048, sizeof(long)), one = 1, old;
    MPI_Win window;
    MPI_Win_create(memory, 1024 * sizeof(long), sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    if (!strcmp(name, "counter")) {
        REPEAT {
            MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
            MPI_Fetch_and_op(&one, &old, MPI_LONG, 0, 0, MPI_SUM, window);
            MPI_Win_unlock(0, window);
        }
    } else if (!strcmp(name, "halo")) {
        MPI_Win_fence(0, window);
        REPEAT {
            MPI_Put(memory + 1024, 64, MPI_LONG, next, 0, 64, MPI_LONG, window);
            MPI_Put(memory + 1024, 64, MPI_LONG, previous, 64, 64, MPI_LONG, window);
            MPI_Win_fence(0, window);
        }
    } else {
        CHECK(!strcmp(name, "updates"));
        MPI_Win_fence(0, window);
        REPEAT MPI_Accumulate(&one, 1, MPI_LONG, random_bits() % size, i % 1024, 1, MPI_LONG, MPI_SUM, window);
        MPI_Win_fence(0, window);
    }
    MPI_Win_free(&window);
}

/* Passes elements round a ring. They span less than 4 MiB. */
static void shift(int count, MPI_Datatype type) {
    char *memory = calloc(2, 4 << 20);
    MPI_Type_commit(&type);
    REPEAT MPI_Sendrecv(memory, count, type, next, 0, memory + (4 << 20), count, type, previous, 0,
        MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Writes and reads a matrix of 1,024 columns, dealt in strips. */
static void strips(void) {
    int width = 1024 / size;
    double *strip = calloc(width * repeats, sizeof(double));
    MPI_Datatype type;
    MPI_File file;
    MPI_Type_create_subarray(2, (int[]){repeats, 1024}, (int[]){repeats, width}, (int[]){0, rank * width},
        MPI_ORDER_C, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    CHECK(!MPI_File_open(MPI_COMM_WORLD, "strips.dat",
        MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
    MPI_File_set_view(file, 0, MPI_DOUBLE, type, "native", MPI_INFO_NULL);
    MPI_File_write_all(file, strip, width * repeats, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, 0, strip, width * repeats, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

int main(int argc, char **argv) {
    MPI_Datatype type;
    start();
    CHECK(argc == 3);
    repeats = atoi(argv[2]), next = (rank + 1) % size, previous = (rank + size - 1) % size;
    if (!strcmp(argv[1], "vector")) {
        MPI_Type_vector(65536, 1, 4, MPI_DOUBLE, &type);
        shift(1, type);
    } else if (!strcmp(argv[1], "struct")) {
        MPI_Type_create_struct(3, (int[]){1, 3, 2}, (MPI_Aint[]){0, 8, 40},
            (MPI_Datatype[]){MPI_INT, MPI_DOUBLE, MPI_SHORT}, &type);
        shift(20000, type);
    } else if (!strcmp(argv[1], "strips")) {
        strips();
    } else {
        one_sided(argv[1]);
    }
    return MPI_Finalize();
}
