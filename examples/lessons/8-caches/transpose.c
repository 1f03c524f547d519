/* Each rank transposes a matrix in square tiles, whose side is 2 to the power of its rank. */
#include <mpi.h>
#include <papi.h>
#include <stdio.h>
#include <stdlib.h>

/* A row has room for one more cache line, so that the lines of a column fall in different sets. */
enum { N = 1024, ROW = N + 8 };

void transpose(double (*to)[ROW], double (*from)[ROW], int tile) {
  for (int top = 0; top < N; top += tile)
    for (int left = 0; left < N; left += tile)
      for (int i = top; i < top + tile; i++)
        for (int j = left; j < left + tile; j++) to[j][i] = from[i][j];
}

int main(int argc, char **argv) {
  int rank, events = PAPI_NULL;
  long long misses;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  /* Only the addresses matter here, so the matrices are not filled in. */
  void *to = aligned_alloc(4096, sizeof(double[N][ROW])), *from = aligned_alloc(4096, sizeof(double[N][ROW]));
  int tile = rank < 10 ? 1 << rank : N;

  PAPI_library_init(PAPI_VER_CURRENT);
  PAPI_create_eventset(&events);
  if (PAPI_add_event(events, PAPI_L1_DCM) != PAPI_OK) MPI_Abort(MPI_COMM_WORLD, 1);
  PAPI_start(events);
  transpose(to, from, tile);
  PAPI_stop(events, &misses);
  printf("tile %4d: %.2f misses for each element\n", tile, (double)misses / N / N);
  free(to);
  free(from);
  return MPI_Finalize();
}
