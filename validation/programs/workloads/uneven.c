/* MPI_Alltoallv in which every rank sends a different amount to each of a few scattered peers.
 * Usage: uneven PEERS MAX_BYTES ROUNDS */
#include <mpi.h>
#include <stdlib.h>

static unsigned mix(unsigned x) { return x * 0x9e3779b1u >> 8; }

int main(int argc, char **argv) {
  int rank, size, peers = atoi(argv[1]), most = atoi(argv[2]);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int *sent = calloc(4 * size, sizeof *sent), *received = sent + size, *from = received + size, *into = from + size;
  char *out = calloc(most, 1), *in = calloc(peers, most);
  for (int peer = 0; peer < peers; peer++) {
    int shift = mix(peer) % (size - 1) + 1, source = (rank + size - shift) % size;
    sent[(rank + shift) % size] = mix(rank * peers + peer) % most + 1;
    received[source] = mix(source * peers + peer) % most + 1;
    into[source] = peer * most;
  }
  for (int round = atoi(argv[3]); round > 0; round--)
    MPI_Alltoallv(out, sent, from, MPI_BYTE, in, received, into, MPI_BYTE, MPI_COMM_WORLD);
  return MPI_Finalize();
}
