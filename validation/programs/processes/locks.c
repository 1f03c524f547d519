/* Locks on files exclude other ranks. It needs at least three. */
#include "process.h"

#include <signal.h>
#include <sys/file.h>
#include <sys/time.h>
#include <sys/wait.h>

enum kind { LOCKF, RECORD, DESCRIPTION, FLOCK, SPIN, KINDS };

static int bytes(int file, int command, short type, off_t start, off_t length) {
  return fcntl(file, command, &(struct flock){.l_type = type, .l_start = start, .l_len = length});
}

static int lock(enum kind kind, int file, int on) {
  short type = on ? F_WRLCK : F_UNLCK;
  if (kind == LOCKF) return lockf(file, on ? F_LOCK : F_ULOCK, 0);
  if (kind == FLOCK) return flock(file, on ? LOCK_EX : LOCK_UN);
  if (kind != SPIN) return bytes(file, kind == RECORD ? F_SETLKW : F_OFD_SETLKW, type, 0, 0);
  while (bytes(file, F_SETLK, type, 0, 0)) CHECK(errno == EAGAIN || errno == EACCES);
  return 0;
}

/* Each rank adds to a counter, and sleeps between reading and writing it. */
static void count(enum kind kind, int file) {
  int value = 0;
  if (rank == 0) CHECK(pwrite(file, &value, sizeof value, 0) == sizeof value);
  others();
  double start = MPI_Wtime();
  for (int round = 0; round < 5; round++) {
    CHECK(!lock(kind, file, 1) && pread(file, &value, sizeof value, 0) == sizeof value);
    usleep(1000);
    value++;
    CHECK(pwrite(file, &value, sizeof value, 0) == sizeof value && !lock(kind, file, 0));
  }
  others();
  CHECK(pread(file, &value, sizeof value, 0) == sizeof value && value == 5 * size);
  CHECK(took(start, 5 * size * 0.001));
  others();
}

static void ranges(int file) {
  int holder = getpid();
  MPI_Bcast(&holder, 1, MPI_INT, 1, MPI_COMM_WORLD);
  CHECK(!bytes(file, F_SETLK, F_RDLCK, 100, 10) && !bytes(file, F_SETLK, F_WRLCK, 10 * rank, 10));
  if (rank == 1) CHECK(!bytes(file, F_SETLK, F_UNLCK, 12, 2));
  others();
  if (rank == 0) {
    struct flock asked = {.l_type = F_RDLCK, .l_start = 13, .l_len = 2};
    CHECK(!fcntl(file, F_GETLK, &asked));
    CHECK(asked.l_type == F_WRLCK && asked.l_start == 14 && asked.l_len == 6 && asked.l_pid == holder);
    CHECK(!bytes(file, F_SETLK, F_WRLCK, 12, 2) && bytes(file, F_SETLK, F_WRLCK, 105, 1) == -1);
    CHECK(!lockf(file, F_TEST, 10) && lockf(file, F_TEST, 11) == -1);
  }
  others();
  /* To close any descriptor of the file ends this rank's locks, and no other's. */
  if (rank == 1) fclose(fopen("locked", "r"));
  others();
  if (rank == 0) CHECK(!bytes(file, F_SETLK, F_WRLCK, 10, 10) && bytes(file, F_SETLK, F_WRLCK, 20, 1) == -1);
  if (rank == 0) {
    int status, reader = open("locked", O_RDONLY);
    if (!fork()) _exit(bytes(file, F_SETLK, F_WRLCK, 20, 1) == -1 && !bytes(file, F_SETLK, F_WRLCK, 90, 1));
    CHECK(wait(&status) > 0 && WEXITSTATUS(status) == 1);
    CHECK(bytes(reader, F_SETLK, F_WRLCK, 90, 1) == -1 && errno == EBADF);
  }
  others();
  CHECK(!bytes(file, F_SETLK, F_UNLCK, 0, 0));
  others();
}

/* Two ranks each want the other's byte. One is told so. */
static void embrace(int file) {
  int refused = 0, total;
  if (rank < 2) CHECK(!bytes(file, F_SETLK, F_WRLCK, rank, 1));
  others();
  if (rank < 2) refused = bytes(file, F_SETLKW, F_WRLCK, 1 - rank, 1) == -1 && errno == EDEADLK;
  CHECK(!bytes(file, F_SETLK, F_UNLCK, 0, 0));
  MPI_Allreduce(&refused, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  CHECK(total == 1);
}

static void nothing(int signal) { (void)signal; }

static void time_out(int file) {
  int duplicate = dup(file);
  if (rank == 0) CHECK(!flock(file, LOCK_EX));
  others();
  if (rank == 1) {
    double start = MPI_Wtime();
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = nothing}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50000}, {0, 50000}}, NULL);
    CHECK(flock(file, LOCK_SH) == -1 && errno == EINTR && took(start, 0.05));
    alarm(0);
  }
  others();
  if (rank == 0) CHECK(!flock(duplicate, LOCK_UN));
  CHECK(!flock(file, LOCK_SH));
  others();
}

int main(void) {
  start();
  int file = open("locked", O_RDWR | O_CREAT, 0600);
  for (enum kind kind = 0; kind < KINDS; kind++) count(kind, file);
  ranges(file);
  embrace(file);
  time_out(file);
  MPI_Finalize();
  /* Only the exit of one rank lets the next have it. */
  return flock(file, LOCK_EX) || lockf(file, F_LOCK, 0);
}
