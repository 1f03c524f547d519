/* Each even rank sends to the next, all at once. Prints the seconds until the last message has arrived.
 * Usage: pairs BYTES */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int rank, bytes = atoi(argv[1]);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  char *data = calloc(bytes, 1);
  if (rank % 2 == 0) MPI_Send(data, bytes, MPI_BYTE, rank + 1, 0, MPI_COMM_WORLD);
  else MPI_Recv(data, bytes, MPI_BYTE, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  double own = MPI_Wtime(), last;
  MPI_Reduce(&own, &last, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
  if (rank == 0) printf("%.12f\n", last);
  return MPI_Finalize();
}
