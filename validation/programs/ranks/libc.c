/* Each rank has its own share of the C library's state. Give it: first -ab second -n 7 --long=x
 * With REAL_MPI defined, it passes under MPICH too. */
#define _GNU_SOURCE
#include "check.h"
#include <err.h>
#include <errno.h>
#include <fenv.h>
#include <getopt.h>
#include <locale.h>
#include <pthread.h>
#include <search.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef BALLAST
char ballast[BALLAST];
#endif

static void random_numbers(void) {
  /* The reentrant functions keep no state of their own, so they say what to expect. */
  struct random_data expected = {0};
  struct drand48_data expected48;
  char table[128];
  initstate_r(1, table, sizeof table, &expected);
  srand48_r(rank, &expected48);
  srand48(rank);
  for (int draw = 0; draw < 6; draw++) {
    if (draw == 3) srand(rank + 2), srandom_r(rank + 2, &expected);
    others();
    int32_t value;
    double fraction;
    random_r(&expected, &value);
    drand48_r(&expected48, &fraction);
    CHECK((draw % 2 ? rand() : random()) == value && drand48() == fraction);
  }
}

static void options(int count, char **values) {
  static const struct option names[] = {{"long", required_argument, NULL, 'l'}, {0}};
  char seen[32] = "";
  for (int option; others(), (option = getopt_long(count, values, "abn:", names, NULL)) != -1;) {
    others();
    sprintf(strchr(seen, 0), "%c%s ", option, optarg ? optarg : "");
  }
  CHECK(strcmp(seen, "a b n7 lx ") == 0);
  CHECK(optind == count - 2 && strcmp(values[optind], "first") == 0 && strcmp(values[optind + 1], "second") == 0);
  values[optind][0] = '0' + rank % 10;
  others();
  CHECK(values[optind][0] == '0' + rank % 10);
}

static void scratch(const char *name) {
  char words[32];
  sprintf(words, "rank %s", name);
  strtok(words, " ");
  time_t day = rank % 28 * 86400;
  struct tm *date = gmtime(&day);
  hcreate(4);
  hsearch((ENTRY){"key", words}, ENTER);
  pthread_key_t key;
  CHECK(pthread_key_create(&key, NULL) == 0 && pthread_setspecific(key, words) == 0);
  others();
  CHECK(strcmp(strtok(NULL, " "), name) == 0 && date->tm_mday == rank % 28 + 1);
  CHECK(hsearch((ENTRY){"key", NULL}, FIND)->data == words && pthread_getspecific(key) == words);
}

static volatile sig_atomic_t signalled;
static void note_signal(int signal) { signalled = signal; }

static void settings(const char *name) {
  CHECK(getenv("RANK_NAME") == NULL && mkdir(name, 0777) == 0 && chdir(name) == 0);
  setenv("RANK_NAME", name, 1);
  umask(rank % 8);
  if (rank % 2) setlocale(LC_ALL, "C.UTF-8"), unsetenv("HOME");
  signal(SIGUSR1, rank % 2 ? note_signal : SIG_IGN);
  fesetround(rank % 2 ? FE_UPWARD : FE_DOWNWARD);
  errno = 100 + rank;
  others();
#ifndef REAL_MPI /* A real library's system calls may change it. */
  CHECK(errno == 100 + rank);
#endif
  volatile double one = 1, tiny = 1e-30;
  CHECK((one + tiny > one) == rank % 2 && fegetround() == (rank % 2 ? FE_UPWARD : FE_DOWNWARD));
  fesetround(FE_TONEAREST);
  char path[4096];
  CHECK(strcmp(strrchr(getcwd(path, sizeof path), '/') + 1, name) == 0 && umask(022) == (mode_t)rank % 8);
  CHECK(strcmp(getenv("RANK_NAME"), name) == 0 && (getenv("HOME") == NULL) == rank % 2);
  CHECK((MB_CUR_MAX > 1) == rank % 2);
  kill(getpid(), SIGUSR1);
  CHECK(signalled == (rank % 2 ? SIGUSR1 : 0));

  int own = getpid(), first = own;
  MPI_Bcast(&first, 1, MPI_INT, 0, MPI_COMM_WORLD);
  sprintf(path, "/proc/%d/status", own);
  FILE *status = fopen(path, "r");
  CHECK((own == first) == (rank == 0) && status != NULL && fclose(status) == 0);
}

static void children(const char *name) {
  char line[64];
  FILE *output = popen("echo $RANK_NAME; basename $PWD; grep -c libmpi /proc/self/maps", "r");
  for (int index = 0; index < 3; index++)
    CHECK(fscanf(output, "%63s", line) == 1 && strcmp(line, index < 2 ? name : "0") == 0);
  pclose(output);
  CHECK(WEXITSTATUS(system("exit 9")) == 9);
  FILE *log = fopen("log", "w");
  fputs("once", log);
  others();
  int status;
  pid_t child = fork();
  if (child == 0 && rank == 1) execlp("sh", "sh", "-c", "exit 21", NULL);
  if (child == 0) exit(rank % 100 + 20);
  CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == rank % 100 + 20);
  others();
  struct stat written;
  CHECK(fclose(log) == 0 && stat("log", &written) == 0 && written.st_size == 4);
}

static void first_handler(void) { printf("%d second\n", rank); }
static void second_handler(void) { printf("%d first\n", rank); }

int main(int count, char **values) {
  start();
  char name[16];
  sprintf(name, "r%d", rank);
  random_numbers();
  options(count, values);
  scratch(name);
  settings(name);
  children(name);
  atexit(first_handler);
  atexit(second_handler);
  /* The last rank makes a call that keeps state in the library, after another has left through errx. */
  if (rank == 3) usleep(100000);
  int dims[2] = {0, 0};
  MPI_Dims_create(6, 2, dims);
  CHECK(dims[0] == 3 && dims[1] == 2);
  MPI_Finalize();
  if (rank % 3 == 1) exit(0);
  if (rank % 3 == 2) errx(0, "leaving from inside the C library");
  return 0;
}
