/* A program that is started with no launcher spawns a copy of itself, which sends it a number.
 *
 *   singleton */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm other;
  MPI_Comm_get_parent(&other);
  int number = 0;
  if (other == MPI_COMM_NULL) {
    MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
                   MPI_ERRCODES_IGNORE);
    MPI_Recv(&number, 1, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE);
    printf("the child sent %d\n", number);
  } else {
    number = 42;
    MPI_Send(&number, 1, MPI_INT, 0, 0, other);
  }
  MPI_Comm_disconnect(&other);
  MPI_Finalize();
  return 0;
}
