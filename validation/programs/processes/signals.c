/* Each rank has its own signal mask and timers, and the timers keep the time of MPI_Wtime. */
#include "process.h"

#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <time.h>

static volatile sig_atomic_t handled, value;
/* The compiler cannot check these itself, so a fortified program calls the library to. */
static volatile size_t one = 1, eight = 8;

static void handle(int signal, siginfo_t *info, void *context) {
  (void)signal, (void)context;
  handled++;
  value = info->si_value.sival_int;
}

static sigset_t only(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

static struct itimerspec after(long millis, long every) {
  return (struct itimerspec){{0, every * 1000000}, {0, millis * 1000000}};
}

static void masks(void) {
  sigset_t user = only(SIGUSR1), seen;
  if (rank == 0) sigprocmask(SIG_BLOCK, &user, NULL);
  others();
  raise(SIGUSR1);
  others();
  CHECK(!sigprocmask(SIG_BLOCK, NULL, &seen) && sigismember(&seen, SIGUSR1) == (rank == 0));
  CHECK(!sigpending(&seen) && sigismember(&seen, SIGUSR1) == (rank == 0) && handled == (rank != 0));
  sigprocmask(SIG_UNBLOCK, &user, NULL);
  CHECK(handled == 1);
}

static void posix_timers(void) {
  timer_t timer;
  sigset_t user = only(SIGUSR1), none;
  siginfo_t info;
  struct itimerspec setting = after(30 + 10 * rank, 0);
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1, .sigev_value.sival_int = 7 + rank};
  sigemptyset(&none);
  sigprocmask(SIG_BLOCK, &user, NULL);
  CHECK(!timer_create(CLOCK_REALTIME, &event, &timer));
  double start = MPI_Wtime();
  CHECK(!timer_settime(timer, 0, &setting, NULL));
  others();
  CHECK(sigsuspend(&none) == -1 && handled == 2 && value == 7 + rank && took(start, 0.03 + 0.01 * rank));

  /* While its signal is blocked, a timer disturbs no sleep, and counts what it misses. */
  setting = after(20, 20);
  start = MPI_Wtime();
  CHECK(!timer_settime(timer, 0, &setting, NULL) && !usleep(70000) && took(start, 0.07));
  CHECK(sigwaitinfo(&user, &info) == SIGUSR1 && info.si_code == SI_TIMER && timer_getoverrun(timer) >= 2);
  CHECK(sigwaitinfo(&user, &info) == SIGUSR1 && took(start, 0.08) && !timer_delete(timer));
  user = only(SIGUSR2);
  CHECK(sigtimedwait(&user, NULL, &setting.it_value) == -1 && errno == EAGAIN && took(start, 0.1));
}

static void timer_files(void) {
  uint64_t count;
  fd_set set;
  struct epoll_event event = {.events = EPOLLIN};
  struct itimerspec setting = after(20, 20);
  int timer = timerfd_create(CLOCK_MONOTONIC, 0), all = epoll_create1(0);
  struct pollfd watched[1] = {{timer, POLLIN, 0}};
  double start = MPI_Wtime();
  CHECK(!epoll_ctl(all, EPOLL_CTL_ADD, timer, &event) && !timerfd_settime(timer, 0, &setting, NULL));
  CHECK(read(timer, &count, eight) == 8 && took(start, 0.02));
  CHECK(poll(watched, one, -1) == 1 && read(timer, &count, eight) == 8 && took(start, 0.04));
  CHECK(ppoll(watched, one, NULL, NULL) == 1 && read(timer, &count, eight) == 8 && took(start, 0.06));
  FD_ZERO(&set);
  FD_SET(timer, &set);
  CHECK(select(timer + 1, &set, NULL, NULL, NULL) == 1 && read(timer, &count, eight) == 8 && took(start, 0.08));
  CHECK(epoll_wait(all, &event, 1, 5000) == 1 && took(start, 0.1));
  CHECK(!usleep(50000) && read(timer, &count, eight) == 8 && count >= 3);
  CHECK(!close(timer));
  start = MPI_Wtime();
  watched[0].fd = -1;
  CHECK(!poll(watched, one, 30) && !epoll_wait(all, &event, 1, 30) && took(start, 0.06));
}

/* A timer of processor time stands still in a sleep. */
static void processor_time(void) {
  struct itimerval left, setting = {{0, 0}, {10 + rank, 0}};
  CHECK(!setitimer(ITIMER_PROF, &setting, NULL));
  others();
  usleep(20000);
  CHECK(!getitimer(ITIMER_PROF, &left) && fabs(left.it_value.tv_sec + left.it_value.tv_usec * 1e-6 - 10 - rank) < 0.5);
}

static void system_calls(void) {
  struct timespec first, second, span = {0, 30000000};
  double start = MPI_Wtime();
  clock_gettime(CLOCK_MONOTONIC, &first);
  CHECK(!syscall(SYS_nanosleep, &span, NULL) && !syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &second));
  double passed = second.tv_sec - first.tv_sec + (second.tv_nsec - first.tv_nsec) * 1e-9;
  CHECK(took(start, 0.03) && took(start, passed) && passed >= 0.03);
  CHECK(syscall(SYS_getpid) == getpid() && syscall(SYS_gettid) == getpid());
}

int main(int argc, char **argv) {
  timer_t timer;
  sigset_t user = only(SIGUSR1);
  /* A real MPI library starts threads, which must leave the signal to this one. */
  sigprocmask(SIG_BLOCK, &user, NULL);
  start();
  sigprocmask(SIG_UNBLOCK, &user, NULL);
  int first = getpid();
  MPI_Bcast(&first, 1, MPI_INT, 0, MPI_COMM_WORLD);
  CHECK(!kill(first, 0));
  if (IS("kill") && rank == 1) kill(first, SIGUSR1);
  if (IS("signalfd")) signalfd(-1, &user, 0);
  if (IS("SIGEV_THREAD")) timer_create(CLOCK_REALTIME, &(struct sigevent){.sigev_notify = SIGEV_THREAD}, &timer);
  if (IS("sigwait")) sigwait(&user, &first);
  if (IS("overflow")) CHECK(read(0, &first, eight) == 0);
  sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = handle, .sa_flags = SA_SIGINFO}, NULL);
  masks();
  posix_timers();
  timer_files();
  processor_time();
  system_calls();
  return MPI_Finalize();
}
