/* Rank 0 broadcasts a message.  Usage: broadcast BYTES */
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int bytes = argc > 1 ? atoi(argv[1]) : 1000;
  MPI_Init(&argc, &argv);
  char *message = calloc(bytes, 1);
  MPI_Bcast(message, bytes, MPI_CHAR, 0, MPI_COMM_WORLD);
  free(message);
  return MPI_Finalize();
}
