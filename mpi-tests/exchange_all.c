/* The exchange of addresses with which an MPI starts: each rank puts KEYS values, and then reads
 * every rank's. It is linked with Slurm's library.
 *
 *   cc -O2 exchange_all.c -o exchange_all -lpmi2        (or: -DPMI1 -lpmi)
 *   LAUNCHER exchange_all KEYS BYTES
 *
 * Exit status: 0 verified, 1 wrong value or PMI error, 2 usage. */
#include <string.h>

#include "kvs_common.h"

static int rank = -1, size;
static char job[256];

static void check(int status, const char* call) {
  if (status == 0) return;
  fprintf(stderr, "exchange_all: rank %d: %s failed with %d\n", rank, call, status);
  exit(1);
}
#define REQUIRE(call) check(call, #call)

#ifdef PMI1
#include <slurm/pmi.h>

static void start(void) {
  int spawned = 0;
  REQUIRE(PMI_Init(&spawned));
  REQUIRE(PMI_Get_rank(&rank));
  REQUIRE(PMI_Get_size(&size));
  REQUIRE(PMI_KVS_Get_my_name(job, sizeof job));
}
static void put(const char* key, const char* value) { REQUIRE(PMI_KVS_Put(job, key, value)); }
static void fence(void) {
  REQUIRE(PMI_KVS_Commit(job));
  REQUIRE(PMI_Barrier());
}
static void get(const char* key, char* value) {
  REQUIRE(PMI_KVS_Get(job, key, value, MAX_BYTES + 1));
}
static void finish(void) { REQUIRE(PMI_Finalize()); }
#else
#include <slurm/pmi2.h>

static void start(void) {
  int spawned = 0, appnum = 0;
  REQUIRE(PMI2_Init(&spawned, &size, &rank, &appnum));
  REQUIRE(PMI2_Job_GetId(job, sizeof job));
}
static void put(const char* key, const char* value) { REQUIRE(PMI2_KVS_Put(key, value)); }
static void fence(void) { REQUIRE(PMI2_KVS_Fence()); }
static void get(const char* key, char* value) {
  int length = 0;
  REQUIRE(PMI2_KVS_Get(job, PMI2_ID_NULL, key, value, MAX_BYTES + 1, &length));
}
static void finish(void) { REQUIRE(PMI2_Finalize()); }
#endif

int main(int argc, char** argv) {
  struct workload work;
  if (argc != 3 || !parse_workload(2, argv + 1, &work)) {
    fprintf(stderr, "usage: exchange_all KEYS BYTES   (BYTES <= %d)\n", MAX_BYTES);
    return 2;
  }
  char key[MAX_KEY], expected[MAX_BYTES + 1], actual[MAX_BYTES + 1];
  start();
  for (int i = 0; i < work.keys; i++) {
    make_key(key, rank, i, 0);
    make_value(expected, work.bytes, rank, i, 0);
    put(key, expected);
  }
  fence();
  for (int peer = 0; peer < size; peer++) {
    for (int i = 0; i < work.keys; i++) {
      make_key(key, peer, i, 0);
      make_value(expected, work.bytes, peer, i, 0);
      get(key, actual);
      check(strcmp(actual, expected), "the comparison of a value");
    }
  }
  fence();
  if (rank == 0) printf("verified %d ranks\n", size);
  finish();
  return 0;
}
