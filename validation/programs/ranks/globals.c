/* A ping-pong from and into globals of BALLAST bytes, all in use, to time a switch. */
#include "check.h"

static char globals[BALLAST];

int main(int count, char **values) {
  start();
  long rounds = count > 1 ? atol(values[1]) : 100000;
  memset(globals, rank + 1, sizeof globals);
  for (long round = 0; round < rounds; round++) {
    char *place = &globals[round * 4099 % sizeof globals];
    *place = round + rank;
    if (rank == 0) MPI_Send(place, 1, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
    if (rank < 2) MPI_Recv(place, 1, MPI_CHAR, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(place, 1, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
    CHECK(rank > 1 || *place == (char)round);
  }
  return MPI_Finalize();
}
