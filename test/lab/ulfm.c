/* A fault-tolerant MPI program, for Open MPI 5.
 *
 *   kill     The last rank dies, and the others shrink their communicator.
 *   wait     The same, but the ranks wait for someone else to cause a failure.
 *   replace  Two ranks die in turn. The others then spawn one, and merge with it. */
#include <mpi.h>
/* This needs the types of mpi.h. */
#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "mpi-tests/mpi_check.h"

/* This lets clang-tidy read the file with the headers of an older Open MPI. */
#if OMPI_MAJOR_VERSION < 5
/* NOLINTBEGIN(readability-identifier-naming) */
int MPIX_Comm_revoke(MPI_Comm comm);
int MPIX_Comm_shrink(MPI_Comm comm, MPI_Comm* rest);
/* NOLINTEND(readability-identifier-naming) */
#endif

static MPI_Comm outlive_a_failure(MPI_Comm comm, bool kills_last) {
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  MPI_Barrier(comm);
  if (kills_last && rank_in(comm) == size_of(comm) - 1) raise(SIGKILL);
  if (!kills_last) puts("waiting");
  fflush(stdout);
  while (MPI_Barrier(comm) == MPI_SUCCESS) usleep(10000);
  MPIX_Comm_revoke(comm);
  MPI_Comm rest;
  CHECK_INT(MPIX_Comm_shrink(comm, &rest), MPI_SUCCESS);
  return rest;
}

static MPI_Comm merge(MPI_Comm inter, int is_new) {
  MPI_Comm merged;
  CHECK_INT(MPI_Intercomm_merge(inter, is_new, &merged), MPI_SUCCESS);
  return merged;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm comm = MPI_COMM_WORLD;
  if (parents() != MPI_COMM_NULL) {
    comm = merge(parents(), 1);
  } else if (strcmp(argv[1], "replace") == 0) {
    comm = outlive_a_failure(outlive_a_failure(comm, true), true);
    MPI_Comm child;
    CHECK_INT(MPI_Comm_spawn(own_path(), MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, comm, &child,
                             MPI_ERRCODES_IGNORE),
              MPI_SUCCESS);
    comm = merge(child, 0);
  } else {
    comm = outlive_a_failure(comm, strcmp(argv[1], "kill") == 0);
  }
  check_members(comm, size_of(comm));
  printf("%d of %d\n", rank_in(comm), size_of(comm));
  fflush(stdout);
  MPI_Finalize();
}
