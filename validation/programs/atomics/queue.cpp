// Four C++ threads take 64 items through an atomic counter, once a flag lets them start after 4 units.
#include <atomic>
#include <memory>
#include <thread>
#include <vector>

#include "work.h"

int main(int count, char **values) {
  start(count, values);
  auto next = std::make_shared<std::atomic<int>>(0);
  std::atomic<bool> go{false};
  std::vector<std::thread> team;
  int shares[4] = {};
  began = MPI_Wtime();
  for (int &share : shares)
    team.emplace_back([next, &go, &share] {
      while (!go);
      while ((*next)++ < 64) share++, work(1);
    });
  work(4);
  go = true;
  for (auto &thread : team) thread.join();
  report(shares, 4);
  return MPI_Finalize();
}
