/* Works for as many seconds as it finds in the way that its first argument names. A second argument
 * is the folder to look in. It logs each run in the file `runs`. */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <maquette.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int found;

static int is_data(const struct dirent *entry) { return entry->d_type == DT_REG; }

static int count(const char *name, const struct stat *status, int kind) {
  found += kind == FTW_F;
  return 0;
}

static void find(const char *way, char **environment) {
  glob_t matches;
  struct dirent **entries;
  struct stat status;
  char text[64] = "";
  if (!strcmp(way, "glob") && !glob("*.dat", 0, NULL, &matches)) found = matches.gl_pathc;
  if (!strcmp(way, "scandir")) found = scandir(".", &entries, is_data, NULL);
  if (!strcmp(way, "ftw")) ftw(".", count, 4);
  if (!strcmp(way, "stat") && !stat("a.dat", &status)) found = status.st_size;
  if (!strcmp(way, "readlink")) found = readlink("link", text, sizeof text);
  if (!strcmp(way, "link")) found = read(open("link", O_RDONLY), text, sizeof text);
  if (!strcmp(way, "raw")) found = read(syscall(SYS_openat, AT_FDCWD, "a.dat", O_RDONLY), text, sizeof text);
  if (!strcmp(way, "child") && fgets(text, sizeof text, popen("cat *.dat | wc -c", "r"))) found = atoi(text);
  if (!strcmp(way, "stdin") && fgets(text, sizeof text, stdin)) found = atoi(text);
  for (char **entry = environment; !strcmp(way, "environ") && *entry; entry++) found += !strncmp(*entry, "PART_", 5);
}

int main(int argc, char **argv, char **environment) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) {
    dprintf(open("runs", O_WRONLY | O_CREAT | O_APPEND, 0666), "start\n");
    if (argc > 2 && chdir(argv[2])) return 1;
    find(argv[1], environment);
  }
  maquette_work_seconds(found);
  /* This draws a warning. */
  if (!strcmp(argv[1], "careless")) return 0;
  return MPI_Finalize();
}
