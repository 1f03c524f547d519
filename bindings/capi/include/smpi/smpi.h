/* SimGrid's extensions to MPI, for programs that stand in for larger ones. */
#ifndef MAQUETTE_SMPI_H
#define MAQUETTE_SMPI_H

#include <stddef.h>

#include "../mpi.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Takes the time of that many operations on this rank's host. */
void smpi_execute_flops(double flops);
void smpi_execute_flops_benched(double flops);
/* Takes the time of a burst that was measured at that many seconds. */
void smpi_execute(double seconds);
void smpi_execute_benched(double seconds);

/* Memory whose contents mean nothing, and which therefore takes almost no room. In the partial form,
 * `offsets` holds the start and the end of each such part; the rest is private. */
#define SMPI_SHARED_MALLOC(size) smpi_shared_malloc(size, __FILE__, __LINE__)
#define SMPI_PARTIAL_SHARED_MALLOC(size, offsets, parts) smpi_shared_malloc_partial(size, offsets, parts)
#define SMPI_SHARED_FREE(memory) smpi_shared_free(memory)
void *smpi_shared_malloc(size_t size, const char *file, int line);
void *smpi_shared_malloc_partial(size_t size, const size_t *offsets, int parts);
void smpi_shared_free(void *memory);

/* In place of `for (init; condition; step)`: runs the body `most` times, or until the standard error is below
 * `threshold` times the mean, and charges the mean for each other trip. GLOBAL pools all ranks' samples. */
#define SMPI_SAMPLE_LOCAL(init, condition, step, most, threshold) \
    MAQUETTE_SAMPLE(init, condition, step, most, threshold, "", 0, __LINE__)
#define SMPI_SAMPLE_GLOBAL(init, condition, step, most, threshold) \
    MAQUETTE_SAMPLE(init, condition, step, most, threshold, "", 1, __LINE__)
/* The same, with separate samples for each text of `tag`. */
#define SMPI_SAMPLE_LOCAL_TAG(init, condition, step, most, threshold, tag) \
    MAQUETTE_SAMPLE(init, condition, step, most, threshold, tag, 0, __LINE__)
#define SMPI_SAMPLE_GLOBAL_TAG(init, condition, step, most, threshold, tag) \
    MAQUETTE_SAMPLE(init, condition, step, most, threshold, tag, 1, __LINE__)
/* Before a statement: skips it, and takes this time instead. */
#define SMPI_SAMPLE_FLOPS(flops) for (smpi_execute_flops(flops); 0;)
#define SMPI_SAMPLE_DELAY(seconds) for (smpi_execute(seconds); 0;)

/* What follows serves the macros above. */
size_t maquette_sample_enter(const char *file, int line, const char *tag, int global, int most, double threshold);
int maquette_sample_trip(size_t loop);
void maquette_sample_leave(size_t loop, size_t skipped);
#define MAQUETTE_SAMPLE(init, condition, step, most, threshold, tag, global, line) \
    MAQUETTE_SAMPLE_AT(init, condition, step, most, threshold, tag, global, line)
#define MAQUETTE_SAMPLE_AT(init, condition, step, most, threshold, tag, global, line) \
    for (size_t maquette_loop##line = maquette_sample_enter(__FILE__, line, tag, global, most, threshold), \
                maquette_skipped##line = 0; \
         maquette_loop##line; \
         maquette_sample_leave(maquette_loop##line, maquette_skipped##line), maquette_loop##line = 0) \
        for (init; condition; step) \
            if (maquette_skipped##line || !maquette_sample_trip(maquette_loop##line)) \
                maquette_skipped##line++; \
            else

#ifdef __cplusplus
}
#endif

#endif
