/* Makes every blocking collective call at several sizes. For each, prints a digest of all ranks'
 * results, and the time of the slowest rank.  Usage: each COUNT... */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *calls[] = {"barrier",   "bcast",      "gather",   "gatherv",   "scatter", "scatterv",
                              "allgather", "allgatherv", "alltoall", "alltoallv", "reduce",  "allreduce",
                              "reduce_scatter", "reduce_scatter_block", "scan", "exscan"};
static int rank, size;

/* Composes maps x -> ax + b, each packed in one value: associative, but not commutative. */
static void compose(void *input, void *inout, int *count, MPI_Datatype *type) {
  unsigned *left = input, *right = inout;
  (void)type;
  for (int i = 0; i < *count; i++) {
    unsigned a = left[i] >> 16 | 1, b = left[i] & 0xffff, c = right[i] >> 16 | 1, d = right[i] & 0xffff;
    right[i] = a * c << 16 | ((a * d + b) & 0xffff);
  }
}

static void make(int call, unsigned *out, unsigned *in, int count, MPI_Op op) {
  int root = size / 2, counts[size], paired[size], starts[size];
  for (int peer = 0; peer < size; peer++) {
    counts[peer] = count - peer % 3 * count / 3;
    paired[peer] = count - (peer + rank) % 3 * count / 3;
    starts[peer] = (size - 1 - peer) * count;
  }
  MPI_Comm world = MPI_COMM_WORLD;
  MPI_Datatype type = MPI_UNSIGNED;
  switch (call) {
  case 0: MPI_Barrier(world); break;
  case 1: MPI_Bcast(rank == root ? out : in, count, type, root, world); break;
  case 2: MPI_Gather(out, count, type, in, count, type, root, world); break;
  case 3: MPI_Gatherv(out, counts[rank], type, in, counts, starts, type, root, world); break;
  case 4: MPI_Scatter(out, count, type, in, count, type, root, world); break;
  case 5: MPI_Scatterv(out, counts, starts, type, in, counts[rank], type, root, world); break;
  case 6: MPI_Allgather(out, count, type, in, count, type, world); break;
  case 7: MPI_Allgatherv(out, counts[rank], type, in, counts, starts, type, world); break;
  case 8: MPI_Alltoall(out, count, type, in, count, type, world); break;
  case 9: MPI_Alltoallv(out, paired, starts, type, in, paired, starts, type, world); break;
  case 10: MPI_Reduce(out, rank == root ? in : NULL, count, type, op, root, world); break;
  case 11: MPI_Allreduce(out, in, count, type, op, world); break;
  case 12: MPI_Reduce_scatter(out, in, counts, type, op, world); break;
  case 13: MPI_Reduce_scatter_block(out, in, count, type, op, world); break;
  case 14: MPI_Scan(out, in, count, type, op, world); break;
  default: MPI_Exscan(out, in, count, type, op, world); break;
  }
  if (call == 15 && rank == 0) memset(in, 0, count * sizeof *in);
}

static void report(int call, int count, MPI_Op op) {
  size_t length = (size_t)count * size;
  unsigned *out = calloc(length, sizeof *out), *in = calloc(length, sizeof *in), digest = rank, total;
  for (size_t i = 0; i < length; i++) out[i] = (i * size + rank) * 2654435761u | 1 << 16;
  MPI_Barrier(MPI_COMM_WORLD);
  double start = MPI_Wtime(), slowest;
  make(call, out, in, count, op);
  double elapsed = MPI_Wtime() - start;
  for (size_t i = 0; i < length; i++) digest = (digest ^ in[i]) * 16777619u;
  MPI_Reduce(&digest, &total, 1, MPI_UNSIGNED, MPI_SUM, 0, MPI_COMM_WORLD);
  MPI_Reduce(&elapsed, &slowest, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
  if (rank == 0) printf("%s %d %s %08x in %.9e\n", calls[call], count, op == MPI_SUM ? "sum" : "compose", total, slowest);
  free(out);
  free(in);
}

int main(int argc, char **argv) {
  MPI_Op ordered;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Op_create(compose, 0, &ordered);
  for (int argument = 1; argument < argc; argument++)
    for (int call = 0; call < 16; call++) {
      report(call, atoi(argv[argument]), MPI_SUM);
      if (call >= 10) report(call, atoi(argv[argument]), ordered);
    }
  MPI_Op_free(&ordered);
  return MPI_Finalize();
}
