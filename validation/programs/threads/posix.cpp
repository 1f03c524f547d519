// C++ and POSIX threads, and MPI calls from several of them. It passes under MPICH too.
#include "check.h"
#include <atomic>
#include <barrier>
#include <condition_variable>
#include <future>
#include <latch>
#include <semaphore.h>
#include <set>
#include <shared_mutex>
#include <thread>
#include <unistd.h>
#include <vector>

using namespace std::chrono_literals;

static std::atomic<int> destroyed, constructed;
struct Counted {
  int value = 7;
  ~Counted() { destroyed++; }
};
static thread_local Counted local;

template <class Work> static void on_threads(int count, Work work) {
  std::vector<std::jthread> threads;
  for (int index = 0; index < count; index++) threads.emplace_back(work, index);
}

static void storage_and_locks() {
  static std::recursive_mutex mutex;
  static std::shared_mutex shared;
  static std::once_flag once;
  std::set<int *> addresses;
  std::barrier barrier(4);
  int total = 0, calls = 0;
  on_threads(4, [&](int index) {
    static int slow = (usleep(100), ++constructed);
    std::call_once(once, [&] { usleep(100), calls++; });
    CHECK(slow == 1 && calls == 1 && local.value == 7);
    local.value = errno = index + 1;
    {
      std::scoped_lock outer(mutex), again(mutex);
      std::unique_lock writer(shared);
      int before = total;
      usleep(10);
      total = before + 1;
      addresses.insert(&local.value);
    }
    barrier.arrive_and_wait();
    std::shared_lock reader(shared);
    int sum = 0;
    for (int *address : addresses) sum += *address;
    CHECK(total == 4 && sum == 10);
    barrier.arrive_and_wait();
  });
  CHECK(destroyed == 4);
}

static void waiting() {
  std::mutex mutex;
  std::condition_variable changed;
  int turn = 0;
  on_threads(3, [&](int index) {
    std::unique_lock lock(mutex);
    for (int own = index; own < 30; own += 3) {
      CHECK(changed.wait_for(lock, 1000s, [&] { return turn == own; }));
      turn++;
      changed.notify_all();
    }
  });
  auto late = std::async(std::launch::async, [] { usleep(200000); throw rank; });
  CHECK(late.wait_for(1ms) == std::future_status::timeout);
  try {
    late.get();
    CHECK(false);
  } catch (int thrown) {
    CHECK(thrown == rank);
  }

  // A thread that polls under a lock does not keep the other from running.
  bool done = false;
  on_threads(2, [&](int index) {
    if (index == 1) usleep(500);
    for (bool seen = false; !seen;) {
      std::lock_guard lock(mutex);
      seen = done |= index == 1;
    }
  });

  static sem_t started;
  sem_init(&started, 0, 0);
  pthread_t thread;
  void *result;
  destroyed = 0;
  pthread_create(&thread, nullptr, [](void *) -> void * { Counted unwound; sem_post(&started); pthread_exit(&started); }, nullptr);
  CHECK(sem_wait(&started) == 0 && pthread_join(thread, &result) == 0 && result == &started && destroyed == 1);
}

// Each thread blocks in a receive that only another thread of the neighbour can satisfy.
static void messages() {
  on_threads(4, [](int index) {
    int value = 10 * rank + index, is_main;
    MPI_Is_thread_main(&is_main);
    if (index < 2) MPI_Recv(&value, 1, MPI_INT, (rank + 1) % size, index, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else MPI_Ssend(&value, 1, MPI_INT, (rank + size - 1) % size, index - 2, MPI_COMM_WORLD);
    CHECK(!is_main && (index >= 2 || value == 10 * ((rank + 1) % size) + index + 2));
  });
}

int main() {
  int provided;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  CHECK(provided == MPI_THREAD_MULTIPLE);
  storage_and_locks();
  waiting();
  messages();
  std::thread([] { for (;;) sleep(1); }).detach();
  MPI_Finalize();
  // Any thread may end the rank.
  if (rank == 1) std::thread([] { exit(0); }).join();
  return rank == 1;
}
