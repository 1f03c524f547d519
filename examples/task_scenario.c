/* Task programs whose performance problem is known, for testing analysis tools.
 *
 *   maquette run --workers 4 --compute none --truth truth.json task_scenario.c starvation [SECONDS]
 *   maquette run --workers 4 --compute none --truth truth.json --spawn-overhead 300ns \
 *     --switch-overhead 700ns task_scenario.c fine-tasks [PIECES]
 *
 * In each of ten rounds there are 10 ms of work for every worker. With `starvation`, one worker first
 * works alone for SECONDS (0.005). With `fine-tasks`, each worker's share is cut into PIECES (1000).
 * `starvation 0` and `fine-tasks 1` are the clean controls. */
#include <maquette.h>
#include <mpi.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int starves = argc > 1 && !strcmp(argv[1], "starvation"), is_fine = argc > 1 && !strcmp(argv[1], "fine-tasks");
  double alone = !starves ? 0 : argc > 2 ? atof(argv[2]) : 0.005;
  int pieces = !is_fine ? 1 : argc > 2 ? atoi(argv[2]) : 1000;
  if (!(starves || is_fine) || alone < 0 || pieces < 1) {
    fputs("usage: task_scenario starvation [SECONDS] | fine-tasks [PIECES]\n", stderr);
    MPI_Finalize();
    return 2;
  }
#pragma omp parallel
#pragma omp single
  for (int round = 0; round < 10; round++) {
    maquette_work_seconds(alone);
    for (long piece = 0; piece < (long)pieces * omp_get_num_threads(); piece++) {
      maquette_name_next_task("piece");
#pragma omp task
      maquette_work_seconds(0.010 / pieces);
    }
#pragma omp taskwait
  }
  return MPI_Finalize();
}
