/* Rank 1 spins on its window until rank 0 writes there after 20 units, and then works 30. */
#include "work.h"

int main(int count, char **values) {
  start(count, values);
  int rank, one = 1;
  volatile int *flag;
  MPI_Win window;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Win_allocate(sizeof one, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &flag, &window);
  *flag = 0;
  MPI_Win_lock_all(0, window);
  MPI_Barrier(MPI_COMM_WORLD);
  began = MPI_Wtime();
  if (rank == 0) {
    work(20);
    MPI_Put(&one, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
    work(20);
  } else {
    while (!*flag);
    work(30);
    report(NULL, 0);
  }
  MPI_Win_unlock_all(window);
  MPI_Win_free(&window);
  return MPI_Finalize();
}
