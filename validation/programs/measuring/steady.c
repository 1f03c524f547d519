/* Every rank does the same work on its own data, so a step's computation does not depend on the rank count.
 * Usage: steady KIB STEPS even|slow|spike [gather|list|table|stencil]
 * With `slow` one rank always does the work twice. With `spike` another rank does it 30 times in each step.
 * Prints the mean rank's computation and the whole step, in seconds. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef KERNEL
#define KERNEL "gather"
#endif
#define KERNEL_OF(name) static __attribute__((noinline)) double name(void)

static long count;

static long draw(long below) {
  static unsigned long seed = 1;
  seed = seed * 6364136223846793005UL + 1442695040888963407UL;
  return (seed >> 33) % below;
}

/* Three arrays on the heap. */
static double *from, *to;
static long *places;

static void make_gather(long bytes) {
  count = bytes / 24;
  from = malloc(count * 8), to = malloc(count * 8), places = malloc(count * 8);
  for (long i = 0; i < count; i++) from[i] = i, to[i] = 1, places[i] = draw(count);
}

KERNEL_OF(gather) {
  for (long i = 0; i < count; i++) to[i] = 0.5 * to[i] + from[places[i]];
  return to[0];
}

/* Small blocks, linked in a random order. */
struct node {
  struct node *next;
  long key, values[5];
};
static struct node *head, **buckets;

static void make_list(long bytes) {
  count = bytes / 64;
  head = calloc(1, sizeof *head);
  head->next = head;
  for (long i = 1; i < count; i++) {
    struct node *node = calloc(1, sizeof *node), *before = head;
    for (long hops = draw(i < 40 ? i : 40); hops; hops--) before = before->next;
    node->next = before->next, node->key = i, before->next = node, head = before;
  }
}

KERNEL_OF(list) {
  long sum = 0;
  struct node *node = head;
  for (long i = 0; i < count; i++, node = node->next) sum += node->key;
  return sum;
}

/* A hash table with chains. */
static long bucket_of(long key) { return (key * 0x9e3779b97f4a7c15UL >> 32) * count >> 32; }

static void make_table(long bytes) {
  count = bytes / 72;
  buckets = calloc(count, sizeof *buckets);
  for (long key = 0; key < count; key++) {
    struct node *node = calloc(1, sizeof *node), **bucket = &buckets[bucket_of(key)];
    node->next = *bucket, node->key = key, *bucket = node;
  }
}

KERNEL_OF(table) {
  for (long i = 0, key = 0; i < count; i++, key = key + 211 < count ? key + 211 : key + 211 - count) {
    struct node *node = buckets[bucket_of(key)];
    while (node->key != key) node = node->next;
    node->values[0]++;
  }
  return 0;
}

/* Static arrays, mostly larger than is needed. */
static double before[4096][64], after[4096][64];

static void make_stencil(long bytes) {
  count = bytes / (2 * sizeof *before);
  for (long i = 0; i < count; i++)
    for (int j = 0; j < 64; j++) before[i][j] = after[i][j] = i + j;
}

KERNEL_OF(stencil) {
  for (long i = 1; i < count - 1; i++)
    for (int j = 1; j < 63; j++) after[i][j] = (before[i - 1][j] + before[i + 1][j] + before[i][j - 1] + before[i][j + 1]) / 4;
  return after[1][1];
}

static const struct {
  const char *name;
  void (*make)(long);
  double (*run)(void);
} kernels[] = {{"gather", make_gather, gather}, {"list", make_list, list}, {"table", make_table, table}, {"stencil", make_stencil, stencil}};

int main(int argc, char **argv) {
  int rank, size, kernel = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  long steps = atol(argv[2]);
  int slow = !strcmp(argv[3], "slow"), spike = !strcmp(argv[3], "spike");
  while (strcmp(kernels[kernel].name, argc > 4 ? argv[4] : KERNEL)) kernel++;
  double (*volatile run)(void) = kernels[kernel].run;
  kernels[kernel].make(atol(argv[1]) * 1024);
  double result = run(), busy = 0, sum;
  MPI_Barrier(MPI_COMM_WORLD);

  double start = MPI_Wtime();
  for (long step = 0; step < steps; step++) {
    int times = slow && rank == size / 2 ? 2 : spike && rank == step * 37 % size ? 30 : 1;
    double since = MPI_Wtime();
    while (times--) result += run();
    busy += MPI_Wtime() - since;
    MPI_Allreduce(&result, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  }
  double whole = MPI_Wtime() - start;
  MPI_Reduce(&busy, &sum, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) printf("compute=%.9e step=%.9e\n", sum / size / steps, whole / steps);
  return MPI_Finalize();
}
