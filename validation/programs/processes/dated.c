/* Prints the date, from which programs such as HPCG make the names of their results. */
#include "process.h"

#include <time.h>

int main(void) {
  start();
  if (rank == 0) printf("%ld\n", (long)time(NULL));
  return MPI_Finalize();
}
