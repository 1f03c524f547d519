/* Uses the heap in the ways that programs do, with other ranks' calls in between. Prints "ok".
 * Usage: heap [twice|guarded] */
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static int holds(const char *block, size_t size, char byte) { return block[0] == byte && !memcmp(block, block + 1, size - 1); }

/* As in a process of its own, a rank's small blocks follow one another. */
static void blocks_do_not_interleave(void) {
  char *last = malloc(40);
  for (int i = 0; i < 50; i++) {
    MPI_Barrier(MPI_COMM_WORLD);
    char *next = malloc(40);
    assert(next == last + 48);
    last = next;
  }
}

static void blocks_pass_to_and_from_the_c_library(void) {
  size_t room = 2;
  void *(*volatile allocate)(size_t) = malloc;
  free(allocate(40 << 20));
  char *line = allocate(room), text[] = "a line that outgrows the block that it was given\n";
  FILE *file = fmemopen(text, strlen(text), "r");
  assert(getline(&line, &room, file) > 0 && !strcmp(line, text) && malloc_usable_size(line) >= room);
  fclose(file);
  ((void (*)(void *))dlsym(RTLD_DEFAULT, "free"))(line);
  char *copy = realloc(strdup(text), 1000);
  assert(!strcmp(copy, text));
  free(reallocarray(copy, 100, 100));
  MPI_Alloc_mem(100, MPI_INFO_NULL, &copy);
  MPI_Free_mem(copy);
}

static void blocks_grow_and_shrink(char byte) {
  char *block = NULL;
  size_t sizes[] = {10, 5000, 300000, 40 << 20, 50 << 20, 400000, 10}, held = 0;
  for (int i = 0; i < 7; held = sizes[i++]) {
    block = realloc(block, sizes[i]);
    assert(!held || holds(block, held < sizes[i] ? held : sizes[i], byte));
    memset(block, byte, sizes[i]);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  free(block);
  block = calloc(1, 300000);
  assert(holds(block, 300000, 0));
  free(block);
}

static void odd_requests_are_answered(void) {
  void *block;
  volatile size_t huge = SIZE_MAX / 2;
  assert(!posix_memalign(&block, 4096, 10) && (uintptr_t)block % 4096 == 0);
  assert(posix_memalign(&block, 24, 10) == EINVAL && (uintptr_t)aligned_alloc(256, 256) % 256 == 0);
  assert(!malloc(huge) && errno == ENOMEM && !calloc(huge, 4) && !realloc(block, huge) && malloc(0));
  free(block);
}

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  blocks_do_not_interleave();
  if (argc > 1 && !strcmp(argv[1], "twice")) {
    char *volatile blocks[] = {malloc(100), malloc(100), malloc(100)};
    free(blocks[0]), free(blocks[1]), free(blocks[1]);
  } else if (argc > 1) {
    assert(!mprotect(aligned_alloc(4096, 4096), 4096, PROT_NONE));
  }
  blocks_pass_to_and_from_the_c_library();
  blocks_grow_and_shrink(rank + 1);
  odd_requests_are_answered();
  if (rank == 0) puts("ok");
  return MPI_Finalize();
}
