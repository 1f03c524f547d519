/* Transposes a distributed matrix again and again, as a parallel FFT does. It is bound by bandwidth.
 * Usage: transpose ROWS_PER_RANK ROUNDS */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int n = atoi(argv[1]), rounds = atoi(argv[2]), block = n * n;
  double *matrix = malloc(2 * block * size * sizeof *matrix), *packed = matrix + block * size;
  for (int i = 0; i < 2 * block * size; i++) matrix[i] = (i + rank) % 17;

  MPI_Barrier(MPI_COMM_WORLD);
  double start = MPI_Wtime();
  for (int round = 0; round < rounds; round++) {
    for (int peer = 0; peer < size; peer++)
      for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) packed[peer * block + i * n + j] = matrix[peer * block + j * n + i] + 1;
    MPI_Alltoall(packed, block, MPI_DOUBLE, matrix, block, MPI_DOUBLE, MPI_COMM_WORLD);
  }
  if (rank == 0) printf("check=%.0f time=%.9e\n", matrix[block * size - 2], MPI_Wtime() - start);
  free(matrix);
  return MPI_Finalize();
}
