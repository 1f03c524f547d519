/* Times collective calls that `each.c` leaves out, or the named ones. Each starts at a whole second, with
 * rank r late by r microseconds. Prints the mean of the ranks' times.  Usage: timed COUNT [CALL...] */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, size, wanted_count;
static char **wanted;
static double start;

static int begin(const char *call) {
  int is_wanted = wanted_count == 0;
  for (int i = 0; i < wanted_count; i++) is_wanted |= strcmp(wanted[i], call) == 0;
  if (!is_wanted) return 0;
  start = 10 * ((int)(MPI_Wtime() / 10) + 1);
  usleep((start - MPI_Wtime()) * 1e6 + rank + 0.5);
  return 1;
}

static void end(const char *call) {
  double elapsed = MPI_Wtime() - start, all[size], sum = 0;
  usleep((5 - elapsed) * 1e6);
  int counts[size], starts[size];
  for (int peer = 0; peer < size; peer++) counts[peer] = 1, starts[peer] = peer;
  MPI_Gatherv(&elapsed, 1, MPI_DOUBLE, all, counts, starts, MPI_DOUBLE, 0, MPI_COMM_WORLD);
  if (rank != 0) return;
  for (int peer = 0; peer < size; peer++) sum += all[peer];
  printf("%s in %.9e\n", call, sum / size);
}

#define TIME(name, call) \
  if (begin(name)) call, end(name)
#define TIME_AND_WAIT(name, call) TIME(name, (call, MPI_Wait(&request, MPI_STATUS_IGNORE)))

static void leave(void *input, void *inout, int *count, MPI_Datatype *type) {
  (void)input, (void)inout, (void)count, (void)type;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm world = MPI_COMM_WORLD, made, grid;
  MPI_Comm_rank(world, &rank);
  MPI_Comm_size(world, &size);
  wanted = argv + 2, wanted_count = argc - 2;
  int n = atoi(argv[1]), root = size / 2, counts[size], paired[size], next[size], previous[size], starts[size];
  for (int peer = 0; peer < size; peer++) {
    counts[peer] = n - peer % 3 * n / 3;
    paired[peer] = n - (peer + rank) % 3 * n / 3;
    next[peer] = peer == (rank + 1) % size ? n : 0;
    previous[peer] = rank == (peer + 1) % size ? n : 0;
    starts[peer] = peer * n;
  }
  int *out = calloc((size_t)n * size + 1, sizeof(int)), *in = calloc((size_t)n * size + 1, sizeof(int));
  MPI_Datatype type = MPI_INT, derived;
  MPI_Type_contiguous(1, MPI_INT, &derived);
  MPI_Type_commit(&derived);
  MPI_Op sum = MPI_SUM, own;
  MPI_Op_create(leave, 1, &own);
  MPI_Request request;
  MPI_Group group;
  MPI_Comm_group(world, &group);

  TIME("barrier", MPI_Barrier(world));
  TIME("bcast", MPI_Bcast(in, n, type, root, world));
  TIME("gather", MPI_Gather(out, n, type, in, n, type, root, world));
  TIME("scatter", MPI_Scatter(out, n, type, in, n, type, root, world));
  TIME("allgather", MPI_Allgather(out, n, type, in, n, type, world));
  TIME("allgatherv", MPI_Allgatherv(out, counts[rank], type, in, counts, starts, type, world));
  TIME("alltoall", MPI_Alltoall(out, n, type, in, n, type, world));
  TIME("alltoallv", MPI_Alltoallv(out, paired, starts, type, in, paired, starts, type, world));
  TIME("reduce", MPI_Reduce(out, in, n, type, sum, root, world));
  TIME("allreduce", MPI_Allreduce(out, in, n, type, sum, world));
  TIME("reduce_scatter", MPI_Reduce_scatter(out, in, counts, type, sum, world));
  TIME("reduce_scatter_block", MPI_Reduce_scatter_block(out, in, n, type, sum, world));
  TIME("scan", MPI_Scan(out, in, n, type, sum, world));

  TIME("alltoall_in_place", MPI_Alltoall(MPI_IN_PLACE, n, type, in, n, type, world));
  TIME("sparse_alltoallv", MPI_Alltoallv(out, next, starts, type, in, previous, starts, type, world));
  TIME("derived_reduce", MPI_Reduce(out, in, n, derived, own, root, world));
  TIME("derived_allreduce", MPI_Allreduce(out, in, n, derived, own, world));

  TIME_AND_WAIT("ibarrier", MPI_Ibarrier(world, &request));
  TIME_AND_WAIT("ibcast", MPI_Ibcast(in, n, type, root, world, &request));
  TIME_AND_WAIT("igather", MPI_Igather(out, n, type, in, n, type, root, world, &request));
  TIME_AND_WAIT("iscatter", MPI_Iscatter(out, n, type, in, n, type, root, world, &request));
  TIME_AND_WAIT("iallgather", MPI_Iallgather(out, n, type, in, n, type, world, &request));
  TIME_AND_WAIT("ialltoall", MPI_Ialltoall(out, n, type, in, n, type, world, &request));
  TIME_AND_WAIT("ialltoallv", MPI_Ialltoallv(out, paired, starts, type, in, paired, starts, type, world, &request));
  TIME_AND_WAIT("ireduce", MPI_Ireduce(out, in, n, type, sum, root, world, &request));
  TIME_AND_WAIT("iallreduce", MPI_Iallreduce(out, in, n, type, sum, world, &request));
  TIME_AND_WAIT("ireduce_scatter", MPI_Ireduce_scatter(out, in, counts, type, sum, world, &request));
  TIME_AND_WAIT("ireduce_scatter_block", MPI_Ireduce_scatter_block(out, in, n, type, sum, world, &request));
  TIME_AND_WAIT("iscan", MPI_Iscan(out, in, n, type, sum, world, &request));

  int periodic = 1;
  TIME("comm_dup", MPI_Comm_dup(world, &made));
  TIME("comm_split", MPI_Comm_split(world, rank % 3, -rank, &made));
  TIME("comm_create", MPI_Comm_create(world, group, &made));
  TIME("comm_split_type", MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made));
  TIME("cart_create", MPI_Cart_create(world, 1, &size, &periodic, 0, &grid));
  MPI_Win window;
  if (wanted_count == 0) {
    TIME("win_create", MPI_Win_create(in, n * sizeof *in, sizeof *in, MPI_INFO_NULL, world, &window));
    TIME("win_fence", MPI_Win_fence(0, window));
    TIME("put", (MPI_Put(out, n, type, (rank + 1) % size, 0, n, type, window), MPI_Win_fence(0, window)));
    TIME("win_free", MPI_Win_free(&window));
  }
  return MPI_Finalize();
}
