/* The calls that calls.c lacks, none of which depends on timing. It needs at least four ranks. */
#include <mpi.h>
#include <stddef.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define N 20000
static double in[8 * N], out[8 * N];
static int rank, size, next, previous;

static void work(void) {
    for (int i = 0; i < 200 * (rank + 1); i++) out[i] = in[i] * 2 + i;
}

static MPI_Group only(int member) {
    MPI_Group world, one;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, &member, &one);
    return one;
}

static void windows(void) {
    MPI_Win window;
    MPI_Win_create(in, sizeof in, 8, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(out, N, MPI_DOUBLE, next, 0, N, MPI_DOUBLE, window);
    MPI_Get(out + N, 50, MPI_DOUBLE, previous, N, 50, MPI_DOUBLE, window);
    MPI_Accumulate(out, 9, MPI_DOUBLE, 0, 2 * N, 9, MPI_DOUBLE, MPI_MAX, window);
    work();
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Win_post(only(previous), 0, window);
    MPI_Win_start(only(next), 0, window);
    MPI_Put(out, 700, MPI_DOUBLE, next, 0, 700, MPI_DOUBLE, window);
    MPI_Win_complete(window);
    MPI_Win_wait(window);
    MPI_Win_free(&window);
}

static void files(void) {
    MPI_File file;
    MPI_Request request;
    MPI_Offset length;
    MPI_File_open(WORLD, "no/such/file", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    MPI_File_open(WORLD, "data", MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_write_ordered(file, out, 100 + rank, MPI_DOUBLE, IGNORE);
    MPI_File_write_shared(file, out, 10, MPI_DOUBLE, IGNORE);
    MPI_File_set_view(file, 0, MPI_DOUBLE, MPI_DOUBLE, "native", MPI_INFO_NULL);
    MPI_File_write_at_all(file, rank * N, out, N, MPI_DOUBLE, IGNORE);
    MPI_File_sync(file);
    MPI_File_set_atomicity(file, 1);
    MPI_File_iread_at(file, next * N, in, 3000, MPI_DOUBLE, &request);
    work();
    MPI_Wait(&request, IGNORE);
    MPI_File_read_all_begin(file, in, 40, MPI_DOUBLE);
    MPI_File_read_all_end(file, in, IGNORE);
    MPI_File_get_size(file, &length);
    MPI_File_close(&file);
}

static void between(void) {
    MPI_Comm half, across, merged, part;
    MPI_Request request;
    int own, local, high = rank % 2;
    MPI_Comm_split(WORLD, high, 0, &half);
    MPI_Comm_rank(half, &own);
    MPI_Comm_size(half, &local);
    MPI_Intercomm_create(half, 0, WORLD, !high, 7, &across);
    int root = high ? 1 : own == 1 ? MPI_ROOT : MPI_PROC_NULL;
    MPI_Bcast(in, N, MPI_DOUBLE, root, across);
    MPI_Reduce(out, in, 900, MPI_DOUBLE, MPI_MAX, root, across);
    MPI_Gather(out, 30, MPI_DOUBLE, in, 30, MPI_DOUBLE, root, across);
    MPI_Scatter(out, 30, MPI_DOUBLE, in, 30, MPI_DOUBLE, root, across);
    MPI_Allgather(out, 20, MPI_DOUBLE, in, 20, MPI_DOUBLE, across);
    MPI_Reduce_scatter_block(out, in, 600 / local, MPI_DOUBLE, MPI_MAX, across);
    MPI_Ialltoall(out, 500, MPI_DOUBLE, in, 500, MPI_DOUBLE, across, &request);
    work();
    MPI_Wait(&request, IGNORE);
    if (own == 0) MPI_Sendrecv(out, 80, MPI_DOUBLE, 0, 0, in, 80, MPI_DOUBLE, 0, 0, across, IGNORE);
    MPI_Comm_split(across, own % 2, 0, &part);
    MPI_Barrier(part);
    MPI_Intercomm_merge(across, high, &merged);
    MPI_Bcast(in, 100, MPI_DOUBLE, 1, merged);
    MPI_Comm_disconnect(&across);
}

static void neighbours(void) {
    MPI_Comm graph, ring, copy;
    MPI_Group group;
    MPI_Request request;
    int one = 1;
    MPI_Dist_graph_create(WORLD, 1, &rank, &one, &next, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
    MPI_Neighbor_allgather(out, N, MPI_DOUBLE, in, N, MPI_DOUBLE, graph);
    MPI_Cart_create(WORLD, 1, &size, &one, 0, &ring);
    MPI_Neighbor_alltoall_init(out, 300, MPI_DOUBLE, in, 300, MPI_DOUBLE, ring, MPI_INFO_NULL, &request);
    for (int i = 0; i < 2; i++) MPI_Start(&request), work(), MPI_Wait(&request, IGNORE);
    MPI_Request_free(&request);
    MPI_Comm_idup(WORLD, &copy, &request);
    MPI_Wait(&request, IGNORE);
    MPI_Allreduce_init(out, in, 4000, MPI_DOUBLE, MPI_MAX, copy, MPI_INFO_NULL, &request);
    for (int i = 0; i < 2; i++) MPI_Start(&request), work(), MPI_Wait(&request, IGNORE);
    MPI_Request_free(&request);
    MPI_Comm_group(WORLD, &group);
    MPI_Comm_create_group(WORLD, group, 3, &copy);
    MPI_Barrier(copy);
    MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &copy);
    MPI_Barrier(copy);
}

static void requests(void) {
    MPI_Request pair[2];
    MPI_Message message;
    MPI_Psend_init(out, 4, N / 4, MPI_DOUBLE, next, 1, WORLD, MPI_INFO_NULL, &pair[0]);
    MPI_Precv_init(in, 2, N / 2, MPI_DOUBLE, previous, 1, WORLD, MPI_INFO_NULL, &pair[1]);
    for (int round = 0; round < 2; round++) {
        MPI_Startall(2, pair);
        for (int part = 0; part < 4; part++) work(), MPI_Pready(part, pair[0]);
        MPI_Waitall(2, pair, MPI_STATUSES_IGNORE);
    }
    MPI_Request_free(&pair[0]), MPI_Request_free(&pair[1]);
    MPI_Isend(out, N, MPI_DOUBLE, next, 2, WORLD, &pair[0]);
    MPI_Mprobe(previous, 2, WORLD, &message, IGNORE);
    MPI_Mrecv(in, N, MPI_DOUBLE, &message, IGNORE);
    MPI_Grequest_start(NULL, NULL, NULL, NULL, &pair[1]);
    MPI_Grequest_complete(pair[1]);
    MPI_Waitall(2, pair, MPI_STATUSES_IGNORE);
    MPI_Isendrecv(out, N, MPI_DOUBLE, next, 3, in, N, MPI_DOUBLE, previous, 3, WORLD, &pair[0]);
    work();
    MPI_Wait(&pair[0], IGNORE);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    windows(), files(), between(), neighbours(), requests();
    return MPI_Finalize();
}
