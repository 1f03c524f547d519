/* Maquette's calibration benchmark. Run it on two ranks, and give its output to
 * `maquette calibrate`. Build it with `mpicc -O2 -pthread`.
 *
 * Programs send data that they have just written, and read what they receive. Where caches
 * matter, that can take twice as long as sending one untouched buffer again and again. So every
 * message here is written and read, and the time of doing that alone is subtracted. */
#define _GNU_SOURCE
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { LARGEST = 1 << 22, ROOM = 2 * LARGEST, WINDOW = 16, PASSES = 11, MOST_SIZES = 128, LINE = 64 };
enum { TOUCH, PINGPONG, EXCHANGE, TOUCH_ALL, BURST_ONE, BURST_ALL, SEND_ONE, SEND_ALL, TIMINGS };

static const double BATCH_SECONDS = 2e-4;
static int rank, peer;
static char *out, *in;
static volatile double sink;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

static int ascending(const void *one, const void *other) {
  return (*(const double *)one > *(const double *)other) - (*(const double *)one < *(const double *)other);
}

/* A time too short for the clock to show counts as a nanosecond. */
static double visible(double seconds) { return seconds > 1e-9 ? seconds : 1e-9; }

/* The first quartile, because a disturbance only ever adds time. */
static double typical(double times[PASSES]) {
  qsort(times, PASSES, sizeof *times, ascending);
  return visible(times[PASSES / 4]);
}

/* Flops a second in four chains of additions and multiplications on pairs of doubles. Maquette
 * times the same loop on the machine that simulates. */
static double core_speed(void) {
  enum { ROUNDS = 16384, FLOPS = 16, SAMPLES = 200 };
  typedef double Pair __attribute__((vector_size(16)));
  static volatile double unknown_zero = 0, unknown_one = 1;
  double best = 1;
  for (int sample = 0; sample < SAMPLES; sample++) {
    double start = now();
    Pair zero = {unknown_zero, unknown_zero}, one = {unknown_one, unknown_one};
    Pair a = one, b = a + one, c = b + one, d = c + one;
    for (int round = 0; round < ROUNDS; round++)
      a = (a + zero) * one, b = (b + zero) * one, c = (c + zero) * one, d = (d + zero) * one;
    Pair sum = a + b + c + d;
    sink = sum[0] + sum[1];
    double seconds = visible(now() - start);
    if (seconds < best) best = seconds;
  }
  return (double)ROUNDS * FLOPS / best;
}

/* STREAM's triad, on a thread for each core of the host. */
static struct {
  long length;
  pthread_barrier_t barrier;
  double best;
} triad = {.best = 1e9};

static void *stream(void *is_first) {
  long length = triad.length;
  double *a = malloc(3 * length * sizeof *a);
  if (!a) fprintf(stderr, "the benchmark needs %ld MiB for each core\n", 3 * length * sizeof *a >> 20), exit(1);
  double *b = a + length, *c = b + length;
  for (long i = 0; i < 3 * length; i++) a[i] = 1;
  for (int pass = 0; pass < PASSES / 2; pass++) {
    pthread_barrier_wait(&triad.barrier);
    double start = now();
    for (long i = 0; i < length; i++) a[i] = b[i] + 3 * c[i];
    pthread_barrier_wait(&triad.barrier);
    double seconds = now() - start;
    if (is_first && seconds < triad.best) triad.best = seconds;
    if (is_first) sink = a[pass];
  }
  free(a);
  return NULL;
}

/* The cores that this job may use here, whichever the launcher bound this rank to. */
static int claim_cores(void) {
#ifdef __linux__
  cpu_set_t cores;
  memset(&cores, 0xff, sizeof cores);
  if (!sched_setaffinity(0, sizeof cores, &cores) && !sched_getaffinity(0, sizeof cores, &cores)) return CPU_COUNT(&cores);
#endif
  return sysconf(_SC_NPROCESSORS_ONLN);
}

/* The other rank sleeps meanwhile, since it may be on this host. */
static void print_memory(void) {
  enum { LEAST_EACH = 1 << 21, LEAST_IN_ALL = 1 << 23 };
  if (rank == 0) {
    int count = claim_cores();
    pthread_t threads[count];
    triad.length = LEAST_IN_ALL / count > LEAST_EACH ? LEAST_IN_ALL / count : LEAST_EACH;
    pthread_barrier_init(&triad.barrier, NULL, count);
    for (int i = 1; i < count; i++)
      if (pthread_create(&threads[i], NULL, stream, NULL)) fprintf(stderr, "the benchmark cannot start a thread\n"), exit(1);
    stream(&triad);
    for (int i = 1; i < count; i++) pthread_join(threads[i], NULL);
    /* A host that the launcher confines to one core shows nothing of what its cores share. */
    if (count > 1 && triad.best > 0) printf("cores: %d\ndram: %.4e\n", count, 24.0 * triad.length * count / triad.best);
    MPI_Send(out, 0, MPI_BYTE, peer, 4, MPI_COMM_WORLD);
  } else {
    for (int done = 0; !done; nanosleep(&(struct timespec){0, 1000000}, NULL)) MPI_Iprobe(peer, 4, MPI_COMM_WORLD, &done, MPI_STATUS_IGNORE);
    MPI_Recv(in, 0, MPI_BYTE, peer, 4, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

/* Word by word, as programs do: memset can claim a cache line without fetching it. */
static void produce(int bytes) {
  static long value;
  for (int i = 0; i < bytes; i += sizeof value) *(volatile long *)(out + i) = value + i;
  value++;
}

static void consume(int bytes) {
  for (int i = 0; i < bytes; i += LINE) (void)((volatile char *)in)[i];
}

/* The patterns. Each returns the time spent in sends, if it measures that. */
typedef double Pattern(int bytes, int messages);

static double alone(int bytes, int messages) {
  produce(bytes * messages);
  consume(bytes * messages);
  return 0;
}

static double pingpong(int bytes, int messages) {
  (void)messages;
  for (int turn = 0; turn < 2; turn++) {
    if (turn == rank) {
      produce(bytes);
      MPI_Send(out, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
    } else {
      MPI_Recv(in, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      consume(bytes);
    }
  }
  return 0;
}

static double exchange(int bytes, int messages) {
  (void)messages;
  produce(bytes);
  MPI_Sendrecv(out, bytes, MPI_BYTE, peer, 0, in, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  consume(bytes);
  return 0;
}

/* Several messages one way, and an empty answer. */
static double burst(int bytes, int messages) {
  MPI_Request requests[WINDOW];
  MPI_Status statuses[WINDOW];
  double sending = 0;
  if (rank == 0) {
    produce(bytes * messages);
    sending -= now();
    for (int i = 0; i < messages; i++) MPI_Isend(out + i * bytes, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &requests[i]);
    sending += now();
    MPI_Waitall(messages, requests, statuses);
    MPI_Recv(in, 0, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  } else {
    for (int i = 0; i < messages; i++) MPI_Irecv(in + i * bytes, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &requests[i]);
    MPI_Waitall(messages, requests, statuses);
    consume(bytes * messages);
    MPI_Send(out, 0, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
  }
  return sending;
}

typedef struct {
  double whole, sending;
} Timing;

static Timing batch(Pattern *pattern, int bytes, int messages, int repeats) {
  double sending = 0;
  MPI_Barrier(MPI_COMM_WORLD);
  for (int i = 0; i < 2; i++) pattern(bytes, messages);
  double start = now();
  for (int i = 0; i < repeats; i++) sending += pattern(bytes, messages);
  return (Timing){(now() - start) / repeats, sending / repeats};
}

/* A ping-pong's time, as rank 0 sees it and tells the other. */
static double round_trip(int bytes) {
  double times[PASSES];
  for (int pass = 0; pass < PASSES; pass++) times[pass] = batch(pingpong, bytes, 1, 1).whole;
  double seconds = typical(times);
  MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
  return seconds;
}

/* Whether a send waits for a receive that is posted late. One quick send proves that it does not. */
static int send_waits(int bytes) {
  double delay = 2e-3 + 4 * round_trip(bytes);
  int waits = 1;
  for (int attempt = 0; attempt < 5 && waits; attempt++) {
    /* The late rank starts its delay only once the other is about to send. */
    if (rank == 0) {
      double start = now();
      MPI_Send(out, 0, MPI_BYTE, peer, 1, MPI_COMM_WORLD);
      MPI_Send(out, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
      waits = now() - start > delay;
    } else {
      MPI_Recv(in, 0, MPI_BYTE, peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      int flag;
      for (double start = now(); now() - start < delay;) MPI_Iprobe(peer, 1, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
      MPI_Recv(in, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Bcast(&waits, 1, MPI_INT, 0, MPI_COMM_WORLD);
  }
  return waits;
}

static int eager_limit(void) {
  int low = 0, high = LARGEST + 1;
  while (low < high) {
    int middle = low + (high - low) / 2;
    if (send_waits(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/* Four sizes to an octave, and both sides of the eager limit. */
static int list_sizes(int eager, int sizes[MOST_SIZES]) {
  int count = 0;
  for (int size = 4, octave = 4; size <= LARGEST; size += octave < 16 ? octave : octave / 4) {
    if (size >= 2 * octave) octave = size;
    for (int side = eager - 1; side <= eager; side++)
      if (count > 0 && sizes[count - 1] < side && side < size) sizes[count++] = side;
    sizes[count++] = size;
  }
  return count;
}

static int window_for(int bytes) { return ROOM / bytes < WINDOW ? ROOM / bytes : WINDOW; }

static void measure(int bytes, double round_trip_seconds, double times[TIMINGS][PASSES], int pass) {
  int repeats = 2 + (int)(BATCH_SECONDS / round_trip_seconds), window = window_for(bytes);
  times[TOUCH][pass] = batch(alone, bytes, 1, repeats).whole;
  times[PINGPONG][pass] = batch(pingpong, bytes, 1, repeats).whole;
  times[EXCHANGE][pass] = batch(exchange, bytes, 1, repeats).whole;
  repeats = 1 + repeats / 4;
  times[TOUCH_ALL][pass] = batch(alone, bytes, window, repeats).whole;
  Timing one = batch(burst, bytes, 1, repeats), all = batch(burst, bytes, window, repeats);
  times[BURST_ONE][pass] = one.whole;
  times[BURST_ALL][pass] = all.whole;
  times[SEND_ONE][pass] = one.sending;
  times[SEND_ALL][pass] = all.sending;
}

static void print_row(int bytes, double times[TIMINGS][PASSES]) {
  double t[TIMINGS], more = window_for(bytes) - 1;
  for (int timing = 0; timing < TIMINGS; timing++) t[timing] = typical(times[timing]);
  double columns[] = {t[PINGPONG] / 2 - t[TOUCH], t[EXCHANGE] - t[TOUCH],
                      (t[BURST_ALL] - t[TOUCH_ALL] - t[BURST_ONE] + t[TOUCH]) / more, (t[SEND_ALL] - t[SEND_ONE]) / more};
  printf("%8d", bytes);
  for (int column = 0; column < 4; column++) printf(" %.4e", visible(columns[column]));
  printf("\n");
}

/* Prints the cost of reading the clock, and of a test and a probe that fail. */
static void print_polls(void) {
  enum { CALLS = 1000 };
  static const char *names[] = {"wtime", "test", "iprobe"};
  MPI_Request request;
  MPI_Irecv(in, 0, MPI_BYTE, peer, 2, MPI_COMM_WORLD, &request);
  for (int call = 0; call < 3 && rank == 0; call++) {
    double times[PASSES];
    for (int pass = 0, flag; pass < PASSES; pass++) {
      double start = now();
      for (int i = 0; i < CALLS; i++) {
        if (call == 0) MPI_Wtime();
        else if (call == 1) MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
        else MPI_Iprobe(peer, 3, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
      }
      times[pass] = (now() - start) / CALLS;
    }
    printf("%s: %.4e\n", names[call], typical(times));
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Send(out, 0, MPI_BYTE, peer, 2, MPI_COMM_WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void print_setting(void) {
  static char library[MPI_MAX_LIBRARY_VERSION_STRING], own[MPI_MAX_PROCESSOR_NAME], other[MPI_MAX_PROCESSOR_NAME];
  int length;
  MPI_Get_library_version(library, &length);
  MPI_Get_processor_name(own, &length);
  MPI_Sendrecv(own, sizeof own, MPI_CHAR, peer, 0, other, sizeof other, MPI_CHAR, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  double speed = core_speed();
  if (rank == 0) {
    printf("# Maquette calibration\nversion: 1\nlibrary: %.*s\n", (int)strcspn(library, ",\n"), library);
    printf("hosts: %s %s\nspeed: %.4e\n", own, other, speed);
  }
}

int main(int argc, char **argv) {
  int ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  peer = 1 - rank;
  if (ranks != 2 || posix_memalign((void **)&out, 4096, ROOM) || posix_memalign((void **)&in, 4096, ROOM)) {
    if (rank == 0) fprintf(stderr, "the benchmark needs exactly 2 ranks and 16 MiB each, and was started on %d\n", ranks);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  memset(in, 0, ROOM);
  produce(ROOM);
  print_setting();
  print_polls();

  static double rows[MOST_SIZES][TIMINGS][PASSES], round_trips[MOST_SIZES];
  int sizes[MOST_SIZES], eager = eager_limit(), count = list_sizes(eager, sizes);
  for (int i = 0; i < count; i++) round_trips[i] = round_trip(sizes[i]);
  /* Each pass visits every size, so that a disturbance spoils one sample of many sizes, and not all of one. */
  for (int pass = 0; pass < PASSES; pass++)
    for (int i = 0; i < count; i++) measure(sizes[i], round_trips[i], rows[i], pass);
  if (rank == 0) {
    printf("eager-below: %d\n# bytes, then seconds: pingpong, exchange, gap, send\n", eager);
    for (int i = 0; i < count; i++) print_row(sizes[i], rows[i]);
  }
  print_memory();
  free(out);
  free(in);
  return MPI_Finalize();
}
