// Works for as many milliseconds as it finds in places that no argument names. It logs each run in
// `runs`, and reads back a file of its own. Given an argument, it also asks a shell.
#include <dlfcn.h>
#include <fcntl.h>
#include <maquette.h>
#include <mpi.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "hidden.h"

static int number(const char *name) {
  int found = 0;
  std::ifstream(name) >> found;
  return found;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  std::ofstream("runs", std::ios::app) << "start\n";
  std::ofstream("own") << 0;
  int total = HEADER + number("own") + number("stream") + number("optional") + !access("flag", F_OK);
  for (const auto &entry : std::filesystem::directory_iterator("folder")) total += entry.exists();
  total += std::getenv("AMOUNT") ? std::atoi(std::getenv("AMOUNT")) : 0;
  total += *static_cast<int *>(dlsym(dlopen("./plugin.so", RTLD_NOW), "amount"));
  char digit = '0';
  MPI_File file;
  MPI_File_open(MPI_COMM_SELF, "parallel", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
  MPI_File_read(file, &digit, 1, MPI_CHAR, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
  total += digit - '0';
  if (argc > 1) total += std::fgetc(popen("cat stream", "r")) - '0';
  maquette_work(total * 1e7, 0);
  return MPI_Finalize();
}
