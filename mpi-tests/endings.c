/* The last rank fails while the others wait for it. The launcher must end them, and fail.
 *
 *   LAUNCHER -n 4 endings abort|exit|signal
 *   LAUNCHER -n 1 endings before-init : -n 3 endings wait */
#include <signal.h>

#include "mpi_check.h"

enum { ABORT_CODE = 7, EXIT_CODE = 3 };

/* Returns only in the last rank. The others wait outside MPI, where they cannot notice the loss
 * and end without the launcher's help. */
static void return_in_last_rank(const char* what) {
  begin();
  if (me.rank == me.size - 1) provoke(what);
  MPI_Barrier(MPI_COMM_WORLD);
  while (me.rank != me.size - 1) pause();
}

static void call_abort(char** args) {
  (void)args;
  return_in_last_rank("MPI_Abort");
  MPI_Abort(MPI_COMM_WORLD, ABORT_CODE);
  for (;;) pause(); /* MPICH 5 returns once it has told the launcher. */
}

static void call_exit(char** args) {
  (void)args;
  return_in_last_rank("an exit without MPI_Finalize");
  exit(EXIT_CODE);
}

static void raise_signal(char** args) {
  (void)args;
  return_in_last_rank("SIGKILL");
  raise(SIGKILL);
}

static void exit_before_init(char** args) {
  (void)args;
  provoke("an exit before MPI_Init");
  exit(EXIT_CODE);
}

static void wait_for_all(char** args) {
  (void)args;
  begin();
  MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char** argv) {
  (void)argc;
  static const struct test_case cases[] = {{"abort", call_abort},
                                           {"exit", call_exit},
                                           {"signal", raise_signal},
                                           {"before-init", exit_before_init},
                                           {"wait", wait_for_all}};
  run_case(cases, COUNT(cases), argv);
  FAIL("outlived the end of its job");
}
