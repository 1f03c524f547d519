/* Each rank works, sends to its right, and receives from its left.  Usage: shift BYTES [sendrecv] */
#include <maquette.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int rank, size, bytes = argc > 1 ? atoi(argv[1]) : 1000;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int left = (rank + size - 1) % size, right = (rank + 1) % size;
  char *out = calloc(bytes, 1), *in = calloc(bytes, 1);

  maquette_work(1e5 * (rank + 1), 0);
  if (argc > 2) {
    MPI_Sendrecv(out, bytes, MPI_CHAR, right, 0, in, bytes, MPI_CHAR, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  } else {
    MPI_Send(out, bytes, MPI_CHAR, right, 0, MPI_COMM_WORLD);
    MPI_Recv(in, bytes, MPI_CHAR, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  if (rank == 0) printf("rank 0 is done after %.0f us\n", MPI_Wtime() * 1e6);
  free(out);
  free(in);
  return MPI_Finalize();
}
