/* Runs a pattern on ranks, which share a `window`, a `file` or a `segment`. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include "patterns.h"

static struct shared *share(const char *means, int rank) {
  struct shared *it;
  if (strcmp(means, "window") == 0) {
    MPI_Win window;
    MPI_Aint bytes = rank == 0 ? sizeof *it : 0;
    int step;
    MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &it, &window);
    MPI_Win_shared_query(window, 0, &bytes, &step, &it);
  } else if (strcmp(means, "file") == 0) {
    int file = open("shared", O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, sizeof *it) != 0) abort();
    it = mmap(NULL, sizeof *it, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  } else {
    int segment = rank == 0 ? shmget(IPC_PRIVATE, sizeof *it, 0600) : 0;
    MPI_Bcast(&segment, 1, MPI_INT, 0, MPI_COMM_WORLD);
    it = shmat(segment, NULL, 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) shmctl(segment, IPC_RMID, NULL);
  }
  if (rank == 0) memset(it, 0, sizeof *it);
  return it;
}

int main(int count, char **values) {
  start(count, values);
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  struct shared *it = share(values[3], rank);
  MPI_Barrier(MPI_COMM_WORLD);
  began = MPI_Wtime();
  find_pattern(values[1])(it, rank);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) report(it->shares, TEAM);
  return MPI_Finalize();
}
