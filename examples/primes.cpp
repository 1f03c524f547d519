// Counts the primes below 100,000. Each rank tries its share of the numbers.
#include <mpi.h>

#include <iostream>

static bool is_prime(int n) {
  for (int divisor = 2; divisor * divisor <= n; divisor++)
    if (n % divisor == 0) return false;
  return true;
}

int main(int argc, char **argv) {
  int rank, size, mine = 0, all;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  for (int n = 2 + rank; n < 100000; n += size) mine += is_prime(n);
  MPI_Reduce(&mine, &all, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) std::cout << all << " primes\n";
  return MPI_Finalize();
}
