/* A PAPI for a processor with four counters, which a program drives through the file `pmu`.
 *
 * Its events rise with the steps that the program adds, and with each call of PAPI_read. More than four take
 * turns of TURN ticks, and are then read as in PAPI's perf_event component: the count since the last reset,
 * times the ratio of the time enabled to the time running, in hundredths rounded down. A reset leaves the times. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { COUNTERS = 4, TURN = 4000, NO_EVENT = -7, CONFLICT = -8 };

/* Each with how often it happens in a step. */
static const struct { const char *name; int rate; } EVENTS[] = {
    {"PAPI_TOT_INS", 1000}, {"PAPI_TOT_CYC", 500}, {"PAPI_BR_INS", 100}, {"PAPI_LD_INS", 300},
    {"PAPI_SR_INS", 200},   {"PAPI_L1_DCM", 40},   {"PAPI_L2_DCM", 10},  {"PAPI_L3_TCM", 2},
};

/* A tick is a unit of time. In one, the program takes a step or idles. */
static struct { long long ticks, steps; } *pmu, seen;

static struct {
    int started, multiplexed, size, events[8];
    long long enabled, running[8], counts[8];
} sets[256];
static int made;

static void catch_up(void) {
    long long ticks = pmu->ticks - seen.ticks, steps = pmu->steps - seen.steps;
    for (int at = 0; at < made; at++)
        for (long long tick = 0; sets[at].started && tick < ticks; tick++) {
            int size = sets[at].size, first = sets[at].enabled++ / TURN % size;
            for (int slot = 0; slot < COUNTERS && slot < size; slot++) {
                int member = (first + slot) % size;
                sets[at].running[member]++;
                sets[at].counts[member] += tick < steps ? EVENTS[sets[at].events[member]].rate : 0;
            }
        }
    seen = *pmu;
}

static int find(const char *name) {
    const char *missing = getenv("MOCK_LACKS");
    for (int event = 0; event < sizeof EVENTS / sizeof *EVENTS; event++)
        if (!strcmp(name, EVENTS[event].name) && !(missing && !strcmp(name, missing))) return event;
    return NO_EVENT;
}

int PAPI_library_init(int version) {
    pmu = mmap(NULL, sizeof *pmu, PROT_READ | PROT_WRITE, MAP_SHARED, open("pmu", O_RDWR), 0);
    seen = *pmu;
    return version;
}

int PAPI_event_name_to_code(const char *name, int *code) { return (*code = find(name)) < 0 ? NO_EVENT : 0; }
int PAPI_create_eventset(int *set) { return *set = made++, 0; }
int PAPI_set_multiplex(int set) { return sets[set].multiplexed = 1, 0; }

int PAPI_add_named_event(int set, const char *name) {
    if (sets[set].size == COUNTERS && !sets[set].multiplexed) return CONFLICT;
    sets[set].events[sets[set].size++] = find(name);
    return 0;
}

int PAPI_reset(int set) {
    catch_up();
    memset(sets[set].counts, 0, sizeof sets[set].counts);
    return 0;
}

int PAPI_start(int set) { return PAPI_reset(set), sets[set].started = 1, 0; }
int PAPI_stop(int set, long long *values) { return catch_up(), sets[set].started = 0; }

int PAPI_read(int set, long long *values) {
    pmu->ticks++, pmu->steps++;
    catch_up();
    for (int at = 0; at < sets[set].size; at++) {
        long long running = sets[set].running[at], count = sets[set].counts[at];
        values[at] = running ? sets[set].enabled * 100 / running * count / 100 : count;
    }
    return 0;
}

const char *PAPI_strerror(int code) { return code == CONFLICT ? "Event conflicts" : "Event does not exist"; }

#define GIVES(value, name) long name() { return value; }
GIVES(0, PAPI_thread_init) GIVES(0, PAPI_register_thread) GIVES(0, PAPI_get_event_component)
GIVES(0, PAPI_assign_eventset_component) GIVES(0, PAPI_multiplex_init) GIVES(0, PAPI_cleanup_eventset)
GIVES(0, PAPI_destroy_eventset) GIVES(0, PAPI_num_components) GIVES(0, PAPI_get_component_info)
GIVES(NO_EVENT, PAPI_get_event_info) GIVES(NO_EVENT, PAPI_enum_event) GIVES(NO_EVENT, PAPI_enum_cmp_event)
