/* The cases of pmi2_cases.h through libpmi2. It is linked with Slurm's, and so tests whichever
 * library the launcher gives such a program.
 *
 *   LAUNCHER -n 4 libpmi2 CASE */
#include <slurm/pmi2.h>

#include "pmi2_cases.h"

#define REQUIRE(call) CHECK_INT(call, PMI2_SUCCESS)

static char found[MAX_VALUE];
static int own_appnum;

static const char* job_name(void) {
  static char name[MAX_VALUE];
  if (!*name) REQUIRE(PMI2_Job_GetId(name, sizeof name));
  return name;
}

static void put(const char* key, const char* value) { REQUIRE(PMI2_KVS_Put(key, value)); }
static void fence(void) { REQUIRE(PMI2_KVS_Fence()); }

static const char* get(const char* key) {
  int size = 0;
  if (PMI2_KVS_Get(job_name(), PMI2_ID_NULL, key, found, sizeof found, &size) != PMI2_SUCCESS)
    return NULL;
  CHECK_INT(size, (int)strlen(found));
  return found;
}

static const char* job_attribute(const char* key) {
  int is_found = 0;
  REQUIRE(PMI2_Info_GetJobAttr(key, found, sizeof found, &is_found));
  return is_found ? found : NULL;
}

static int appnum(void) { return own_appnum; }

static int universe_size(void) {
  const char* size = job_attribute("universeSize");
  return size ? atoi(size) : -1;
}

static bool publish(const char* name, const char* port) {
  return PMI2_Nameserv_publish(name, NULL, port) == PMI2_SUCCESS;
}

static const char* lookup(const char* name) {
  return PMI2_Nameserv_lookup(name, NULL, found, sizeof found) == PMI2_SUCCESS ? found : NULL;
}

static bool unpublish(const char* name) {
  return PMI2_Nameserv_unpublish(name, NULL) == PMI2_SUCCESS;
}

static bool spawn(const struct program* programs, int count, const char* key, const char* value) {
  struct spawn_lists lists = list_programs(programs, count);
  const MPID_Info inherited = {.key = (char*)key, .value = (char*)value};
  const MPID_Info *all_inherited[] = {&inherited}, *infos[MAX_PROGRAMS] = {NULL};
  int info_counts[MAX_PROGRAMS] = {0}, errors[MAX_SPAWNED_RANKS];
  return PMI2_Job_Spawn(count, lists.paths, lists.arg_counts, lists.args, lists.ranks, info_counts,
                        infos, 1, all_inherited, found, sizeof found, errors) == PMI2_SUCCESS;
}

static void send_abort(void) { PMI2_Abort(1, "on purpose"); }

static void put_node_attribute(const char* key, const char* value) {
  REQUIRE(PMI2_Info_PutNodeAttr(key, value));
}

static const char* node_attribute(const char* key, bool wait) {
  int is_found = 0;
  REQUIRE(PMI2_Info_GetNodeAttr(key, found, sizeof found, &is_found, wait));
  return is_found ? found : NULL;
}

static struct neighbours ring(const char* value) {
  int position = 0, size = 0;
  char left[MAX_VALUE], right[MAX_VALUE];
  REQUIRE(PMIX_Ring(value, &position, &size, left, right, MAX_VALUE));
  CHECK_INT(size, me.size);
  return (struct neighbours){position, atoi(left), atoi(right)};
}

int main(int argc, char** argv) {
  (void)argc;
  static const struct test_case cases[] = {PMI2_CASES};
  if (!getenv("PMI_FD")) skip("the launcher does not set PMI_FD");
  int spawned = 0, size = 0, rank = 0;
  REQUIRE(PMI2_Init(&spawned, &size, &rank, &own_appnum));
  join(rank, size, spawned);
  run_case(cases, COUNT(cases), argv);
  REQUIRE(PMI2_Finalize());
  return pass();
}
