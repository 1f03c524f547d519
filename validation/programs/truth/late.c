/* Rank 0 works for a second in the region "late", and rank 1 waits for it in the way that is named.
 * Rank 1 then works for a second. */
#include <maquette.h>
#include <mpi.h>
#include <string.h>

static char message[1 << 20], room[(1 << 20) + MPI_BSEND_OVERHEAD];

static void work(const char *name) {
    maquette_region_begin(name);
    maquette_work_seconds(1);
    maquette_region_end();
}

static void detach(int rank) {
    void *address;
    int size;
    if (rank == 0) {
        work("late");
        MPI_Recv(message, sizeof message, MPI_CHAR, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Buffer_attach(room, sizeof room);
        MPI_Bsend(message, sizeof message, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
        MPI_Buffer_detach(&address, &size);
        work("after");
    }
}

static void epoch(int rank, const char *way) {
    int peer = 1 - rank, is_origin = rank == !strcmp(way, "start"), is_over = 0;
    MPI_Group world, other;
    MPI_Win window;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &peer, &other);
    MPI_Win_create(message, 64, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    if (rank == 0)
        work("late");
    if (is_origin) {
        MPI_Win_start(other, 0, window);
        MPI_Win_complete(window);
    } else {
        MPI_Win_post(other, 0, window);
        if (strcmp(way, "test"))
            MPI_Win_wait(window);
        else
            while (!is_over)
                MPI_Win_test(window, &is_over);
    }
    if (rank == 1)
        work("after");
    MPI_Win_free(&window);
}

static void ordered_file(int rank) {
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, "ordered.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    if (rank == 0)
        work("late");
    MPI_File_write_ordered(file, message, 1, MPI_CHAR, MPI_STATUS_IGNORE);
    if (rank == 1)
        work("after");
    MPI_File_close(&file);
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (!strcmp(argv[1], "detach"))
        detach(rank);
    else if (!strcmp(argv[1], "file"))
        ordered_file(rank);
    else
        epoch(rank, argv[1]);
    return MPI_Finalize();
}
