/* Prints a line without flushing it, and ends as its argument says.
 *
 *   crash        Dies of SIGKILL within MPI.
 *   abort        Calls MPI_Abort with code 7.
 *   late-code    After MPI_Finalize, the other ranks exit with 3 while rank 0 still saves its work,
 *   late-signal  or they die of SIGKILL. Saving lasts until the end of standard input.
 *
 * With no argument it succeeds. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

enum { ABORT_CODE = 7, EXIT_CODE = 3 };

int main(int argc, char** argv) {
  const char* const ending = argc > 1 ? argv[1] : "";
  int rank = 0;
  int size = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (rank == size - 1) printf("world of %d\n", size);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == size - 1 && strcmp(ending, "crash") == 0) raise(SIGKILL);
  if (rank == size - 1 && strcmp(ending, "abort") == 0) MPI_Abort(MPI_COMM_WORLD, ABORT_CODE);
  MPI_Finalize();

  if (strncmp(ending, "late-", strlen("late-")) != 0) return 0;
  if (rank != 0 && strcmp(ending, "late-signal") == 0) raise(SIGKILL);
  if (rank != 0) return EXIT_CODE;
  while (getchar() != EOF) continue;
  puts("saved");
  return 0;
}
