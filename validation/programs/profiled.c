/* Known costs on known paths, for profiles. With n ranks, rank r
 *   works 1 ms in `shared`, by way of each of two callers, 3 and 5 times;
 *   works 64 / n ms in the region "divided", and (r + 1) ms in a region with a hostile name;
 *   then waits at a barrier for the last rank, (n - 1 - r) ms.
 * Rank 0 alone counts 7 cells. With an argument, the program then deadlocks. */
#include <maquette.h>
#include <mpi.h>

static void shared(void) {
  maquette_work_seconds(1e-3);
  MPI_Barrier(MPI_COMM_SELF);
}

static void first(void) { shared(); }
static void second(void) { shared(); }

static void region(const char *name, double seconds) {
  maquette_region_begin(name);
  maquette_work_seconds(seconds);
  maquette_region_end();
}

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  for (int i = 0; i < 8; i++) (i % 3 == 0 ? first : second)();
  region("divided", 64e-3 / size);
  region("</script><b>\"x\",;\n 2", (rank + 1) * 1e-3);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) maquette_count("cells", 7);
  if (argc > 1) MPI_Recv(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return MPI_Finalize();
}
