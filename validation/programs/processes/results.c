/* What the C library gives in static memory stays each rank's own while the others run. */
#include "process.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <grp.h>
#include <locale.h>
#include <netdb.h>
#include <pwd.h>
#include <time.h>
#include <utmp.h>
#include <wchar.h>

/* Calls for a result, lets the others do so too, and looks at it again. */
#define STAYS(type, call, text)       \
  do {                                \
    type result = call;               \
    CHECK(result);                    \
    char *before = strdup(text);      \
    others();                         \
    CHECK(!strcmp(before, text));     \
    others();                         \
  } while (0)

static void databases(void) {
  char names[3][64];
  for (int index = 0; index < 3; index++) strcpy(names[index], getpwent()->pw_name), others();
  setpwent();
  for (int index = 0; index < 3; index++) CHECK(!strcmp(names[index], getpwent()->pw_name));
  endpwent();
  CHECK(!strcmp(names[0], "root") && strcmp(names[0], names[1]));
}

static void zones_and_locales(void) {
  struct tm date;
  setenv("TZ", rank ? "EAST-3" : "WEST5", 1);
  tzset();
  locale_t own = rank ? newlocale(LC_ALL_MASK, "C.UTF-8", 0) : LC_GLOBAL_LOCALE;
  uselocale(own);
  others();
  CHECK(localtime_r(&(time_t){43200}, &date)->tm_hour == (rank ? 15 : 7));
  CHECK(uselocale(0) == own && (MB_CUR_MAX > 1) == (rank != 0));

  /* Half a character waits for its other half. */
  wchar_t wide;
  if (rank) CHECK(mbrtowc(&wide, "\xc3", 1, NULL) == (size_t)-2);
  others();
  if (rank) CHECK(mbrtowc(&wide, "\xa9", 1, NULL) == 1 && wide == 0xe9);
}

int main(int argc, char **argv) {
  char name[32];
  int point, sign;
  start();
  if (IS("getutent")) getutent();
  snprintf(name, sizeof name, "127.0.0.%d", rank + 1);
  STAYS(struct passwd *, getpwuid(rank), result->pw_name);
  STAYS(struct group *, getgrgid(rank), result->gr_name);
  STAYS(struct hostent *, gethostbyname(name), inet_ntoa(*(struct in_addr *)result->h_addr_list[0]));
  STAYS(char *, inet_ntoa((struct in_addr){rank}), result);
  STAYS(char *, ecvt(rank + 1.5, 4, &point, &sign), result);
  STAYS(char *, l64a(rank + 100), result);
  STAYS(char *, strerror(1000 + rank), result);
  STAYS(char *, setlocale(LC_TIME, rank ? "C.UTF-8" : "C"), result);

  snprintf(name, sizeof name, "missing-%d.so", rank);
  CHECK(!dlopen(name, RTLD_NOW));
  h_errno = rank;
  others();
  char *message = dlerror();
  CHECK(message && strstr(message, name) && !dlerror() && h_errno == rank);
  databases();
  zones_and_locales();
  return MPI_Finalize();
}
