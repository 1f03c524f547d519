/* A tool that keeps a stack of timers for each worker, as TAU and Score-P do, and prints the
 * exclusive time of each name.
 *
 *   maquette cc -shared -fPIC stack_tool.c -o stack_tool.so
 *   maquette run --tool stack_tool.so ... */
#include <maquette_tool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Timer {
  char *name;
  uint64_t picoseconds;
  struct Timer *next;
} Timer;

typedef struct Frame {
  Timer *timer;
  struct Frame *outer;
} Frame;

typedef struct Worker {
  uint32_t locality, worker;
  uint64_t since;
  Frame *top;
  struct Worker *next;
} Worker;

static Timer *timers;
static Worker *workers;

static Timer *timer_named(const char *name) {
  Timer **link = &timers;
  while (*link && strcmp((*link)->name, name)) link = &(*link)->next;
  if (!*link) (*link = calloc(1, sizeof **link))->name = strdup(name);
  return *link;
}

/* Finds the worker, and charges the time since its last event to the timer on top of its stack. */
static Worker *advance(const maquette_where *at) {
  Worker **link = &workers;
  while (*link && ((*link)->locality != at->locality || (*link)->worker != at->worker)) link = &(*link)->next;
  if (!*link) *(*link = malloc(sizeof **link)) = (Worker){.locality = at->locality, .worker = at->worker};
  Worker *worker = *link;
  if (worker->top) worker->top->timer->picoseconds += at->picoseconds - worker->since;
  worker->since = at->picoseconds;
  return worker;
}

static void enter(void *data, const maquette_where *at, const char *name, int kind) {
  (void)data, (void)kind;
  Worker *worker = advance(at);
  Frame *frame = malloc(sizeof *frame);
  *frame = (Frame){timer_named(name), worker->top};
  worker->top = frame;
}

static void leave(void *data, const maquette_where *at) {
  (void)data;
  Worker *worker = advance(at);
  Frame *frame = worker->top;
  worker->top = frame->outer;
  free(frame);
}

/* Prints to the file named by STACK_TOOL_OUTPUT, or else to standard error. */
static void finalize(void *data) {
  (void)data;
  const char *path = getenv("STACK_TOOL_OUTPUT");
  FILE *out = path ? fopen(path, "w") : stderr;
  if (!out) return perror(path);
  for (Timer *timer = timers; timer; timer = timer->next)
    fprintf(out, "%.6f s  %s\n", timer->picoseconds * 1e-12, timer->name);
  if (path) fclose(out);
}

int maquette_tool_init(maquette_tool *tool) {
  tool->per_worker = 1;
  tool->enter = enter;
  tool->leave = leave;
  tool->finalize = finalize;
  return 0;
}
