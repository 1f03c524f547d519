/* Everyday uses of MPI, each of which does N things, for the survey. Usage: uses NAME N */
#include <maquette.h>
#include <mpi.h>
#include <papi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define NEW(type, count) ((type *)calloc(count, sizeof(type)))

static int rank, size, next, last;

static void stencil(int steps) {
  double cells[66] = {[1] = rank}, change, total;
  for (int step = 0; step < steps; step++) {
    MPI_Request requests[4];
    MPI_Irecv(&cells[0], 1, MPI_DOUBLE, last, 0, WORLD, &requests[0]);
    MPI_Irecv(&cells[65], 1, MPI_DOUBLE, next, 1, WORLD, &requests[1]);
    MPI_Isend(&cells[64], 1, MPI_DOUBLE, next, 0, WORLD, &requests[2]);
    MPI_Isend(&cells[1], 1, MPI_DOUBLE, last, 1, WORLD, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    for (int i = 1; i <= 64; i++) cells[i] += change = (cells[i - 1] - 2 * cells[i] + cells[i + 1]) / 4;
    if (step % 5 == 0) MPI_Allreduce(&change, &total, 1, MPI_DOUBLE, MPI_SUM, WORLD);
  }
}

static void print(int lines) {
  for (int line = 0; line < lines; line++) {
    printf("rank %d is at step %d\n", rank, line);
    if (line % 10 == 0) MPI_Barrier(WORLD);
  }
}

static void puts_in_one_epoch(int count) {
  MPI_Win window;
  double *cells, value = rank;
  MPI_Win_allocate(count * sizeof *cells, sizeof *cells, MPI_INFO_NULL, WORLD, &cells, &window);
  MPI_Win_fence(0, window);
  for (int i = 0; i < count; i++) MPI_Put(&value, 1, MPI_DOUBLE, (next + i % 3) % size, i, 1, MPI_DOUBLE, window);
  MPI_Win_fence(0, window);
  MPI_Win_free(&window);
}

static void tickets(int count) {
  MPI_Win window;
  long counter = 0, one = 1, ticket;
  MPI_Win_create(&counter, sizeof counter, sizeof counter, MPI_INFO_NULL, WORLD, &window);
  for (int i = 0; i < count; i++) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Fetch_and_op(&one, &ticket, MPI_LONG, 0, 0, MPI_SUM, window);
    MPI_Win_unlock(0, window);
  }
  MPI_Win_free(&window);
}

static void flushes(int count) {
  MPI_Win window;
  long cell = rank, found;
  MPI_Win_create(&cell, sizeof cell, sizeof cell, MPI_INFO_NULL, WORLD, &window);
  MPI_Win_lock_all(0, window);
  for (int i = 0; i < count; i++) {
    MPI_Get(&found, 1, MPI_LONG, (next + i) % size, 0, 1, MPI_LONG, window);
    MPI_Win_flush_all(window);
  }
  MPI_Win_unlock_all(window);
  MPI_Win_free(&window);
}

static MPI_File scratch_file(void) {
  MPI_File file;
  MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
  return file;
}

static void records(int count) {
  MPI_File file = scratch_file();
  char record[100] = {0};
  for (long i = 0; i < count; i++)
    MPI_File_write_at(file, (i * size + rank) * 100, record, 100, MPI_CHAR, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
}

static void columns(int rows) {
  MPI_File file = scratch_file();
  MPI_Datatype column;
  int whole[] = {rows, 4 * size}, part[] = {rows, 4}, start[] = {0, 4 * rank};
  MPI_Type_create_subarray(2, whole, part, start, MPI_ORDER_C, MPI_DOUBLE, &column);
  MPI_Type_commit(&column);
  MPI_File_set_view(file, 0, MPI_DOUBLE, column, "native", MPI_INFO_NULL);
  double *data = NEW(double, 4 * rows);
  MPI_File_write_at_all(file, 0, data, 4 * rows, MPI_DOUBLE, MPI_STATUS_IGNORE);
  MPI_File_read_at_all(file, 0, data, 4 * rows, MPI_DOUBLE, MPI_STATUS_IGNORE);
  MPI_Type_free(&column);
  MPI_File_close(&file);
}

static void indexed(int blocks) {
  struct particle { int id; double place[3]; } *out = NEW(struct particle, 4 * blocks), *in = NEW(struct particle, 4 * blocks);
  int *lengths = NEW(int, blocks), *starts = NEW(int, blocks);
  for (int i = 0; i < blocks; i++) lengths[i] = 1 + i % 3, starts[i] = 4 * i;
  MPI_Datatype particle, chosen;
  MPI_Type_create_struct(2, (int[]){1, 3}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &particle);
  MPI_Type_indexed(blocks, lengths, starts, particle, &chosen);
  MPI_Type_commit(&chosen);
  for (int round = 0; round < 10; round++)
    MPI_Sendrecv(out, 1, chosen, next, 0, in, 1, chosen, last, 0, WORLD, MPI_STATUS_IGNORE);
  MPI_Type_free(&chosen);
  MPI_Type_free(&particle);
}

static void types(int count) {
  double out[400] = {0}, in[400];
  for (int i = 0; i < count; i++) {
    MPI_Datatype strided;
    MPI_Type_vector(1 + i % 20, 2, 10, MPI_DOUBLE, &strided);
    MPI_Type_commit(&strided);
    MPI_Sendrecv(out, 1, strided, next, 0, in, 1, strided, last, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&strided);
  }
}

static void duplicates(int count) {
  MPI_Comm *comms = NEW(MPI_Comm, count);
  for (int i = 0; i < count; i++) MPI_Comm_dup(WORLD, &comms[i]);
  for (int i = 0; i < count; i++) MPI_Barrier(comms[i]), MPI_Comm_free(&comms[i]);
}

static void splits(int count) {
  for (int i = 0; i < count; i++) {
    MPI_Comm part;
    MPI_Comm_split(WORLD, i % 2 ? rank / 8 : rank % 8, -rank, &part);
    MPI_Barrier(part);
    MPI_Comm_free(&part);
  }
}

static void groups(int count) {
  MPI_Group all, workers;
  MPI_Comm_group(WORLD, &all);
  for (int i = 0; i < count; i++) {
    MPI_Comm part;
    MPI_Group_excl(all, 1, (int[]){i % size}, &workers);
    MPI_Comm_create(WORLD, workers, &part);
    if (part != MPI_COMM_NULL) MPI_Barrier(part), MPI_Comm_free(&part);
    MPI_Group_free(&workers);
  }
  MPI_Group_free(&all);
}

static void neighbours(int steps) {
  MPI_Comm graph;
  int peers[] = {last, next}, out[2] = {0}, in[2];
  MPI_Dist_graph_create_adjacent(WORLD, 2, peers, MPI_UNWEIGHTED, 2, peers, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
  for (int step = 0; step < steps; step++) MPI_Neighbor_alltoall(out, 1, MPI_INT, in, 1, MPI_INT, graph);
  MPI_Comm_free(&graph);
}

static void polls(int rounds) {
  static char out[4096], in[4096];
  for (int round = 0; round < rounds; round++) {
    MPI_Request request;
    MPI_Isend(out, sizeof out, MPI_CHAR, next, 0, WORLD, &request);
    for (int there = 0; !there;) MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &there, MPI_STATUS_IGNORE);
    MPI_Recv(in, sizeof in, MPI_CHAR, last, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Ibarrier(WORLD, &request);
    for (int done = 0; !done;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  }
}

static void unexpected(int count) {
  for (int tag = 0; tag < count; tag++) MPI_Send(&tag, 1, MPI_INT, next, tag, WORLD);
  MPI_Barrier(WORLD);
  for (int tag = count - 1, value; tag >= 0; tag--)
    MPI_Recv(&value, 1, MPI_INT, tag % 2 ? last : MPI_ANY_SOURCE, tag, WORLD, MPI_STATUS_IGNORE);
}

static void posted(int count) {
  MPI_Request *requests = NEW(MPI_Request, count);
  int *values = NEW(int, count);
  for (int tag = 0; tag < count; tag++) MPI_Irecv(&values[tag], 1, MPI_INT, last, tag, WORLD, &requests[tag]);
  for (int tag = count - 1; tag >= 0; tag--) MPI_Send(&tag, 1, MPI_INT, next, tag, WORLD);
  MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

static void waits(int count) {
  MPI_Request *requests = NEW(MPI_Request, 2 * count);
  int *values = NEW(int, 2 * count);
  for (int i = 0; i < count; i++) MPI_Irecv(&values[i], 1, MPI_INT, last, i, WORLD, &requests[i]);
  for (int i = 0; i < count; i++) MPI_Isend(&values[count + i], 1, MPI_INT, next, i, WORLD, &requests[count + i]);
  for (int i = 2 * count - 1; i >= 0; i--) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
}

static void buffered(int count) {
  int bytes = count * (MPI_BSEND_OVERHEAD + 8), value;
  MPI_Buffer_attach(malloc(bytes), bytes);
  for (int i = 0; i < count; i++) MPI_Bsend(&i, 1, MPI_INT, next, 0, WORLD);
  for (int i = 0; i < count; i++) MPI_Recv(&value, 1, MPI_INT, last, 0, WORLD, MPI_STATUS_IGNORE);
}

static void overlapped(int count) {
  MPI_Request *requests = NEW(MPI_Request, count);
  double *sums = NEW(double, count);
  for (int i = 0; i < count; i++) MPI_Iallreduce(MPI_IN_PLACE, &sums[i], 1, MPI_DOUBLE, MPI_SUM, WORLD, &requests[i]);
  MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

static void attached(int count) {
  MPI_Win window;
  MPI_Aint *own = NEW(MPI_Aint, count), *theirs = NEW(MPI_Aint, count);
  MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
  for (int i = 0; i < count; i++) {
    long *node;
    MPI_Alloc_mem(sizeof *node, MPI_INFO_NULL, &node);
    MPI_Win_attach(window, node, sizeof *node);
    MPI_Get_address(node, &own[i]);
  }
  MPI_Sendrecv(own, count, MPI_AINT, last, 0, theirs, count, MPI_AINT, next, 0, WORLD, MPI_STATUS_IGNORE);
  MPI_Win_lock_all(0, window);
  for (int i = 0; i < count; i++) MPI_Accumulate(&own[i], 1, MPI_LONG, next, theirs[i], 1, MPI_LONG, MPI_REPLACE, window);
  MPI_Win_unlock_all(window);
  MPI_Win_free(&window);
}

static void ordered(int lines) {
  MPI_File file = scratch_file();
  for (int line = 0; line < lines; line++) {
    MPI_File_write_ordered(file, "in order\n", 9, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_write_shared(file, "any time\n", 9, MPI_CHAR, MPI_STATUS_IGNORE);
  }
  MPI_File_close(&file);
}

static void regions(int count) {
  for (int i = 0; i < count; i++) {
    char name[32];
    snprintf(name, sizeof name, "step %d", i);
    maquette_region_begin(name);
    maquette_work(1e4 * (1 + (rank + i) % 5), 0);
    MPI_Barrier(WORLD);
    maquette_region_end();
  }
}

static void funnel(int rounds) {
  for (int round = 0; round < rounds; round++) {
    char report[1000] = {0};
    if (rank > 0) MPI_Send(report, 1 + (rank * 37 + round) % 1000, MPI_CHAR, 0, round, WORLD);
    for (int from = 1; rank == 0 && from < size; from++)
      MPI_Recv(report, 1000, MPI_CHAR, MPI_ANY_SOURCE, round, WORLD, MPI_STATUS_IGNORE);
  }
}

static void gathers(int rounds) {
  int *counts = NEW(int, rank ? 1 : size), *starts = NEW(int, rank ? 1 : size), *all = NEW(int, rank ? 1 : 8 * size);
  int own = 1 + rank % 8, data[8] = {0}, before;
  for (int round = 0; round < rounds; round++) {
    MPI_Exscan(&own, &before, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Gather(&own, 1, MPI_INT, counts, 1, MPI_INT, 0, WORLD);
    for (int i = 1; rank == 0 && i < size; i++) starts[i] = starts[i - 1] + counts[i - 1];
    MPI_Gatherv(data, own, MPI_INT, all, counts, starts, MPI_INT, 0, WORLD);
    MPI_Scatterv(all, counts, starts, MPI_INT, data, own, MPI_INT, 0, WORLD);
  }
}

static void papi(int reads) {
  int set = PAPI_NULL;
  long long count;
  PAPI_library_init(PAPI_VER_CURRENT);
  PAPI_create_eventset(&set);
  if (PAPI_add_event(set, PAPI_TOT_INS) != PAPI_OK || PAPI_start(set) != PAPI_OK) MPI_Abort(WORLD, 1);
  for (int i = 0; i < reads; i++) stencil(1), PAPI_read(set, &count);
  PAPI_stop(set, &count);
}

int main(int argc, char **argv) {
  const struct { const char *name; void (*run)(int); } uses[] = {
      {"stencil", stencil}, {"print", print}, {"puts", puts_in_one_epoch}, {"tickets", tickets}, {"flushes", flushes},
      {"records", records}, {"columns", columns}, {"indexed", indexed}, {"types", types}, {"duplicates", duplicates},
      {"splits", splits}, {"groups", groups}, {"neighbours", neighbours}, {"polls", polls},
      {"unexpected", unexpected}, {"posted", posted}, {"funnel", funnel}, {"gathers", gathers}, {"papi", papi},
      {"waits", waits}, {"buffered", buffered}, {"overlapped", overlapped}, {"attached", attached},
      {"ordered", ordered}, {"regions", regions},
  };
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  next = (rank + 1) % size, last = (rank + size - 1) % size;
  for (size_t i = 0; i < sizeof uses / sizeof *uses; i++)
    if (!strcmp(argv[1], uses[i].name)) return uses[i].run(atoi(argv[2])), MPI_Finalize();
  return MPI_Abort(WORLD, 2);
}
