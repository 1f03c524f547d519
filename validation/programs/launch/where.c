/* Each rank prints its number and host. Given arguments, rank 0 instead prints the variables that
 * they name, its working directory for `.`, and a line of its input for `-`. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
  int rank, length;
  char text[4096];
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Get_processor_name(text, &length);
  if (argc == 1) printf("%d %s\n", rank, text);
  for (int index = 1; index < argc && rank == 0; index++) {
    const char *found = getenv(argv[index]);
    if (!strcmp(argv[index], ".")) found = strrchr(getcwd(text, sizeof text), '/');
    if (!strcmp(argv[index], "-")) found = fgets(text, sizeof text, stdin);
    printf("%s;", found ? found : "none");
  }
  return MPI_Finalize();
}
