/* Each rank has its own variables, and MPI finds them while another rank runs.
 * BALLAST sets the size of the globals. With OPEN, the library is opened instead of linked. */
#define _GNU_SOURCE
#include "check.h"
#include <dlfcn.h>

#ifndef BALLAST
#define BALLAST 1
#endif

static int initialised = 5, zeroed, constructed, large[BALLAST], received[2], window[2];
static int *pointer = &zeroed;
static __thread int local = 3, local_received;
static __thread int *local_pointer = &initialised;

__attribute__((constructor)) static void construct(void) { constructed++; }

static void add_with_rank(void *in, void *inout, int *count, MPI_Datatype *type) {
  int real_rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &real_rank);
  CHECK(real_rank == rank && *count == 1 && *type == MPI_INT);
  *(int *)inout += *(int *)in;
}

static void use_library(void) {
#ifdef OPEN
  /* Ranks open it at different times, after others have changed it. */
  for (int turn = 0; turn < rank % 3; turn++) others();
  void *library = dlopen("liblibrary.so", RTLD_LAZY);
  CHECK(library != NULL);
  int (*library_add)(int) = dlsym(library, "library_add"), (*library_random)(void) = dlsym(library, "library_random");
  int *value = dlsym(library, "library_value");
  CHECK(library_add(rank) == 18 + 4 * rank);
  for (int turn = rank % 3; turn < 3; turn++) others();
#else
  extern int library_value, library_add(int), library_random(void);
  int *value = &library_value;
  Dl_info place;
  CHECK(dlsym(RTLD_DEFAULT, "library_value") == value && dlsym(RTLD_NEXT, "library_add") != NULL);
  CHECK(dlsym(RTLD_NEXT, "absent") == NULL && strstr(dlerror(), "absent") != NULL);
  CHECK(dladdr(value, &place) && place.dli_saddr == value && strcmp(place.dli_sname, "library_value") == 0);
  CHECK(library_add(rank) == 18 + 4 * rank);
  others();
#endif
  CHECK(*value == 7 + rank);
  *value += 100;
  others();
  CHECK(library_add(1) == 122 + 4 * rank);
  CHECK(library_random() == 1804289383); /* glibc's first value */
}

int main(void) {
  start();
  CHECK(initialised == 5 && zeroed == 0 && constructed == 1 && local == 3 && large[BALLAST - 1] == 0);
  *local_pointer += rank, *pointer += rank, local += rank, large[BALLAST - 1] = rank;
  others();
  CHECK(initialised == 5 + rank && zeroed == rank && local == 3 + rank && large[BALLAST - 1] == rank);

  int next = (rank + 1) % size, previous = (rank + size - 1) % size;
  MPI_Request requests[4];
  MPI_Irecv(received, 1, MPI_INT, previous, 0, MPI_COMM_WORLD, &requests[0]);
  MPI_Irecv(&local_received, 1, MPI_INT, previous, 1, MPI_COMM_WORLD, &requests[1]);
  MPI_Issend(&large[BALLAST - 1], 1, MPI_INT, next, 0, MPI_COMM_WORLD, &requests[2]);
  MPI_Issend(&local, 1, MPI_INT, next, 1, MPI_COMM_WORLD, &requests[3]);
  static MPI_Status statuses[4];
  MPI_Waitall(4, requests, statuses);
  CHECK(received[0] == previous && local_received == 3 + previous && statuses[0].MPI_SOURCE == previous);

  MPI_Op add;
  MPI_Op_create(add_with_rank, 1, &add);
  MPI_Allreduce(&zeroed, &received[1], 1, MPI_INT, add, MPI_COMM_WORLD);
  CHECK(received[1] == size * (size - 1) / 2);
  MPI_Op_free(&add);

#ifndef NO_WINDOW
  MPI_Win shared;
  MPI_Win_create(window, sizeof window, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &shared);
  MPI_Win_fence(0, shared);
  MPI_Put(&initialised, 1, MPI_INT, next, 1, 1, MPI_INT, shared);
  MPI_Win_fence(0, shared);
  CHECK(window[0] == 0 && window[1] == 5 + previous);
  MPI_Win_free(&shared);
#endif

  use_library();
  return MPI_Finalize();
}
