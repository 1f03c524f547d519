/* Plays a list of messages and computations, and prints when each ends.
 * Usage: traffic FILE [in-order]
 *
 * FILE holds the seconds between phases, then lines of "PHASE FROM TO BYTES DELAY". In a phase, a rank
 * posts its receives, waits out each send's delay and posts it, and then notes when each request
 * completes. A line whose FROM and TO are -1 - RANK makes that rank compute BYTES flops instead. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void smpi_execute_flops(double flops);

enum { MOST = 4096 };
static struct { int phase, from, to, bytes; double delay; } lines[MOST];

static void sleep_until(double time) {
  double left = time - MPI_Wtime();
  struct timespec span = {(time_t)left, (long)((left - (time_t)left) * 1e9)};
  if (left > 0) nanosleep(&span, NULL);
}

int main(int argc, char **argv) {
  int rank, count = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  FILE *file = fopen(argv[1], "r");
  double period;
  if (!file || fscanf(file, "%lf", &period) != 1) MPI_Abort(MPI_COMM_WORLD, 2);
  while (count < MOST && fscanf(file, "%d %d %d %d %lf", &lines[count].phase, &lines[count].from,
                                &lines[count].to, &lines[count].bytes, &lines[count].delay) == 5)
    count++;
  fclose(file);

  static MPI_Request requests[MOST];
  static int owners[MOST];
  static char *buffers[MOST];
  char *zeros = calloc(1 << 22, 1);
  for (int first = 0, end; first < count; first = end) {
    for (end = first; end < count && lines[end].phase == lines[first].phase;) end++;
    double start = period * (lines[first].phase + 1);
    int receives = 0, sends = 0;
    static MPI_Request sent[MOST];
    sleep_until(start);
    for (int i = first; i < end; i++)
      if (lines[i].to == rank) {
        owners[receives] = i;
        buffers[receives] = malloc(lines[i].bytes + 1);
        MPI_Irecv(buffers[receives], lines[i].bytes, MPI_BYTE, lines[i].from, i, MPI_COMM_WORLD, &requests[receives]);
        receives++;
      }
    for (int i = first; i < end; i++)
      if (lines[i].from == rank) {
        sleep_until(start + lines[i].delay);
        MPI_Isend(zeros, lines[i].bytes, MPI_BYTE, lines[i].to, i, MPI_COMM_WORLD, &sent[sends++]);
      } else if (lines[i].from == -1 - rank) {
        smpi_execute_flops(lines[i].bytes);
        printf("line %d %.9e\n", i, MPI_Wtime() - start);
      }
    for (int left = receives, index; left > 0; left--) {
      if (argc > 2) MPI_Wait(&requests[index = receives - left], MPI_STATUS_IGNORE);
      else MPI_Waitany(receives, requests, &index, MPI_STATUS_IGNORE);
      printf("line %d %.9e\n", owners[index], MPI_Wtime() - start);
      free(buffers[index]);
    }
    MPI_Waitall(sends, sent, MPI_STATUSES_IGNORE);
  }
  free(zeros);
  return MPI_Finalize();
}
