// Every clock and sleep is simulated. Under a real MPI this would take hours.
#include "check.h"
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <csignal>
#include <future>
#include <poll.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/utsname.h>
#include <thread>
#include <unistd.h>

using namespace std::chrono;

template <class Clock> static double seconds_of() { return duration<double>(Clock::now().time_since_epoch()).count(); }

static double time_of_day() {
  timeval now;
  gettimeofday(&now, nullptr);
  return now.tv_sec + now.tv_usec * 1e-6;
}

static double (*const clocks[])() = {MPI_Wtime, time_of_day, seconds_of<steady_clock>, seconds_of<system_clock>};

// Checks that `wait` takes `span` seconds on every clock, and at most `excess` more.
template <class Wait> static void takes(double span, double excess, Wait wait) {
  double before[std::size(clocks)], *start = before;
  for (auto clock : clocks) *start++ = clock();
  wait();
  start = before;
  for (auto clock : clocks) {
    double taken = clock() - *start++;
    CHECK(taken > span - 1e-5 && taken < span + excess);
  }
}

static volatile sig_atomic_t rung;

int main() {
  start();
  const double exact = 0.01;
  takes(1000 + rank, exact, [] { sleep(1000 + rank); });
  takes(0.5, exact, [] { usleep(500000); });
  takes(200, exact, [] { std::this_thread::sleep_for(200s); });
  takes(200, exact, [] { std::this_thread::sleep_until(system_clock::now() + 200s); });
  takes(100, exact, [] { poll(nullptr, 0, 100000); });
  takes(100, exact, [] { timeval span = {100, 0}; select(0, nullptr, nullptr, nullptr, &span); });
  takes(100, exact, [] { std::promise<int> never; never.get_future().wait_for(100s); });
  takes(100, exact, [] {
    std::mutex mutex;
    std::unique_lock<std::mutex> lock(mutex);
    std::condition_variable().wait_for(lock, 100s, [] { return false; });
  });
  takes(50, exact, [] {
    signal(SIGALRM, [](int) { rung = 1; });
    alarm(50);
    CHECK(sleep(80) >= 29 && rung);
  });

  // Sleeping uses no processor time, and spinning does.
  CHECK(clock() < CLOCKS_PER_SEC);
  for (auto clock : clocks) takes(30, 0.04, [=] { for (double end = clock() + 30; clock() < end;); });
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  CHECK(clock() / CLOCKS_PER_SEC == 120 && usage.ru_utime.tv_sec == 120);
  CHECK(std::fabs(time(nullptr) - time_of_day()) <= 1);

  char host[256], processor[MPI_MAX_PROCESSOR_NAME];
  int length;
  utsname system;
  CHECK(gethostname(host, sizeof host) == 0 && uname(&system) == 0);
  MPI_Get_processor_name(processor, &length);
  CHECK(strcmp(host, processor) == 0 && strcmp(system.nodename, processor) == 0);
  return MPI_Finalize();
}
