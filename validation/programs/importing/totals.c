/* Makes each kind of collective, in place if there is an argument, and prints it as Score-P would record
 * it: `rank call operation root sent received request`. totals.py makes an archive of that.
 * Score-P adds up the blocks that would go straight from each rank to each other, and to itself unless in place. */
#include <mpi.h>
#include <stdio.h>

static double a[200000], b[200000];
static int in_place, counts[64], starts[64], mine[64];

/* `doubles` go from rank `from` to rank `to`. */
#define TELL(call, operation, root, request, doubles) \
  do { \
    long sent = 0, received = 0; \
    for (int from = 0; from < size; from++) \
      for (int to = 0; to < size; to++) { \
        long bytes = from == to && same ? 0 : 8L * (doubles); \
        sent += from == rank ? bytes : 0; \
        received += to == rank ? bytes : 0; \
      } \
    printf("%d %s %s %d %ld %ld %d\n", rank, call, operation, root, sent, received, request); \
  } while (0)

static void collectives(MPI_Comm comm) {
  int rank, size, same = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  for (int i = 0; i < size; i++) counts[i] = 100 * (i + 1), starts[i] = 1000 * i, mine[i] = 100 * (rank + 1);
  MPI_Bcast(a, 9001, MPI_DOUBLE, 1, comm);
  TELL("MPI_Bcast", "BCAST", 1, 0, from == 1 ? 9001 : 0);
  MPI_Alltoallv(a, counts, starts, MPI_DOUBLE, b, mine, starts, MPI_DOUBLE, comm);
  TELL("MPI_Alltoallv", "ALLTOALLV", -1, 0, counts[to]);

  same = in_place;
  void *all = same ? MPI_IN_PLACE : a, *rooted = rank == 1 ? all : a;
  MPI_Reduce(rooted, b, 701, MPI_DOUBLE, MPI_SUM, 1, comm);
  TELL("MPI_Reduce", "REDUCE", 1, 0, to == 1 ? 701 : 0);
  MPI_Allreduce(all, b, 3001, MPI_DOUBLE, MPI_SUM, comm);
  TELL("MPI_Allreduce", "ALLREDUCE", -1, 0, 3001);
  MPI_Scan(all, b, 300, MPI_DOUBLE, MPI_SUM, comm);
  TELL("MPI_Scan", "SCAN", -1, 0, from <= to ? 300 : 0);
  MPI_Exscan(all, b, 400, MPI_DOUBLE, MPI_SUM, comm);
  TELL("MPI_Exscan", "EXSCAN", -1, 0, from < to ? 400 : 0);
  MPI_Gather(rooted, 500, MPI_DOUBLE, b, 500, MPI_DOUBLE, 1, comm);
  TELL("MPI_Gather", "GATHER", 1, 0, to == 1 ? 500 : 0);
  MPI_Scatter(b, 600, MPI_DOUBLE, rooted, 600, MPI_DOUBLE, 1, comm);
  TELL("MPI_Scatter", "SCATTER", 1, 0, from == 1 ? 600 : 0);
  MPI_Allgather(all, 809, MPI_DOUBLE, b, 809, MPI_DOUBLE, comm);
  TELL("MPI_Allgather", "ALLGATHER", -1, 0, 809);
  MPI_Reduce_scatter_block(all, b, 907, MPI_DOUBLE, MPI_SUM, comm);
  TELL("MPI_Reduce_scatter_block", "REDUCE_SCATTER_BLOCK", -1, 0, 907);
  MPI_Scatterv(b, counts, starts, MPI_DOUBLE, rooted, counts[rank], MPI_DOUBLE, 1, comm);
  TELL("MPI_Scatterv", "SCATTERV", 1, 0, from == 1 ? counts[to] : 0);
  MPI_Reduce_scatter(all, b, counts, MPI_DOUBLE, MPI_SUM, comm);
  TELL("MPI_Reduce_scatter", "REDUCE_SCATTER", -1, 0, counts[to]);

  /* Ranks finish these two in different orders. */
  MPI_Request requests[2];
  MPI_Igatherv(rooted, counts[rank], MPI_DOUBLE, b, counts, starts, MPI_DOUBLE, 1, comm, &requests[0]);
  TELL("MPI_Igatherv", "-", -1, 1, 0);
  MPI_Iallgatherv(all, counts[rank], MPI_DOUBLE, b + 100000, counts, starts, MPI_DOUBLE, comm, &requests[1]);
  TELL("MPI_Iallgatherv", "-", -1, 2, 0);
  for (int turn = rank; turn < rank + 2; turn++) {
    MPI_Wait(&requests[turn % 2], MPI_STATUS_IGNORE);
    if (turn % 2)
      TELL("MPI_Wait", "ALLGATHERV", -1, 2, counts[from]);
    else
      TELL("MPI_Wait", "GATHERV", 1, 1, to == 1 ? counts[from] : 0);
  }
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  in_place = argc > 1;
  collectives(MPI_COMM_WORLD);
  MPI_Finalize();
}
