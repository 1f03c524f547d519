/* Rounds of work and a broadcast. The argument says how the program meets time: not at all
 * ("plain"), to report it ("timer"), to stop after 20 ms ("deadline"), to work longer once 100 ms
 * have passed ("late") or if a broadcast takes longer than the work ("tuner"), or by polling
 * ("polling"). Rank 0 logs each run in the file `runs`. */
#include <maquette.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static int message[250000];

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) {
    FILE *file = fopen("runs", "a");
    fputs("start\n", file);
    fclose(file);
  }
  for (int round = 0; !message[0]; round++) {
    int tunes = !strcmp(argv[1], "tuner");
    double before = tunes ? MPI_Wtime() : 0;
    maquette_work(1e7, 0);
    double between = tunes ? MPI_Wtime() : 0;
    message[0] = round == 9;
    if (!strcmp(argv[1], "timer")) MPI_Wtime();
    if (!strcmp(argv[1], "deadline")) message[0] = MPI_Wtime() > 0.02;
    if (!strcmp(argv[1], "late") && MPI_Wtime() > 0.1) maquette_work(1e8, 0);
    MPI_Request request;
    MPI_Ibcast(message, 250000, MPI_INT, 0, MPI_COMM_WORLD, &request);
    for (int done = strcmp(argv[1], "polling"); !done; MPI_Test(&request, &done, MPI_STATUS_IGNORE))
      maquette_work(1e6, 0);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (tunes && MPI_Wtime() - between > between - before) maquette_work(1e8, 0);
  }
  return MPI_Finalize();
}
