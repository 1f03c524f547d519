/* A little of everything, for traces. UNEVEN adds collectives with a size for each rank, HALVES adds
   communicators, and PLAIN leaves out the calls that EZTrace does not describe. */
#include <mpi.h>
#include <stdlib.h>

enum { MOST = 20000 };

static void collectives(MPI_Comm comm, double *a, double *b) {
  int rank, size, counts[64], starts[64], mine[64];
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  for (int i = 0; i < size; i++) {
    counts[i] = 100 * (i + 1);
    starts[i] = 1000 * i;
    mine[i] = 100 * (rank + 1);
  }
  MPI_Barrier(comm);
  MPI_Bcast(a, 9000, MPI_DOUBLE, 1, comm);
  MPI_Reduce(a, b, 700, MPI_DOUBLE, MPI_SUM, 1, comm);
  MPI_Allreduce(a, b, 3000, MPI_FLOAT, MPI_SUM, comm);
#ifndef PLAIN
  MPI_Scan(a, b, 300, MPI_DOUBLE, MPI_SUM, comm);
  MPI_Exscan(a, b, 400, MPI_DOUBLE, MPI_SUM, comm);
#endif
  MPI_Gather(a, 500, MPI_INT, b, 500, MPI_INT, 1, comm);
  MPI_Scatter(a, 600, MPI_SHORT, b, 600, MPI_SHORT, 1, comm);
  MPI_Allgather(a, 800, MPI_LONG, b, 800, MPI_LONG, comm);
  MPI_Alltoall(a, 900, MPI_DOUBLE, b, 900, MPI_DOUBLE, comm);
#ifdef UNEVEN
  MPI_Gatherv(a, counts[rank], MPI_DOUBLE, b, counts, starts, MPI_DOUBLE, 1, comm);
  MPI_Scatterv(a, counts, starts, MPI_DOUBLE, b, counts[rank], MPI_DOUBLE, 1, comm);
  MPI_Allgatherv(a, counts[rank], MPI_DOUBLE, b, counts, starts, MPI_DOUBLE, comm);
  MPI_Alltoallv(a, counts, starts, MPI_DOUBLE, b, mine, starts, MPI_DOUBLE, comm);
  MPI_Reduce_scatter(a, b, counts, MPI_DOUBLE, MPI_SUM, comm);
#endif
}

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm world = MPI_COMM_WORLD;
  MPI_Comm_rank(world, &rank);
  MPI_Comm_size(world, &size);
  double *a = calloc(MOST, sizeof *a), *b = calloc(2 * MOST, sizeof *b);
  int next = (rank + 1) % size, last = (rank + size - 1) % size;
  MPI_Request requests[2];
  for (int count = 2; count <= MOST; count *= 10) {
    if (rank % 2)
      MPI_Recv(b, count, MPI_DOUBLE, last, 1, world, MPI_STATUS_IGNORE);
    else
      MPI_Send(a, count, MPI_DOUBLE, next, 1, world);
#ifndef PLAIN
    MPI_Irecv(b, count, MPI_INT, last, 2, world, &requests[0]);
    MPI_Isend(a, count, MPI_INT, next, 2, world, &requests[1]);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Irecv(b, count, MPI_DOUBLE, next, 3, world, &requests[0]);
    MPI_Isend(a, count, MPI_DOUBLE, last, 3, world, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Sendrecv(a, count, MPI_DOUBLE, next, 0, b, count, MPI_DOUBLE, last, 0, world, MPI_STATUS_IGNORE);
#endif
  }
  collectives(world, a, b);
#ifdef HALVES
  MPI_Comm half;
  MPI_Comm_split(world, rank % 2, -rank, &half);
  MPI_Comm_rank(half, &rank);
  if (rank == 0) MPI_Send(a, MOST, MPI_DOUBLE, 1, 4, half);
  if (rank == 1) MPI_Recv(b, MOST, MPI_DOUBLE, 0, 4, half, MPI_STATUS_IGNORE);
  collectives(half, a, b);
#endif
  MPI_Finalize();
}
