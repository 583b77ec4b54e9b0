/* The cases of pmi_cases.h through libpmi, and those of its own. It is linked with Slurm's, and so
 * tests whichever library the launcher gives such a program.
 *
 *   LAUNCHER -n 4 libpmi CASE */
#include <slurm/pmi.h>

#include "pmi_cases.h"

#define REQUIRE(call) CHECK_INT(call, PMI_SUCCESS)

static char found[MAX_VALUE];

static int number_by(int (*function)(int*)) {
  int number = 0;
  REQUIRE(function(&number));
  return number;
}

static const char* job_name(void) {
  static char name[MAX_VALUE];
  if (!*name) REQUIRE(PMI_KVS_Get_my_name(name, sizeof name));
  return name;
}

static void put(const char* key, const char* value) {
  REQUIRE(PMI_KVS_Put(job_name(), key, value));
}

static void fence(void) {
  REQUIRE(PMI_KVS_Commit(job_name()));
  REQUIRE(PMI_Barrier());
}

static const char* get_from(const char* kvs, const char* key) {
  return PMI_KVS_Get(kvs, key, found, sizeof found) == PMI_SUCCESS ? found : NULL;
}

static const char* get(const char* key) { return get_from(job_name(), key); }
static const char* job_attribute(const char* key) { return get(key); }
static int appnum(void) { return number_by(PMI_Get_appnum); }
static int universe_size(void) { return number_by(PMI_Get_universe_size); }

static bool publish(const char* name, const char* port) {
  return PMI_Publish_name(name, port) == PMI_SUCCESS;
}

static const char* lookup(const char* name) {
  return PMI_Lookup_name(name, found) == PMI_SUCCESS ? found : NULL;
}

static bool unpublish(const char* name) { return PMI_Unpublish_name(name) == PMI_SUCCESS; }

static bool spawn(const struct program* programs, int count, const char* key, const char* value) {
  struct spawn_lists lists = list_programs(programs, count);
  const PMI_keyval_t inherited = {(char*)key, (char*)value};
  const PMI_keyval_t* infos[MAX_PROGRAMS] = {NULL};
  int info_counts[MAX_PROGRAMS] = {0}, errors[MAX_SPAWNED_RANKS];
  return PMI_Spawn_multiple(count, lists.paths, lists.args, lists.ranks, info_counts, infos, 1,
                            &inherited, errors) == PMI_SUCCESS;
}

static void send_abort(void) { PMI_Abort(ABORT_CODE, "on purpose"); }

static void test_clique(char** args) {
  (void)args;
  int* nodes = node_of_each_rank();
  int* clique = allocate(me.size, sizeof *clique);
  REQUIRE(PMI_Get_clique_ranks(clique, me.size));
  int count = 0;
  for (int rank = 0; rank < me.size; rank++) {
    if (nodes[rank] == nodes[me.rank]) CHECK_INT(clique[count++], rank);
  }
  CHECK_INT(number_by(PMI_Get_clique_size), count);
  CHECK_INT(PMI_Get_clique_ranks(clique, count - 1), PMI_ERR_INVALID_LENGTH);
  free(clique);
  free(nodes);
}

/* Each value is its key. */
static int count_pairs(const char* kvs) {
  char key[MAX_VALUE];
  int count = 0;
  REQUIRE(PMI_KVS_Iter_first(kvs, key, sizeof key, found, sizeof found));
  for (; *key; count++) {
    CHECK_TEXT(found, key);
    REQUIRE(PMI_KVS_Iter_next(kvs, key, sizeof key, found, sizeof found));
  }
  return count;
}

static void test_iterate(char** args) {
  (void)args;
  put(key_of(me.rank), key_of(me.rank));
  fence();
  CHECK_INT(count_pairs(job_name()), me.size);
}

static void test_create(char** args) {
  (void)args;
  char kvs[MAX_VALUE];
  REQUIRE(PMI_KVS_Create(kvs, sizeof kvs));
  REQUIRE(PMI_KVS_Put(kvs, "apart", "apart"));
  CHECK_TEXT(get_from(kvs, "apart"), "apart");
  CHECK_INT(count_pairs(kvs), 1);
  CHECK(!get("apart"), "a key of the new space is in the job's too");
  REQUIRE(PMI_KVS_Destroy(kvs));
  CHECK_INT(PMI_KVS_Get(kvs, "apart", found, sizeof found), PMI_ERR_INVALID_KVS);
}

int main(int argc, char** argv) {
  (void)argc;
  static const struct test_case cases[] = {
      SHARED_CASES, {"clique", test_clique}, {"iterate", test_iterate}, {"create", test_create}};
  const bool spawned = number_by(PMI_Init);
  join(number_by(PMI_Get_rank), number_by(PMI_Get_size), spawned);
  run_case(cases, COUNT(cases), argv);
  REQUIRE(PMI_Finalize());
  return pass();
}
