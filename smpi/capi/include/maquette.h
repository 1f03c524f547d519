/* Work that a program declares instead of doing. It takes simulated time, and adds to the rank's counters. */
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

#ifdef __cplusplus
}
#endif

#endif
