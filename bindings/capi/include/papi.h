/* PAPI as a simulated rank sees it: its own counts, and simulated time. PAPI need not be installed. */
#ifndef MAQUETTE_PAPI_H
#define MAQUETTE_PAPI_H

#include "fpapi.h"

#define PAPI_VERSION_NUMBER(major, minor, revision, increment) \
    ((major) << 24 | (minor) << 16 | (revision) << 8 | (increment))
#define PAPI_VERSION_MAJOR(version) ((version) >> 24 & 0xff)
#define PAPI_VERSION_MINOR(version) ((version) >> 16 & 0xff)
#define PAPI_VERSION_REVISION(version) ((version) >> 8 & 0xff)
#define PAPI_VERSION_INCREMENT(version) ((version) & 0xff)
#define PAPI_descr_error(code) PAPI_strerror(code)
#define long_long long long
#define u_long_long unsigned long long

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    unsigned int event_code;
    char symbol[PAPI_HUGE_STR_LEN];
    char short_descr[PAPI_MIN_STR_LEN];
    char long_descr[PAPI_HUGE_STR_LEN];
    int component_index;
    char units[PAPI_MIN_STR_LEN];
    int location, data_type, value_type, timescope, update_type, update_freq;
    unsigned int count; /* 1 if the event can be counted, else 0 */
} PAPI_event_info_t;

/* The simulated host. */
typedef struct {
    int ncpu, threads, cores, sockets, nnodes, totalcpus, vendor;
    char vendor_string[PAPI_MAX_STR_LEN];
    int model;
    char model_string[PAPI_MAX_STR_LEN];
    float revision;
    int cpuid_family, cpuid_model, cpuid_stepping, cpu_max_mhz, cpu_min_mhz;
    int unknown[282];
    float mhz;
    int clock_mhz;
} PAPI_hw_info_t;

/* The library */
int PAPI_library_init(int version);
int PAPI_is_initialized(void);
void PAPI_shutdown(void);
char *PAPI_strerror(int code);
void PAPI_perror(const char *message);
int PAPI_set_debug(int level);
int PAPI_set_domain(int domain);
int PAPI_set_granularity(int granularity);
int PAPI_get_opt(int option, void *unused); /* PAPI_CLOCKRATE and the PAPI_MAX_ options */
int PAPI_thread_init(unsigned long (*id)(void));
unsigned long PAPI_thread_id(void);
int PAPI_register_thread(void);
int PAPI_unregister_thread(void);
int PAPI_multiplex_init(void);
int PAPI_num_components(void);
int PAPI_num_hwctrs(void);
int PAPI_num_cmp_hwctrs(int component);
const PAPI_hw_info_t *PAPI_get_hardware_info(void);

/* Events */
int PAPI_query_event(int event);
int PAPI_query_named_event(const char *name);
int PAPI_event_name_to_code(const char *name, int *event);
int PAPI_event_code_to_name(int event, char *name);
int PAPI_enum_event(int *event, int modifier);
int PAPI_enum_cmp_event(int *event, int modifier, int component);
int PAPI_get_event_info(int event, PAPI_event_info_t *info);
int PAPI_get_event_component(int event);

/* Event sets */
int PAPI_create_eventset(int *set);
int PAPI_cleanup_eventset(int set);
int PAPI_destroy_eventset(int *set);
int PAPI_assign_eventset_component(int set, int component);
int PAPI_set_multiplex(int set);
int PAPI_get_multiplex(int set);
int PAPI_add_event(int set, int event);
int PAPI_add_events(int set, int *events, int count);
int PAPI_add_named_event(int set, const char *name);
int PAPI_remove_event(int set, int event);
int PAPI_remove_events(int set, int *events, int count);
int PAPI_remove_named_event(int set, const char *name);
int PAPI_num_events(int set);
int PAPI_list_events(int set, int *events, int *count);
int PAPI_state(int set, int *state);
int PAPI_start(int set);
int PAPI_stop(int set, long long *values);
int PAPI_read(int set, long long *values);
int PAPI_read_ts(int set, long long *values, long long *cycles);
int PAPI_accum(int set, long long *values);
int PAPI_reset(int set);
int PAPI_write(int set, long long *values);

/* Timers. Virtual time leaves out the program's sleeps. */
long long PAPI_get_real_cyc(void);
long long PAPI_get_real_nsec(void);
long long PAPI_get_real_usec(void);
long long PAPI_get_virt_cyc(void);
long long PAPI_get_virt_nsec(void);
long long PAPI_get_virt_usec(void);

/* Regions, which count the events in PAPI_EVENTS and are written to papi_hl_output/ */
int PAPI_hl_region_begin(const char *region);
int PAPI_hl_read(const char *region);
int PAPI_hl_region_end(const char *region);
int PAPI_hl_stop(void);

/* Rates since the previous call */
int PAPI_flops_rate(int event, float *real_time, float *process_time, long long *operations, float *mflops);
int PAPI_flips_rate(int event, float *real_time, float *process_time, long long *instructions, float *mflips);
int PAPI_ipc(float *real_time, float *process_time, long long *instructions, float *ipc);
int PAPI_rate_stop(void);

/* The high-level calls of PAPI 5 */
int PAPI_num_counters(void);
int PAPI_start_counters(int *events, int count);
int PAPI_read_counters(long long *values, int count);
int PAPI_accum_counters(long long *values, int count);
int PAPI_stop_counters(long long *values, int count);

/* Not supported: these return PAPI_ENOSUPP, and the run warns of it. */
int PAPI_attach(int set, unsigned long thread);
int PAPI_overflow(int set, int event, int threshold, int flags, void (*handler)(int, void *, long long, void *));

#ifdef __cplusplus
}
#endif

#endif
