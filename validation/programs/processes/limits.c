/* Each rank has its own resource limits, and its own descriptors. */
#include "process.h"

#include <sys/resource.h>
#include <sys/select.h>

static rlim_t soft(int resource) {
  struct rlimit limit;
  CHECK(!getrlimit(resource, &limit));
  return limit.rlim_cur;
}

static void lower(int resource, rlim_t value) {
  struct rlimit limit;
  CHECK(!getrlimit(resource, &limit) && !setrlimit(resource, &(struct rlimit){value, limit.rlim_max}));
}

/* Opens up to `most` files, and says how many it could. */
static int hoard(int most) {
  int count = 0;
  while (count < most && open("/dev/null", O_RDONLY) >= 0) count++;
  return count;
}

int main(int argc, char **argv) {
  start();
  if (IS("hoard")) CHECK(hoard(100) == 100);
  if (IS("select")) {
    fd_set set[2] = {0};
    hoard(600);
    int last = open("/dev/null", O_RDONLY);
    FD_SET(last, set);
    select(last + 1, set, NULL, NULL, NULL);
  }
  if (IS("dup2")) dup2(1, 100);
  if (IS("memory")) lower(RLIMIT_AS, 1 << 30);
  if (IS("processor")) {
    lower(RLIMIT_CPU, 0);
    others();
    MPI_Wtime();
  }
  others();

  rlim_t files = soft(RLIMIT_NOFILE), stack = soft(RLIMIT_STACK);
  others();
  if (rank == 0) lower(RLIMIT_NOFILE, 60), lower(RLIMIT_STACK, 4 << 20);
  others();
  CHECK(soft(RLIMIT_NOFILE) == (rank ? files : 60) && soft(RLIMIT_STACK) == (rank ? stack : 4 << 20));
  if (rank == 0) CHECK(system("test $(ulimit -s) = 4096") == 0);
  if (rank != 0) CHECK(hoard(70) == 70);
  others();
  if (rank == 0) {
    int count = hoard(70);
    CHECK(count > 20 && count < 60 && errno == EMFILE);
    lower(RLIMIT_NOFILE, files);
  }

  /* The number of one rank's descriptor means nothing to another. */
  int own = rank ? open("/dev/null", O_RDONLY) : -1, theirs = own;
  MPI_Bcast(&theirs, 1, MPI_INT, 1, MPI_COMM_WORLD);
  if (rank == 0) close(theirs);
  others();
  if (rank) CHECK(fcntl(own, F_GETFD) == 0);
  return MPI_Finalize();
}
