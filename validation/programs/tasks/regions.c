/* Nested regions, through maquette.h and through the calls that ITT's static part makes. */
#include <dlfcn.h>
#include <maquette.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

typedef struct { unsigned long long parts[3]; } Id;

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  maquette_rename_task("solver");
  maquette_region_begin("algorithmA::update");
  maquette_work_seconds(0.001);
  maquette_region_begin("generic_op");
  maquette_work_seconds(0.002);
  maquette_region_end();
  maquette_region_end();

  if (!strstr(getenv("INTEL_ITTNOTIFY_GROUPS"), "structure")) abort();
  void *collector = dlopen(getenv("INTEL_LIBITTNOTIFY64"), RTLD_LAZY);
  void *(*create_domain)(const char *) = dlsym(collector, "__itt_domain_create");
  void *(*create_name)(const char *) = dlsym(collector, "__itt_string_handle_create");
  void (*begin)(void *, Id, Id, void *) = dlsym(collector, "__itt_task_begin");
  void (*end)(void *) = dlsym(collector, "__itt_task_end");
  void *domain = create_domain("test");
  begin(domain, (Id){0}, (Id){0}, create_name("itt"));
  maquette_work_seconds(0.004);
  end(domain);

  if (argc > 1) maquette_region_end();
  return MPI_Finalize();
}
