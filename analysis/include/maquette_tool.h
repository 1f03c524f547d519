/* The interface of tools that Maquette loads at run time (`maquette run --tool libmine.so`).
 *
 * A tool defines maquette_tool_init, and fills in the callbacks that it wants. All are called from
 * one thread, in order of simulated time, and none of them takes simulated time. Strings last only
 * until the callback returns. A tool must not call MPI. */
#ifndef MAQUETTE_TOOL_H
#define MAQUETTE_TOOL_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* When an event happens, and to whom. Tasks count from 1; 0 is no task. */
typedef struct {
  uint64_t picoseconds;
  uint64_t task;
  uint32_t locality;
  uint32_t worker;
} maquette_where;

enum { MAQUETTE_REGION_USER, MAQUETTE_REGION_CALL, MAQUETTE_REGION_TASK };

/* It comes zeroed, and later releases only add to its end. */
typedef struct {
  /* Passed to every callback. */
  void *data;
  /* Nonzero makes each worker's enter and leave nest perfectly: every phase is a region of kind
   * MAQUETTE_REGION_TASK, and a task's regions close before it yields and reopen after it resumes.
   * Zero leaves regions with their task, open between its phases. */
  int per_worker;
  /* at->task is the parent. */
  void (*new_task)(void *data, const maquette_where *at, uint64_t task, const char *name, uint32_t locality);
  void (*rename)(void *data, const maquette_where *at, const char *name);
  void (*start)(void *data, const maquette_where *at);
  void (*yield)(void *data, const maquette_where *at, int suspended);
  void (*resume)(void *data, const maquette_where *at);
  void (*stop)(void *data, const maquette_where *at);
  void (*enter)(void *data, const maquette_where *at, const char *name, int kind);
  void (*leave)(void *data, const maquette_where *at);
  void (*sample)(void *data, const maquette_where *at, const char *name, double value);
  /* A message has the same id at both ends. */
  void (*send)(void *data, const maquette_where *at, uint64_t id, uint32_t to, int tag, uint64_t bytes);
  void (*receive)(void *data, const maquette_where *at, uint64_t id, uint32_t from, int tag, uint64_t bytes);
  /* The run is over. */
  void (*finalize)(void *data);
} maquette_tool;

/* Returns zero, or anything else to refuse the run. */
int maquette_tool_init(maquette_tool *tool);

#ifdef __cplusplus
}
#endif

#endif
