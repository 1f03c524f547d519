/* Lines stay whole, input goes to rank 0, and a redirection holds for one rank. */
#include "check.h"
#include <fcntl.h>
#include <unistd.h>

int main(void) {
  start();
  int first = -1, second = -1;
  char byte;
  if (rank == 0) CHECK(scanf("%d", &first) == 1);
  others();
  if (rank != 0) CHECK(getchar() == EOF && read(0, &byte, 1) == 0 && system("cat") == 0);
  others();
  if (rank == 0) CHECK(scanf("%d", &second) == 1);

  static char buffer[64];
  if (rank == 1) setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
  if (rank == 2) setbuf(stdout, NULL);
  printf("%d read", rank);
  fprintf(stderr, "%d says", rank);
  others();
  printf(" %d and %d\n", first, second);
  fprintf(stderr, " it all\n");

  if (rank == 1) CHECK(freopen("reopened", "w", stdout) == stdout);
  if (rank == 2) CHECK(dup2(open("duplicated", O_CREAT | O_WRONLY, 0666), 1) == 1);
  if (rank == 3) CHECK(fclose(stdout) == 0);
  others();
  if (rank != 3) printf("%d again\n", rank);
  return MPI_Finalize();
}
