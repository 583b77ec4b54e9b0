/* PMIx's names, spawn, connect, groups and events, and requests that nobody supports.
 *
 *   LAUNCHER -n 4 pmix_dynamic CASE */
#include <semaphore.h>

#include "pmix_check.h"

enum { CHILDREN = 2, LONG_TIMEOUT_SECONDS = 600 };

static const char name[] = "conformance name;1";
static const char port[] = "a port=4711";

static bool is_publisher(void) { return me.rank == me.size - 1; }

static void publish(void) {
  const pmix_info_t entry = info_of(name, port, PMIX_STRING);
  REQUIRE(PMIx_Publish(&entry, 1));
}

static pmix_status_t lookup(pmix_pdata_t* entry) {
  PMIX_PDATA_CONSTRUCT(entry);
  PMIX_LOAD_KEY(entry->key, name);
  return PMIx_Lookup(entry, 1, NULL, 0);
}

static void check_entry(const pmix_pdata_t* entry) {
  CHECK_TEXT(text_in(&entry->value), port);
  CHECK_TEXT(entry->proc.nspace, self.nspace);
  CHECK_INT(entry->proc.rank, me.size - 1);
}

static void names(char** args) {
  (void)args;
  pmix_pdata_t entry;
  CHECK_STATUS(lookup(&entry), PMIX_ERR_NOT_FOUND);
  fence();
  if (is_publisher()) publish();
  fence();
  REQUIRE(lookup(&entry));
  check_entry(&entry);
  fence();
  if (is_publisher()) REQUIRE(PMIx_Unpublish((char*[]){(char*)name, NULL}, NULL, 0));
  fence();
  CHECK_STATUS(lookup(&entry), PMIX_ERR_NOT_FOUND);
}

static void on_lookup(pmix_status_t status, pmix_pdata_t* entries, size_t count, void* answered) {
  CHECK(status == PMIX_SUCCESS, "a waiting lookup gave %s", PMIx_Error_string(status));
  CHECK_INT((long long)count, 1);
  check_entry(entries);
  sem_post(answered);
}

/* The fence puts the lookups before the publication. */
static void waiting_lookup(char** args) {
  (void)args;
  const pmix_info_t wait[] = {flag(PMIX_WAIT),
                              info_of(PMIX_TIMEOUT, &(int){LONG_TIMEOUT_SECONDS}, PMIX_INT)};
  char* keys[] = {(char*)name, NULL};
  sem_t answered;
  sem_init(&answered, 0, 0);
  if (!is_publisher()) REQUIRE(PMIx_Lookup_nb(keys, wait, COUNT(wait), on_lookup, &answered));
  fence();
  if (is_publisher()) {
    publish();
  } else {
    sem_wait(&answered);
  }
}

/* Two jobs connect, read each other's size and keys, and disconnect. */
static void connect_jobs(const char* parent_job, const char* child_job) {
  const pmix_proc_t both[] = {process(parent_job, PMIX_RANK_WILDCARD),
                              process(child_job, PMIX_RANK_WILDCARD)};
  const pmix_proc_t others = both[me.spawned ? 0 : 1];
  REQUIRE(PMIx_Connect(both, COUNT(both), NULL, 0));
  put_number("key", me.spawned ? -1 - me.rank : me.rank);
  fence_among(both, COUNT(both));
  const long long count = number_in(get(others, PMIX_JOB_SIZE));
  CHECK(me.spawned ? count > 1 : count == CHILDREN, "the other job has %lld ranks", count);
  for (int rank = 0; rank < count; rank++) {
    CHECK_INT(number_in(get(process(others.nspace, (pmix_rank_t)rank), "key")),
              me.spawned ? rank : -1 - rank);
  }
  /* libpmix 4.2 describes the new ranks only to the rank that spawned them. */
  if (!me.spawned && me.rank == 0)
    CHECK_INT(number_in(get(process(child_job, 0), PMIX_LOCAL_RANK)), 0);
  fence_among(both, COUNT(both));
  REQUIRE(PMIx_Disconnect(both, COUNT(both), NULL, 0));
}

static void spawn(char** args) {
  (void)args;
  if (me.rank == 0) {
    pmix_app_t app;
    PMIX_APP_CONSTRUCT(&app);
    app.cmd = own_path();
    app.argv = (char*[]){app.cmd, "child", self.nspace, NULL};
    app.env = (char*[]){"CONFORMANCE=two words", NULL};
    app.maxprocs = CHILDREN;
    pmix_nspace_t children = "";
    put_number("port", 42);
    REQUIRE(PMIx_Spawn(NULL, 0, &app, 1, children));
    put("children", (pmix_value_t){.type = PMIX_STRING, .data.string = children});
  }
  fence();
  connect_jobs(self.nspace, text_in(get(peer(0), "children")));
}

static void child(char** args) {
  me.spawned = true;
  CHECK_INT(me.size, CHILDREN);
  CHECK_TEXT(getenv("CONFORMANCE"), "two words");
  const pmix_value_t* parent = get(self, PMIX_PARENT_ID);
  CHECK_INT(parent->type, PMIX_PROC);
  CHECK_TEXT(parent->data.proc->nspace, args[0]);
  CHECK_INT(parent->data.proc->rank, 0);
  /* MPICH reads its parent's port before the two jobs have connected. */
  CHECK_INT(number_in(get(*parent->data.proc, "port")), 42);
  connect_jobs(args[0], self.nspace);
}

#ifdef PMIX_GROUP_INFO

/* `own` is this member's PMIX_GROUP_INFO, if it has any. Returns the group's context id. */
static size_t construct_with(const char* group, const pmix_proc_t* members, int count,
                             const pmix_info_t* own) {
  pmix_info_t directives[2] = {flag(PMIX_GROUP_ASSIGN_CONTEXT_ID)};
  if (own) directives[1] = *own;
  pmix_info_t* results = NULL;
  size_t result_count = 0;
  REQUIRE(PMIx_Group_construct(group, members, (size_t)count, directives, own ? 2 : 1, &results,
                               &result_count));
  const pmix_value_t* id = NULL;
  for (size_t i = 0; i < result_count; i++) {
    const pmix_value_t* value = &results[i].value;
    if (strcmp(results[i].key, PMIX_GROUP_CONTEXT_ID) == 0) id = value;
    if (strcmp(results[i].key, PMIX_GROUP_MEMBERSHIP) == 0)
      CHECK_INT((long long)value->data.darray->size, count);
  }
  CHECK(id, "the group %s has no context id", group);
  return (size_t)number_in(id);
}

/* Also checks that all members got the same id. */
static int construct(const char* group, const pmix_proc_t* members, int count) {
  const int id = (int)construct_with(group, members, count, NULL);
  put_number(group, id);
  fence();
  for (int i = 0; i < count; i++) CHECK_INT(number_in(get(members[i], group)), id);
  return id;
}

/* The even and the odd ranks each make a group, and then all make one. */
static void groups(char** args) {
  (void)args;
  pmix_proc_t* members = allocate(me.size, sizeof *members);
  const char* half = me.rank % 2 ? "odd" : "even";
  const int half_id = construct(half, members, same_parity(members));
  for (int rank = 0; rank < me.size; rank++) members[rank] = peer(rank);
  CHECK(construct("all", members, me.size) != half_id, "two groups have the context id %d",
        half_id);
  REQUIRE(PMIx_Group_destruct("all", NULL, 0));
  REQUIRE(PMIx_Group_destruct(half, NULL, 0));
  free(members);
}

/* A group's name stands for its members, and a rank within it for one of them. */
static void group_fence(char** args) {
  (void)args;
  pmix_proc_t* members = allocate(me.size, sizeof *members);
  const char* half = me.rank % 2 ? "odd" : "even";
  const int count = same_parity(members);
  construct_with(half, members, count, NULL);
  put_number("key", me.rank);
  const pmix_proc_t all = process(half, PMIX_RANK_WILDCARD);
  fence_among(&all, 1);
  for (int i = 0; i < count; i++) CHECK_INT(number_in(get(members[i], "key")), members[i].rank);
  for (int i = 0; i < count; i++) members[i] = process(half, (pmix_rank_t)i);
  fence_among(members, count);
  REQUIRE(PMIx_Group_destruct(half, NULL, 0));
  free(members);
}

/* Groups of one, as for MPI_COMM_SELF, concern no other host. Each name is used twice. */
static void local_groups(char** args) {
  (void)args;
  char group[32];
  snprintf(group, sizeof group, "alone.%d", me.rank);
  for (int round = 0; round < 2; round++) {
    construct_with(group, &self, 1, NULL);
    const pmix_info_t id = info_of(PMIX_GROUP_ID, group, PMIX_STRING);
    CHECK(strstr(text_in(query(PMIX_QUERY_GROUP_NAMES, NULL)), group), "%s is not listed", group);
    const pmix_data_array_t* members = query(PMIX_QUERY_GROUP_MEMBERSHIP, &id)->data.darray;
    CHECK_INT((long long)members->size, 1);
    CHECK_INT(((const pmix_proc_t*)members->array)->rank, me.rank);
    REQUIRE(PMIx_Group_destruct(group, NULL, 0));
  }
}

/* Each member contributes a number, which the others get under the group's context id. */
static void group_info(char** args) {
  (void)args;
  pmix_proc_t* members = allocate(me.size, sizeof *members);
  for (int rank = 0; rank < me.size; rank++) members[rank] = peer(rank);
  pmix_info_t number = info_of("conformance.number", &me.rank, PMIX_INT);
  const pmix_data_array_t all = {PMIX_INFO, 1, &number};
  const pmix_info_t own = info_of(PMIX_GROUP_INFO, &all, PMIX_DATA_ARRAY);
  const size_t id = construct_with("told", members, me.size, &own);
  pmix_info_t context = info_of(PMIX_GROUP_CONTEXT_ID, &id, PMIX_SIZE);
  context.flags |= PMIX_INFO_QUALIFIER;
  CHECK_INT(number_in(get_with(peer(next_rank()), number.key, &context)), next_rank());
  fence();
  REQUIRE(PMIx_Group_destruct("told", NULL, 0));
  free(members);
}

static sem_t notified;

static void on_event(size_t handler, pmix_status_t code, const pmix_proc_t* source,
                     pmix_info_t* info, size_t count, pmix_info_t* results, size_t result_count,
                     pmix_event_notification_cbfunc_fn_t done, void* context) {
  (void)handler, (void)code, (void)results, (void)result_count;
  const pmix_value_t* sender = NULL;
  for (size_t i = 0; i < count; i++) {
    if (strcmp(info[i].key, "conformance.sender") == 0) sender = &info[i].value;
  }
  CHECK(sender, "an event has lost its information");
  CHECK_INT(number_in(sender), source->rank);
  done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, context);
  if (source->rank != self.rank) sem_post(&notified);
}

/* Rank 0 notifies the whole job, and the last rank answers rank 0 alone. */
static void events(char** args) {
  (void)args;
  pmix_status_t code = PMIX_EXTERNAL_ERR_BASE - 1;
  sem_init(&notified, 0, 0);
  CHECK(PMIx_Register_event_handler(&code, 1, NULL, 0, on_event, NULL, NULL) >= 0,
        "no handler can be registered");
  fence();
  const pmix_proc_t first = peer(0);
  const pmix_info_t info[] = {info_of("conformance.sender", &me.rank, PMIX_INT),
                              info_of(PMIX_EVENT_CUSTOM_RANGE, &first, PMIX_PROC)};
  if (me.rank == 0)
    REQUIRE(PMIx_Notify_event(code, &self, PMIX_RANGE_NAMESPACE, info, 1, NULL, NULL));
  sem_wait(&notified);
  if (me.rank == me.size - 1)
    REQUIRE(PMIx_Notify_event(code, &self, PMIX_RANGE_CUSTOM, info, 2, NULL, NULL));
  fence();
}

/* A request that the launcher does not support must get a reply, or the caller would hang. */
static void unsupported(char** args) {
  (void)args;
  pmix_info_t* results = NULL;
  size_t count = 0;
  pmix_query_t query = {.keys = (char*[]){"conformance.unknown", NULL}};
  CHECK(PMIx_Query_info(&query, 1, &results, &count) != PMIX_SUCCESS || count == 0,
        "an unknown query was answered");
  const pmix_info_t directive = flag("conformance.unknown");
  PMIx_Job_control(&self, 1, &directive, 1, &results, &count);
}

#else

static void groups(char** args) {
  (void)args;
  REQUIRE(PMIx_Finalize(NULL, 0));
  skip("the library is older than PMIx 4.2");
}

static void local_groups(char** args) { groups(args); }
static void group_info(char** args) { groups(args); }
static void group_fence(char** args) { groups(args); }
static void events(char** args) { groups(args); }
static void unsupported(char** args) { groups(args); }

#endif

int main(int argc, char** argv) {
  (void)argc;
  static const struct test_case cases[] = {{"names", names},
                                           {"waiting-lookup", waiting_lookup},
                                           {"spawn", spawn},
                                           {"child", child},
                                           {"groups", groups},
                                           {"groups-local", local_groups},
                                           {"groups-info", group_info},
                                           {"groups-fence", group_fence},
                                           {"events", events},
                                           {"unsupported", unsupported}};
  begin();
  run_case(cases, COUNT(cases), argv);
  return finish();
}
