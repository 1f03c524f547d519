/* Three steps of a stencil on a ring. Each needs 2 MB from the left neighbour, but only for the edge
 * of the grid: the interior can do without.  Usage: halo blocking|overlap */
#include <maquette.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BYTES = 2000000 };

static void update(const char *part, double flops) {
  maquette_region_begin(part);
  maquette_work(flops, 0);
  maquette_region_end();
}

int main(int argc, char **argv) {
  int rank, size, overlap = argc > 1 && !strcmp(argv[1], "overlap");
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  char *out = calloc(BYTES, 1), *in = calloc(BYTES, 1);

  for (int step = 0; step < 3; step++) {
    MPI_Request requests[2];
    MPI_Irecv(in, BYTES, MPI_CHAR, (rank + size - 1) % size, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(out, BYTES, MPI_CHAR, (rank + 1) % size, 0, MPI_COMM_WORLD, &requests[1]);
    if (overlap) update("interior", 3e6);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    if (!overlap) update("interior", 3e6);
    update("edge", 1e6);
  }
  if (rank == 0) printf("%.2f ms\n", MPI_Wtime() * 1e3);
  free(out);
  free(in);
  return MPI_Finalize();
}
