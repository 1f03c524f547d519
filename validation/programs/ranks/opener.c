/* Runs the `main` of a library, whose threads therefore come as a surprise. */
#include <dlfcn.h>

int main(int count, char **values) {
  int (*library_main)(int, char **) = dlsym(dlopen("./threads.so", RTLD_NOW), "main");
  return library_main(count, values);
}
