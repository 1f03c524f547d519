/* Gravity between all pairs of bodies, whose blocks travel round a ring. It is bound by computation.
 * Usage: bodies BODIES_PER_RANK STEPS */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int rank, size, count = atoi(argv[1]);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  double(*own)[3] = calloc(3 * count, sizeof *own), (*visitors)[3] = own + count, (*speed)[3] = visitors + count;
  double energy = 0;
  for (int i = 0; i < 3 * count; i++) own[i / 3][i % 3] = sin(1.0 + i + 3.0 * count * rank);
  for (int step = atoi(argv[2]); step > 0; step--) {
    for (int i = 0; i < 3 * count; i++) visitors[i / 3][i % 3] = own[i / 3][i % 3] += 1e-6 * speed[i / 3][i % 3];
    energy = 0;
    for (int hop = 0; hop < size; hop++) {
      for (int i = 0; i < count; i++)
        for (int j = 0; j < count; j++) {
          double gap[3], square = 1e-3;
          for (int d = 0; d < 3; d++) gap[d] = visitors[j][d] - own[i][d], square += gap[d] * gap[d];
          double inverse = 1 / sqrt(square);
          for (int d = 0; d < 3; d++) speed[i][d] += gap[d] * inverse * inverse * inverse;
          energy -= inverse;
        }
      MPI_Sendrecv_replace(visitors, 3 * count, MPI_DOUBLE, (rank + 1) % size, 0, (rank + size - 1) % size, 0,
                           MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Allreduce(MPI_IN_PLACE, &energy, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  }
  if (rank == 0) printf("energy=%.9e\n", energy);
  return MPI_Finalize();
}
