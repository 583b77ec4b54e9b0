/* A correct MPI program, except that a rank that is given the argument "unfinalized" exits
 * with 0 after MPI_Init, while the others wait for it in a barrier.
 *
 * Each rank prints "in the fence" once Open MPI has asked PMIx for its first fence, so that a test
 * can inject a fault while the ranks are inside MPI_Init. */
#include <dlfcn.h>
#include <mpi.h>
#include <pmix.h>
#include <stdio.h>
#include <string.h>

/* Overrides libpmix's function, provided that the program exports it (-rdynamic). */
pmix_status_t PMIx_Fence_nb(const pmix_proc_t procs[], size_t nprocs, const pmix_info_t info[],
                            size_t ninfo, pmix_op_cbfunc_t cbfunc, void* cbdata) {
  static int fences;
  __typeof__(PMIx_Fence_nb)* real = dlsym(dlopen("libpmix.so.2", RTLD_LAZY), "PMIx_Fence_nb");
  const pmix_status_t status = real(procs, nprocs, info, ninfo, cbfunc, cbdata);
  if (fences++ == 0) {
    puts("in the fence");
    fflush(stdout);
  }
  return status;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  if (argc > 1 && strcmp(argv[1], "unfinalized") == 0) return 0;
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  return 0;
}
