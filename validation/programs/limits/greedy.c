/* Each way in which a submission can take too much.  Usage: greedy WAY */
#include <maquette.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void pass(int rank, int from) {
  if (rank == from) MPI_Send(NULL, 0, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
  else MPI_Recv(NULL, 0, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void spin(void) {
  for (volatile unsigned long count = 0;; count++) {}
}

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const char *way = argv[1];
  if (!strcmp(way, "ten")) for (int hop = 0; hop < 10; hop++) pass(rank, hop % 2);
  if (!strcmp(way, "chatter")) for (int from = 0;; from = 1 - from) pass(rank, from);
  if (!strcmp(way, "flood")) for (;;) pass(rank, 0);
  if (!strcmp(way, "isends")) for (MPI_Request lost;;) MPI_Isend(NULL, 0, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, &lost);
  if (!strcmp(way, "puts")) {
    MPI_Win window;
    int target;
    MPI_Win_create(&target, sizeof target, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    for (;;) MPI_Put(&rank, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, window);
  }
  if (!strcmp(way, "work")) for (;;) maquette_work_seconds(0.001);
  if (!strcmp(way, "deadlock")) pass(rank, 1 - rank);
  if (!strcmp(way, "abort")) MPI_Abort(MPI_COMM_WORLD, 124);
  if (!strcmp(way, "spin")) {
    printf("spinning\n");
    spin();
  }
  if (!strcmp(way, "deaf")) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    if (system("sleep 600 & echo $! > helper")) return 1;
    spin();
  }
  return MPI_Finalize();
}
