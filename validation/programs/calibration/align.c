/* The edit distance of two strings, as a wavefront: each rank fills a strip of columns, and passes
 * its last column on, a few rows at a time.  Usage: align COLUMNS_PER_RANK ROWS_PER_MESSAGE MESSAGES */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int least(int a, int b) { return a < b ? a : b; }
static int letter(unsigned position) { return position * 2654435761u >> 30; }

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int columns = atoi(argv[1]), rows = atoi(argv[2]), messages = atoi(argv[3]);
  int *line = malloc((columns + 1 + rows) * sizeof *line), *edge = line + columns + 1;
  for (int j = 0; j <= columns; j++) line[j] = rank * columns + j;

  MPI_Barrier(MPI_COMM_WORLD);
  double start = MPI_Wtime();
  for (int first = 0; first < messages * rows; first += rows) {
    if (rank > 0) MPI_Recv(edge, rows, MPI_INT, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < rows; i++) {
      int diagonal = line[0];
      line[0] = rank > 0 ? edge[i] : first + i + 1;
      for (int j = 1; j <= columns; j++) {
        int changed = diagonal + (letter(first + i) != letter(7 * (rank * columns + j)));
        diagonal = line[j];
        line[j] = least(changed, least(line[j], line[j - 1]) + 1);
      }
      edge[i] = line[columns];
    }
    if (rank + 1 < size) MPI_Send(edge, rows, MPI_INT, rank + 1, 0, MPI_COMM_WORLD);
  }
  if (rank == size - 1) printf("check=%d time=%.9e\n", line[columns], MPI_Wtime() - start);
  free(line);
  return MPI_Finalize();
}
