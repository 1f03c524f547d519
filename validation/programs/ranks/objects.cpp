// Each rank has its own static objects, exceptions in flight and streams.
#include "check.h"
#include <iomanip>
#include <iostream>
#include <locale>
#include <stdexcept>
#include <vector>

#ifdef BALLAST
char ballast[BALLAST];
#endif

static std::vector<int> numbers{1, 2};

struct Farewell {
  const char *kind;
  ~Farewell() { std::cout << rank << ' ' << kind << '\n'; }
};
static Farewell global{"global"};

struct Unwinding {
  ~Unwinding() {
    others();
    CHECK(std::uncaught_exceptions() == 1);
  }
};

int main() {
  std::ios::sync_with_stdio(false);
  start();
  static Farewell late{"static"};
  thread_local Farewell local{"thread"};
  numbers.push_back(rank);
  others();
  CHECK((numbers == std::vector<int>{1, 2, rank}));

  try {
    try {
      Unwinding unwinding;
      throw std::runtime_error(std::to_string(rank));
    } catch (...) {
      others();
      throw;
    }
  } catch (const std::exception &error) {
    CHECK(error.what() == std::to_string(rank));
  }

#ifdef LOCALE
  struct Comma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
  };
  if (rank % 2) std::locale::global(std::locale(std::locale(), new Comma));
  others();
  CHECK(std::use_facet<std::numpunct<char>>(std::locale()).decimal_point() == (rank % 2 ? ',' : '.'));
#endif

  int input = -1;
  if (rank != 0) CHECK(!(std::cin >> input));
  others();
  if (rank == 0) CHECK(std::cin >> input && input == 42);

  std::cout << rank << ' ' << std::setprecision(rank + 1) << std::flush;
  others();
  std::cout << 1.23456789 << std::endl;
  return MPI_Finalize();
}
