/* Linked into the tests' MPI programs. A rank that waits for another polls without a pause, and
 * all of a lab's hosts share a few cores, so polling would take most of the tests' time. Yielding
 * is not enough, since Linux shares CPUs out by session first, and each host has its own. */
#include <sched.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <time.h>

static void sleep_briefly(void) { nanosleep(&(struct timespec){.tv_nsec = 300000}, NULL); }

/* Open MPI and Intel MPI yield between polls only if they are told to. */
__attribute__((constructor)) static void ask_to_yield(void) {
  setenv("OMPI_MCA_mpi_yield_when_idle", "1", 0);
  setenv("I_MPI_THREAD_YIELD", "2", 0);
  setenv("I_MPI_SPIN_COUNT", "1", 0);
}

int sched_yield(void) {
  sleep_briefly();
  return 0;
}

/* MPICH never yields while it polls its sockets. */
int epoll_wait(int epfd, struct epoll_event* events, int maxevents, int timeout) {
  const int count = epoll_pwait(epfd, events, maxevents, timeout, NULL);
  if (count == 0 && timeout == 0) sleep_briefly();
  return count;
}
