/* Each rank fills 200 blocks of 64 KiB and frees them. Prints how many of their pages were new. */
#define _GNU_SOURCE
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

int main(int argc, char **argv) {
  enum { BLOCKS = 200, SIZE = 64 << 10, PAGE = 4096 };
  char *blocks[BLOCKS];
  int fresh = 0;
  MPI_Init(&argc, &argv);
  MPI_Barrier(MPI_COMM_WORLD);
  for (int i = 0; i < BLOCKS; i++) {
    unsigned char exists[SIZE / PAGE];
    blocks[i] = malloc(SIZE);
    mincore(blocks[i] - (size_t)blocks[i] % PAGE, SIZE, exists);
    for (int page = 0; page < SIZE / PAGE; page++) fresh += !(exists[page] & 1);
    memset(blocks[i], 1, SIZE);
  }
  /* This keeps the heap from shrinking. */
  char *volatile kept = malloc(SIZE);
  for (int i = 0; i < BLOCKS; i++) free(blocks[i]);
  printf("%d\n", fresh);
  return MPI_Finalize() + !kept;
}
