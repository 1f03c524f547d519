/* Times a message of each size from rank 0 to rank 1, as half of a round trip. */
#include <mpi.h>
#include <stdio.h>

static char message[1000000];

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) printf("# Size  Latency (us)\n");
  for (int size = 1; size <= (int)sizeof message; size *= 10) {
    double start = MPI_Wtime();
    if (rank == 0) {
      MPI_Send(message, size, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
      MPI_Recv(message, size, MPI_CHAR, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      printf("%7d %10.3f\n", size, (MPI_Wtime() - start) / 2 * 1e6);
    } else if (rank == 1) {
      MPI_Recv(message, size, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      MPI_Send(message, size, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
    }
  }
  return MPI_Finalize();
}
