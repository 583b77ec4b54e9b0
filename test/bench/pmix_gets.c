/* The address exchange of an MPI's start-up, over PMIx: each rank puts one value and reads every
 * rank's.
 *
 *   LAUNCHER pmix_gets [PEERS]
 *
 * With PEERS, all ranks read only so many, spread over the job. Rank 0 prints the seconds that the
 * gets took, and its private memory before and after them. */
#include <pmix.h>
#include <stdbool.h>
#include <string.h>

#include "mpi-tests/kvs_common.h"

enum { VALUE_BYTES = 45 }; /* What Open MPI 4 puts for one network. */

static pmix_proc_t self;

static void check(pmix_status_t status, const char* call) {
  if (status == PMIX_SUCCESS) return;
  fprintf(stderr, "pmix_gets: rank %u: %s: %s\n", self.rank, call, PMIx_Error_string(status));
  exit(1);
}

static pmix_value_t* get(pmix_rank_t rank, const char* key) {
  pmix_proc_t owner = self;
  pmix_value_t* value = NULL;
  owner.rank = rank;
  check(PMIx_Get(&owner, key, NULL, 0, &value), "PMIx_Get");
  return value;
}

static void fence(bool collect) {
  const pmix_info_t info = {PMIX_COLLECT_DATA, .value = {PMIX_BOOL, .data.flag = collect}};
  check(PMIx_Fence(NULL, 0, &info, 1), "PMIx_Fence");
}

static void verify(int peer) {
  char expected[VALUE_BYTES + 1];
  make_value(expected, VALUE_BYTES, peer, 0, 0);
  pmix_value_t* actual = get((pmix_rank_t)peer, "address");
  if (actual->type != PMIX_STRING || strcmp(actual->data.string, expected) != 0)
    check(PMIX_ERR_INVALID_VAL, "comparing a value");
  free(actual->data.string);
  free(actual);
}

static long private_kibibytes(void) {
  char line[256];
  long size = 0;
  FILE* status = fopen("/proc/self/status", "r");
  while (status && fgets(line, sizeof line, status)) sscanf(line, "RssAnon: %ld", &size);
  if (status) fclose(status);
  return size;
}

int main(int argc, char** argv) {
  check(PMIx_Init(&self, NULL, 0), "PMIx_Init");
  const int size = (int)get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE)->data.uint32;
  const int peers = argc > 1 ? parse_count(argv[1], size) : size;
  if (peers == 0) check(PMIX_ERR_BAD_PARAM, "reading PEERS");

  char text[VALUE_BYTES + 1];
  make_value(text, VALUE_BYTES, (int)self.rank, 0, 0);
  pmix_value_t own = {PMIX_STRING, .data.string = text};
  check(PMIx_Put(PMIX_GLOBAL, "address", &own), "PMIx_Put");
  check(PMIx_Commit(), "PMIx_Commit");
  fence(true);

  const long before = private_kibibytes();
  const double start = now();
  for (int i = 0; i < peers; i++) verify(i * (size / peers));
  fence(false);
  if (self.rank == 0) {
    printf("verified %d ranks in %.4f s, with %ld KiB before and %ld KiB after\n", peers,
           now() - start, before, private_kibibytes());
  }
  check(PMIx_Finalize(NULL, 0), "PMIx_Finalize");
  return 0;
}
