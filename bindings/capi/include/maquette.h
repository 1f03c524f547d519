/* Work that a program declares instead of doing, which takes simulated time and adds to the rank's
 * counters; and names for tools. Fortran calls the same names, with no module. */
#ifndef MAQUETTE_H
#define MAQUETTE_H

#ifdef __cplusplus
extern "C" {
#endif

/* Takes flops / the host's speed, plus the cost model's time for moving that many bytes. */
void maquette_work(double flops, double bytes);

/* Takes this many simulated seconds on any host. */
void maquette_work_seconds(double seconds);

/* Adds to a PAPI preset, which takes the cost model's time, or to a counter of your own, `declared::EVENT`. */
void maquette_count(const char *event, long long amount);

/* Opens a region, and closes the innermost. Regions nest to any depth, and belong to the running task. */
void maquette_region_begin(const char *name);
void maquette_region_end(void);

/* Renames the running task or thread, for all of its time. */
void maquette_rename_task(const char *name);

/* Names the next task or thread that the running one creates. */
void maquette_name_next_task(const char *name);

/* Reports a value to the tools. */
void maquette_sample(const char *name, double value);

#ifdef __cplusplus
}
#endif

#endif
