/* Work in the region "solve", a broadcast and a reduction. The argument says what else the program
 * notices: nothing ("plain"), its hosts' names ("names"), who shares its host ("split"), or how a
 * sum of reals was rounded ("reals"). What it finds sets its work. Rank 0 logs each run in `runs`. */
#include <maquette.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static int message[100000];

int main(int argc, char **argv) {
  int rank, found = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) {
    FILE *file = fopen("runs", "a");
    fputs("start\n", file);
    fclose(file);
  }
  if (!strcmp(argv[1], "names")) {
    char name[MPI_MAX_PROCESSOR_NAME];
    MPI_Get_processor_name(name, &found);
    found = name[found - 1] - '0';
  } else if (!strcmp(argv[1], "split")) {
    MPI_Comm host;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &found);
  } else if (!strcmp(argv[1], "reals")) {
    double terms[] = {1e16, 1, -1e16, 1}, sum = terms[rank % 4];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    found = (int)sum;
  }
  maquette_region_begin("solve");
  maquette_work(1e7 * (1 + found), 0);
  maquette_region_end();
  MPI_Bcast(message, 100000, MPI_INT, 0, MPI_COMM_WORLD);
  MPI_Allreduce(MPI_IN_PLACE, message, 100000, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  return MPI_Finalize();
}
