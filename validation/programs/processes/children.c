/* A rank waits for its own children, and their work takes time. For each way of starting one, rank 0 prints
   how long it waited for a child that computes for 0.1 s of processor time. */
#include "process.h"

#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

static void report(const char *name, double *start) {
  printf("%s %.4f\n", name, MPI_Wtime() - *start);
  *start = MPI_Wtime();
}

static pid_t spawn(void) {
  pid_t child;
  CHECK(!posix_spawn(&child, "./busy", NULL, NULL, (char *[]){"busy", NULL}, environ));
  return child;
}

static void timings(void) {
  char line[16];
  struct rusage usage;
  double start = MPI_Wtime();
  CHECK(system("./busy; exit 3") == 3 << 8);
  report("system", &start);
  FILE *pipe = popen("./busy; echo done", "r");
  CHECK(fgets(line, sizeof line, pipe) && !strcmp(line, "done\n") && pclose(pipe) == 0);
  report("popen", &start);
  if (!fork()) _exit(execl("./busy", "busy", NULL));
  CHECK(wait(NULL) > 0);
  report("fork", &start);
  for (pid_t child = spawn(); !waitpid(child, NULL, WNOHANG);) usleep(1000);
  report("polled", &start);
  pid_t child = spawn();
  sleep(1);
  CHECK(waitpid(child, NULL, 0) == child);
  report("overlapped", &start);
  CHECK(system("sleep 0.5") == 0);
  report("asleep", &start);
  getrusage(RUSAGE_CHILDREN, &usage);
  printf("used %.4f\n", usage.ru_utime.tv_sec + usage.ru_utime.tv_usec * 1e-6);
}

int main(int argc, char **argv) {
  int status;
  start();
  pid_t child = fork();
  if (!child) _exit(rank);
  others();
  if (rank == 0) usleep(100000);
  CHECK(wait(&status) == child && WEXITSTATUS(status) == rank && wait(NULL) == -1 && errno == ECHILD);
  FILE *pipe = popen("read word && test $word = hello", "w");
  others();
  CHECK(fputs("hello\n", pipe) >= 0 && pclose(pipe) == 0);
  if (IS("time") && rank == 0) timings();
  return MPI_Finalize();
}
