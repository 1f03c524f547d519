/* Programs whose performance problem is known, for testing analysis tools.
 *
 *   maquette run -n 4 --compute none --truth truth.json scenario.c NAME [SEVERITY [DISTRIBUTION [ROUNDS]]]
 *
 * In each round a rank works for 10 ms, and a late rank for SEVERITY seconds more (0.005 by default)
 * times its share of the DISTRIBUTION. With a severity of 0, or the distribution `equal` in a
 * barrier, a scenario is its own clean control. Most are patterns of the APART Test Suite (Mohr and
 * Traeff, 2003). */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define BASE_SECONDS 0.010
#define CONTENDED_BYTES_PER_SECOND 1e9

static int rank, size;
static double severity = 0.005, share, *out, *in;

static void work(double extra) { smpi_execute(BASE_SECONDS + severity * extra); }

/* The pair scenarios join each even rank with the next; the last of an odd number only works. */
static int partner(void) { return (rank ^ 1) < size ? rank ^ 1 : MPI_PROC_NULL; }

static void late_sender(void) {
  work(rank % 2 ? 0 : share);
  if (rank % 2) MPI_Recv(in, 1, MPI_DOUBLE, partner(), 0, WORLD, MPI_STATUS_IGNORE);
  else MPI_Send(out, 1, MPI_DOUBLE, partner(), 0, WORLD);
}

static void late_receiver(void) {
  work(rank % 2 ? share : 0);
  if (rank % 2) MPI_Recv(in, 1, MPI_DOUBLE, partner(), 0, WORLD, MPI_STATUS_IGNORE);
  else MPI_Ssend(out, 1, MPI_DOUBLE, partner(), 0, WORLD);
}

/* The receiver insists on the late message while the punctual one lies waiting. */
static void wrong_order(void) {
  work(0);
  for (int tag = 0; tag < 2; tag++) {
    if (rank % 2) {
      MPI_Recv(in, 1, MPI_DOUBLE, partner(), 1 - tag, WORLD, MPI_STATUS_IGNORE);
    } else {
      if (tag) smpi_execute(severity * share);
      MPI_Send(out, 1, MPI_DOUBLE, partner(), tag, WORLD);
    }
  }
}

/* A late sender that timestamps hide, because the receiver tests instead of waiting. */
static void polling(void) {
  work(rank % 2 ? 0 : share);
  MPI_Request request;
  if (rank % 2) MPI_Irecv(in, 1, MPI_DOUBLE, partner(), 0, WORLD, &request);
  else MPI_Isend(out, 1, MPI_DOUBLE, partner(), 0, WORLD, &request);
  for (int done = 0; !done;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

static void barrier(void) { work(share), MPI_Barrier(WORLD); }
static void alltoall(void) { work(share), MPI_Alltoall(out, 1, MPI_DOUBLE, in, 1, MPI_DOUBLE, WORLD); }
static void late_broadcast(void) { work(rank == 0), MPI_Bcast(out, 1, MPI_DOUBLE, 0, WORLD); }
static void late_scatter(void) { work(rank == 0), MPI_Scatter(out, 1, MPI_DOUBLE, in, 1, MPI_DOUBLE, 0, WORLD); }
static void early_reduce(void) { work(rank ? share : 0), MPI_Reduce(out, in, 1, MPI_DOUBLE, MPI_SUM, 0, WORLD); }
static void early_gather(void) { work(rank ? share : 0), MPI_Gather(out, 1, MPI_DOUBLE, in, 1, MPI_DOUBLE, 0, WORLD); }
static void early_scan(void) { work(rank == 0), MPI_Scan(out, in, 1, MPI_DOUBLE, MPI_SUM, WORLD); }
static void straggler(void) { work(rank == size - 1), MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, WORLD); }

/* Every other rank sends to rank 0 at once: a megabyte for each millisecond of severity. */
static void contention(void) {
  int bytes = (int)(severity * CONTENDED_BYTES_PER_SECOND + 0.5), peers = rank ? 1 : size - 1;
  char *data = calloc(peers, bytes + 1);
  MPI_Request *requests = calloc(size, sizeof *requests);
  work(0);
  for (int peer = 0; peer < peers; peer++) {
    if (rank) MPI_Isend(data, bytes, MPI_BYTE, 0, 0, WORLD, requests);
    else MPI_Irecv(data + (size_t)peer * bytes, bytes, MPI_BYTE, peer + 1, 0, WORLD, requests + peer);
  }
  MPI_Waitall(peers, requests, MPI_STATUSES_IGNORE);
  free(data), free(requests);
}

static void clean(void) {
  work(0);
  MPI_Sendrecv(out, 1, MPI_DOUBLE, (rank + 1) % size, 0, in, 1, MPI_DOUBLE, (rank + size - 1) % size, 0, WORLD,
               MPI_STATUS_IGNORE);
}

static const struct {
  const char *name, *distribution;
  void (*round)(void);
} SCENARIOS[] = {
    {"late-sender", "equal", late_sender},       {"late-receiver", "equal", late_receiver},
    {"wrong-order", "equal", wrong_order},       {"polling", "equal", polling},
    {"barrier", "linear", barrier},              {"alltoall", "linear", alltoall},
    {"late-broadcast", "equal", late_broadcast}, {"late-scatter", "equal", late_scatter},
    {"early-reduce", "equal", early_reduce},     {"early-gather", "equal", early_gather},
    {"early-scan", "equal", early_scan},         {"straggler", "equal", straggler},
    {"contention", "equal", contention},         {"clean", "equal", clean},
};
enum { COUNT = sizeof SCENARIOS / sizeof *SCENARIOS };

/* This rank's share, from 0 to 1; negative if the name is unknown. */
static double share_in(const char *distribution) {
  if (!strcmp(distribution, "equal")) return 1;
  if (!strcmp(distribution, "linear")) return size > 1 ? rank / (size - 1.0) : 1;
  if (!strcmp(distribution, "peak")) return rank == size / 2;
  if (!strcmp(distribution, "cyclic")) return rank % 2;
  if (!strcmp(distribution, "block")) return rank >= size / 2;
  return -1;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  int chosen = 0, rounds = argc > 4 ? atoi(argv[4]) : 10;
  char *unit = "";
  while (chosen < COUNT && (argc < 2 || strcmp(argv[1], SCENARIOS[chosen].name))) chosen++;
  if (argc > 2) severity = strtod(argv[2], &unit);
  if (chosen < COUNT) share = share_in(argc > 3 ? argv[3] : SCENARIOS[chosen].distribution);
  if (chosen == COUNT || share < 0 || *unit || !(severity >= 0 && severity <= 2) || rounds < 1) {
    if (rank == 0) {
      fputs("usage: scenario NAME [SECONDS, up to 2 [equal|linear|peak|cyclic|block [ROUNDS]]]\nnames:", stderr);
      for (int each = 0; each < COUNT; each++) fprintf(stderr, " %s", SCENARIOS[each].name);
      fputs("\n", stderr);
    }
    MPI_Finalize();
    return 2;
  }
  out = calloc(size, sizeof *out), in = calloc(size, sizeof *in);
  while (rounds--) SCENARIOS[chosen].round();
  free(out), free(in);
  return MPI_Finalize();
}
