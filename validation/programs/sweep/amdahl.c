/* Known costs for studies. On p hosts of 10 Gf, every rank works 1 ms in "serial", and a share of
 * argv[1] ms in "parallel". Rank 0 then sends 1 MB to the last rank.
 * Rank 0 logs the start and the end of each run in the file `runs`. A run of P ranks waits
 * for a writer if there is a pipe `hold-P`, and aborts if there is a file `fail-P`. */
#include <fcntl.h>
#include <maquette.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static char message[1000000];

static void work(const char *region, double milliseconds) {
  maquette_region_begin(region);
  maquette_work(milliseconds * 1e7, 0);
  maquette_region_end();
}

static int exists(const char *kind, int size) {
  char name[32];
  snprintf(name, sizeof name, "%s-%d", kind, size);
  return open(name, O_RDONLY) >= 0;
}

static void note(const char *what, int size) {
  FILE *file = fopen("runs", "a");
  fprintf(file, "%s %d\n", what, size);
  fclose(file);
}

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (rank == 0) note("start", size);
  exists("hold", size);
  if (exists("fail", size)) MPI_Abort(MPI_COMM_WORLD, 3);
  work("serial", 1);
  work("<parallel>", atof(argv[1]) / size);
  if (size > 1 && rank == 0) MPI_Send(message, sizeof message, MPI_BYTE, size - 1, 0, MPI_COMM_WORLD);
  if (size > 1 && rank == size - 1)
    MPI_Recv(message, sizeof message, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (rank == 0) note("end", size);
  return MPI_Finalize();
}
