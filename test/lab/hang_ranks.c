/* For the tests of --hang-timeout: hang_ranks SECONDS ROLE...
 *
 * Each rank plays its role without a word, and then enters a barrier. Work lasts for SECONDS. */
#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static double end_time;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

__attribute__((noinline)) void read_checkpoint(void) {
  for (;;) pause();
}

__attribute__((noinline)) void await_file(void) {
  while (access("absent", F_OK) != 0) sleep(1);
}

static void* compute(void* unused) {
  while (now() < end_time) continue;
  return unused;
}

static void receive(void) {
  MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void in_thread(void* (*work)(void*)) {
  pthread_t thread;
  pthread_create(&thread, NULL, work, NULL);
  pthread_join(thread, NULL);
}

static int has_breakpoints(void) {
  struct perf_event_attr attributes = {.size = sizeof attributes,
                                       .type = PERF_TYPE_BREAKPOINT,
                                       .bp_type = HW_BREAKPOINT_X,
                                       .bp_addr = (unsigned long)await_file,
                                       .bp_len = sizeof(long),
                                       .exclude_kernel = 1};
  return close((int)syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0)) == 0;
}

/* Where Ramify can set a breakpoint, nothing on the stack tells one round from the next. */
static void reduce(void) {
  const int step = has_breakpoints() ? 0 : 1;
  volatile int round = 0;
  for (int goes_on = 1; goes_on; round += step) {
    goes_on = now() < end_time;
    MPI_Allreduce(MPI_IN_PLACE, &goes_on, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  }
}

/* A stop by ptrace would make this fail. */
static void wait_in_epoll(int milliseconds) {
  const int set = epoll_create1(0);
  struct epoll_event event;
  while (now() < end_time) {
    if (epoll_wait(set, &event, 1, milliseconds) != 0) MPI_Abort(MPI_COMM_WORLD, errno);
  }
}

static void play(const char* role) {
  if (!strcmp(role, "stuck")) read_checkpoint();
  if (!strcmp(role, "polls")) await_file();
  if (!strcmp(role, "receives")) receive();
  if (!strcmp(role, "stops")) raise(SIGSTOP);
  if (!strcmp(role, "computes")) compute(NULL);
  if (!strcmp(role, "thread-computes")) in_thread(compute);
  if (!strcmp(role, "reduces")) reduce();
  if (!strcmp(role, "epolls")) wait_in_epoll(20);
  if (!strcmp(role, "epolls-slowly")) wait_in_epoll(1500);
  /* Nothing but SIGKILL interrupts the parent. */
  if (!strcmp(role, "uninterruptible") && vfork() == 0) read_checkpoint();
}

int main(int argc, char** argv) {
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  end_time = now() + atof(argv[1]);
  play(argv[2 + rank]);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  return 0;
}
