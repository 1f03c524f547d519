/* Writes files for the test to read, and checks what reading them back gives. */
#include "check.h"

enum { ROWS = 50 };

static MPI_File create(MPI_Comm comm, const char *name) {
    MPI_File file;
    MPI_File_open(comm, name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    return file;
}

/* Each rank writes one column of a matrix of 0, 1, 2..., and reads past its end. */
static void columns(const char *representation) {
    long values[ROWS + 5];
    int count;
    MPI_Offset end;
    MPI_Status status;
    MPI_Datatype column;
    MPI_Type_create_subarray(1, &size, &(int){1}, &rank, MPI_ORDER_C, MPI_LONG, &column);
    MPI_Type_commit(&column);
    MPI_File file = create(MPI_COMM_WORLD, representation);
    MPI_File_set_view(file, 0, MPI_LONG, column, representation, MPI_INFO_NULL);
    MPI_Type_free(&column);
    for (int row = 0; row < ROWS; row++) values[row] = row * size + rank;
    MPI_File_write_all(file, values, ROWS, MPI_LONG, MPI_STATUS_IGNORE);

    MPI_File_seek(file, 0, MPI_SEEK_END);
    MPI_File_get_position(file, &end);
    MPI_File_read_at(file, 1, values, ROWS + 5, MPI_LONG, &status);
    MPI_Get_count(&status, MPI_LONG, &count);
    CHECK(end == ROWS && count == ROWS - 1);
    for (int row = 1; row < ROWS; row++) CHECK(values[row - 1] == row * size + rank);
    MPI_File_close(&file);
}

/* A representation of our own, in which a long takes two bytes. */
static int narrow(void *memory, MPI_Datatype type, int count, void *stored, MPI_Offset first, void *state) {
    for (int i = 0; i < count; i++) ((short *)stored)[i] = ((long *)memory)[first + i];
    return MPI_SUCCESS;
}

static int widen(void *memory, MPI_Datatype type, int count, void *stored, MPI_Offset first, void *state) {
    for (int i = 0; i < count; i++) ((long *)memory)[first + i] = ((short *)stored)[i];
    return MPI_SUCCESS;
}

static int two_bytes(MPI_Datatype type, MPI_Aint *extent, void *state) {
    *extent = 2;
    return MPI_SUCCESS;
}

/* Rank 0 deletes an old file late and without a barrier, which must not take the new one with it. */
static void ordered(void) {
    char text[32];
    pause_for(1e-3 * (size - rank));
    if (rank == 0) MPI_File_delete("ordered", MPI_INFO_NULL);
    MPI_File file = create(MPI_COMM_WORLD, "ordered");
    pause_for(1e-3 * (size - rank));
    MPI_File_write_ordered(file, text, sprintf(text, "%d,", rank), MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

/* All ranks hold a file of their own at once. */
static void one_each(void) {
    char name[32];
    sprintf(name, "own-%d", rank);
    MPI_File file = create(MPI_COMM_SELF, name);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_write(file, name, strlen(name), MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

static void forgive(MPI_File *file, int *code, ...) {
    *code = MPI_SUCCESS;
}

static void errors(void) {
    MPI_Errhandler lenient;
    MPI_File file;
    MPI_Comm world = MPI_COMM_WORLD;
    CHECK(class_of(MPI_File_open(world, "missing", MPI_MODE_RDONLY, MPI_INFO_NULL, &file)) == MPI_ERR_NO_SUCH_FILE);
    CHECK(class_of(MPI_File_open(world, "ordered", MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY,
        MPI_INFO_NULL, &file)) == MPI_ERR_FILE_EXISTS);
    MPI_File_open(world, "ordered", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    CHECK(class_of(MPI_File_write(file, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE)) == MPI_ERR_READ_ONLY);
    MPI_File_create_errhandler(forgive, &lenient);
    MPI_File_set_errhandler(file, lenient);
    CHECK(MPI_File_set_size(file, 0) == MPI_SUCCESS);
    MPI_File_close(&file);
}

int main(void) {
    start();
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_Register_datarep("narrow", widen, narrow, two_bytes, NULL);
    columns("native");
    columns("external32");
    columns("narrow");
    ordered();
    one_each();
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
    errors();
    return MPI_Finalize();
}
