/* Ways in which four threads or ranks talk through memory. Each says how many units of work it takes. */
#include <sched.h>
#include <stdatomic.h>

#include "work.h"

enum { TEAM = 4, ITEMS = 64 };

struct shared {
  _Alignas(16) unsigned __int128 wide;
  atomic_int next, lock, ticket, serving, flag, arrived, round;
  int plain, shares[TEAM];
  long spins;
};

/* 16: each takes items of one unit until none is left. */
#define SHARE_ITEMS(name, take)                       \
  static void name(struct shared *it, int me) {       \
    while ((take) < ITEMS) it->shares[me]++, work(1); \
  }

static int swap_in_next(struct shared *it) {
  int item = atomic_load(&it->next);
  while (!atomic_compare_exchange_weak(&it->next, &item, item + 1));
  return item;
}

static void lock(struct shared *it) {
  while (atomic_exchange_explicit(&it->lock, 1, memory_order_acquire))
    while (atomic_load_explicit(&it->lock, memory_order_relaxed)) __builtin_ia32_pause();
}

static void unlock(struct shared *it) { atomic_store_explicit(&it->lock, 0, memory_order_release); }

static int next_under_lock(struct shared *it) {
  lock(it);
  int item = it->plain++;
  unlock(it);
  return item;
}

SHARE_ITEMS(add, atomic_fetch_add(&it->next, 1))
SHARE_ITEMS(swap, swap_in_next(it))
SHARE_ITEMS(locked, next_under_lock(it))
SHARE_ITEMS(library, __atomic_fetch_add(&it->wide, 1, __ATOMIC_SEQ_CST))

/* 50: they hold the lock in turn for 10 each, and each works 10 more after letting go. */
static void spin_lock(struct shared *it, int me) {
  lock(it);
  work(10);
  unlock(it);
  work(10);
}

/* 50: the same with tickets. */
static void ticket_lock(struct shared *it, int me) {
  int mine = atomic_fetch_add(&it->ticket, 1);
  while (atomic_load_explicit(&it->serving, memory_order_acquire) != mine);
  work(10);
  atomic_store_explicit(&it->serving, mine + 1, memory_order_release);
  work(10);
}

__attribute__((noinline)) static int try_lock(struct shared *it) {
  int unlocked = 0;
  return atomic_compare_exchange_strong(&it->lock, &unlocked, 1);
}

/* 50: the same, with the attempt in a function of its own. */
static void tried_lock(struct shared *it, int me) {
  while (!try_lock(it));
  work(10);
  unlock(it);
  work(10);
}

/* 50: the first sets the flag after 20 of its 40, and the others then work 30. */
#define AWAIT_FLAG(name, is_set, waiting)                              \
  static void name(struct shared *it, int me) {                  \
    if (me == 0) {                                               \
      work(20);                                                  \
      atomic_store_explicit(&it->flag, 1, memory_order_release); \
      work(20);                                                  \
    } else {                                                     \
      while (!(is_set)) waiting;                                 \
      work(30);                                                  \
    }                                                            \
  }

__attribute__((noinline)) static int read_flag(struct shared *it) { return atomic_load(&it->flag); }

AWAIT_FLAG(flag, atomic_load(&it->flag), (void)0)
AWAIT_FLAG(counting, atomic_load(&it->flag), it->spins++)
AWAIT_FLAG(yielding, atomic_load(&it->flag), sched_yield())
AWAIT_FLAG(calling, read_flag(it), (void)0)

/* 40: four rounds, in each of which another one is the slowest, at 10. */
static void barrier(struct shared *it, int me) {
  for (int round = 0; round < TEAM; round++) {
    work(me == round ? 10 : 2);
    if (atomic_fetch_add(&it->arrived, 1) == TEAM - 1) {
      atomic_store_explicit(&it->arrived, 0, memory_order_relaxed);
      atomic_store_explicit(&it->round, round + 1, memory_order_release);
    }
    while (atomic_load(&it->round) == round);
  }
}

/* 50: the others count themselves in after 10, 20 and 30 of their 40, and the first then works 20. */
static void count_in(struct shared *it, int me) {
  work(10 * me);
  atomic_fetch_add(&it->arrived, 1);
  if (me == 0)
    while (atomic_load(&it->arrived) < TEAM);
  work(me == 0 ? 20 : 40 - 10 * me);
}

/* 21: the others work in steps of 3 until the first, after 20, says to stop. */
static void until_told(struct shared *it, int me) {
  if (me == 0) {
    work(20);
    atomic_store_explicit(&it->flag, 1, memory_order_release);
  }
  while (!atomic_load(&it->flag)) work(3);
}

/* Nobody sets the flag. */
static void never(struct shared *it, int me) {
  while (me == 1 && !atomic_load(&it->flag)); /* for ever */
}

typedef void pattern(struct shared *, int);

static pattern *find_pattern(const char *name) {
#define NAMED(function) \
  if (strcmp(name, #function) == 0) return function;
  NAMED(add) NAMED(swap) NAMED(locked) NAMED(library) NAMED(spin_lock) NAMED(ticket_lock) NAMED(tried_lock)
  NAMED(flag) NAMED(counting) NAMED(yielding) NAMED(calling) NAMED(barrier) NAMED(count_in)
  NAMED(until_told) NAMED(never)
  abort();
}
