/* Each rank exchanges 1 MB with the rank whose number differs in one bit.  Usage: pairs DISTANCE */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { BYTES = 1000000 };

int main(int argc, char **argv) {
  int rank, distance = argc > 1 ? atoi(argv[1]) : 1;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  int partner = rank ^ distance;
  char *out = calloc(BYTES, 1), *in = calloc(BYTES, 1);
  MPI_Sendrecv(out, BYTES, MPI_CHAR, partner, 0, in, BYTES, MPI_CHAR, partner, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (rank == 0) printf("%.0f us\n", MPI_Wtime() * 1e6);
  free(out);
  free(in);
  return MPI_Finalize();
}
