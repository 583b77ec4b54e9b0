/* What MPI libraries ask PMIx about the job: its nodes, its programs, and where a rank runs.
 *
 *   LAUNCHER -n 4 pmix_job CASE */
#define _GNU_SOURCE
#include <errno.h>
#include <glob.h>
#include <sched.h>

#include "pmix_check.h"
#include "process_mapping.h"

static pmix_value_t* get_if_given(pmix_proc_t proc, const char* key) {
  const pmix_info_t optional = flag(PMIX_OPTIONAL);
  pmix_value_t* value = NULL;
  return PMIx_Get(&proc, key, &optional, 1, &value) == PMIX_SUCCESS ? value : NULL;
}

static _Noreturn void finish_and_skip(const char* why) {
  REQUIRE(PMIx_Finalize(NULL, 0));
  skip(why);
}

static void share(const char* key, const char* text) {
  put(key, (pmix_value_t){.type = PMIX_STRING, .data.string = (char*)text});
  fence();
}

/* As MPICH places the ranks: each one's node, numbered from 1. It needs no other rank's help. */
static int* resolve_nodes(void) {
  int* node_of = allocate(me.size, sizeof *node_of);
  char* names = NULL;
  REQUIRE(PMIx_Resolve_nodes(self.nspace, &names));
  CHECK(names, "the node list is null");
  int node = 1;
  for (char *rest = names, *name; (name = strsep(&rest, ",")); node++) {
    pmix_proc_t* peers = NULL;
    size_t count = 0;
    REQUIRE(PMIx_Resolve_peers(name, self.nspace, &peers, &count));
    for (size_t i = 0; i < count; i++) {
      const int rank = (int)peers[i].rank;
      CHECK_TEXT(peers[i].nspace, self.nspace);
      CHECK(rank >= 0 && rank < me.size && !node_of[rank], "rank %d cannot be on %s", rank, name);
      node_of[rank] = node;
      if (rank == me.rank) CHECK_TEXT(name, text_in(get(self, PMIX_HOSTNAME)));
    }
    free(peers);
  }
  for (int rank = 0; rank < me.size; rank++) CHECK(node_of[rank], "rank %d is on no node", rank);
  return node_of;
}

static void nodes(char** args) {
  (void)args;
  int* node_of = resolve_nodes();
  share("host", text_in(get(self, PMIX_HOSTNAME)));
  for (int rank = 0; rank < me.size; rank++) {
    const bool same = strcmp(text_in(get(peer(rank), "host")), text_in(get(self, "host"))) == 0;
    CHECK(same == (node_of[rank] == node_of[me.rank]), "rank %d is on the wrong node", rank);
  }
  free(node_of);
}

/* For a job whose other ranks do not call PMIx, and so may be very many. */
static void nodes_alone(char** args) {
  (void)args;
  free(resolve_nodes());
  REQUIRE(PMIx_Finalize(NULL, 0));
  exit(pass());
}

/* MPICH 4.2 uses this instead of resolving each node. */
static void mapping(char** args) {
  (void)args;
  const pmix_value_t* text = get_if_given(whole_job(), PMIX_ANL_MAP);
  if (!text) finish_and_skip("the launcher gives no PMIX_ANL_MAP");
  int* mapped = nodes_by(text_in(text));
  int* resolved = resolve_nodes();
  for (int rank = 0; rank < me.size; rank++) CHECK_INT(mapped[rank] + 1, resolved[rank]);
  free(mapped);
  free(resolved);
}

/* The first program has one rank. The argument is the program's number. */
static void programs(char** args) {
  const uint32_t program = (uint32_t)atoi(args[0]);
  CHECK_INT(number_in(get(self, PMIX_APPNUM)), program);
  char expected[2 * MAX_PATH];
  snprintf(expected, sizeof expected, "%s programs %s", program_invocation_name, args[0]);
  CHECK_TEXT(text_in(get(whole_job(), PMIX_APP_ARGV)), expected);
  char directory[MAX_PATH];
  CHECK_TEXT(realpath(text_in(get(whole_job(), PMIX_WDIR)), directory),
             getcwd(expected, sizeof expected));
  snprintf(expected, sizeof expected, "1 %d", me.size - 1);
  CHECK_TEXT(text_in(get(whole_job(), "OMPI_APP_SIZES")), expected);
  CHECK_TEXT(text_in(get(whole_job(), "OMPI_FIRST_RANKS")), "0 1");
}

static cpu_set_t cpus_of(pid_t process) {
  cpu_set_t cpus;
  CHECK(sched_getaffinity(process, sizeof cpus, &cpus) == 0, "cannot read the CPU affinity");
  return cpus;
}

static cpu_set_t read_cpu_list(const char* text) {
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  char* rest = (char*)(strchr(text, ':') ? strchr(text, ':') + 1 : text);
  while (*rest) {
    const long first = strtol(rest, &rest, 10);
    const long last = *rest == '-' ? strtol(rest + 1, &rest, 10) : first;
    for (long cpu = first; cpu <= last; cpu++) CPU_SET(cpu, &cpus);
    CHECK(*rest == ',' || !*rest, "'%s' is no list of CPUs", text);
    if (*rest) rest++;
  }
  return cpus;
}

/* Open MPI 5 considers a rank bound if, and only if, it has this key. */
static void cpuset(char** args) {
  (void)args;
  const cpu_set_t own = cpus_of(0), launchers = cpus_of(getppid());
  const pmix_value_t* given = get_if_given(self, PMIX_CPUSET);
  if (!given) {
    CHECK(CPU_EQUAL(&own, &launchers), "the rank is pinned, but has no PMIX_CPUSET");
    return;
  }
  const cpu_set_t told = read_cpu_list(text_in(given));
  CHECK(CPU_EQUAL(&own, &told), "PMIX_CPUSET is %s, but the rank runs elsewhere", text_in(given));
}

/* Open MPI 5 will not start on Omni-Path without it. */
static void fabric_key(char** args) {
  (void)args;
  const char* key = getenv("OMPI_MCA_orte_precondition_transports");
  CHECK(key, "OMPI_MCA_orte_precondition_transports is not set");
  const char hex[] = "0123456789abcdef";
  CHECK(strspn(key, hex) == 16 && key[16] == '-' && strspn(key + 17, hex) == 16 && !key[33],
        "'%s' is not two groups of 16 hex digits", key);
  share("key", key);
  CHECK_TEXT(text_in(get(peer(next_rank()), "key")), key);
}

#ifdef PMIX_DEVICE_DISTANCES

/* Prints each device, so that a caller who knows the machine can check which is nearest. */
static void distances(char** args) {
  (void)args;
  const pmix_value_t* given = get_if_given(self, PMIX_DEVICE_DISTANCES);
  if (!given) {
    glob_t adapters;
    const bool has_adapter = glob("/sys/class/infiniband/*/device", 0, NULL, &adapters) == 0;
    CHECK(!has_adapter || !get_if_given(self, PMIX_CPUSET),
          "the rank is pinned beside a fabric adapter, but has no PMIX_DEVICE_DISTANCES");
    return;
  }
  CHECK_INT(given->type, PMIX_DATA_ARRAY);
  CHECK_INT(given->data.darray->type, PMIX_DEVICE_DIST);
  const pmix_device_distance_t* devices = given->data.darray->array;
  for (size_t i = 0; i < given->data.darray->size; i++) {
    CHECK(devices[i].uuid && devices[i].mindist <= devices[i].maxdist, "device %zu is amiss", i);
    printf("rank %d is %d from %s\n", me.rank, devices[i].mindist, devices[i].osname);
  }
}

static const pmix_proc_info_t* row_of(const pmix_value_t* table, int rank) {
  CHECK_INT(table->type, PMIX_DATA_ARRAY);
  CHECK_INT(table->data.darray->type, PMIX_PROC_INFO);
  const pmix_proc_info_t* rows = table->data.darray->array;
  for (size_t i = 0; i < table->data.darray->size; i++) {
    if (rows[i].proc.rank == (pmix_rank_t)rank) return &rows[i];
  }
  FAIL("the process table lacks rank %d", rank);
}

static void queries(char** args) {
  (void)args;
  const pmix_info_t job = info_of(PMIX_NSPACE, self.nspace, PMIX_STRING);
  CHECK(strstr(text_in(query(PMIX_QUERY_NAMESPACES, NULL)), self.nspace), "the job is not listed");
  CHECK(number_in(query(PMIX_QUERY_NUM_PSETS, NULL)) >= 0, "the process sets cannot be counted");
  CHECK_INT(row_of(query(PMIX_QUERY_LOCAL_PROC_TABLE, &job), me.rank)->pid, getpid());
  share("host", text_in(get(self, PMIX_HOSTNAME)));
  CHECK_TEXT(row_of(query(PMIX_QUERY_PROC_TABLE, &job), next_rank())->hostname,
             text_in(get(peer(next_rank()), "host")));
}

#else

static void distances(char** args) {
  (void)args;
  finish_and_skip("the library is older than PMIx 4");
}

static void queries(char** args) { distances(args); }

#endif

int main(int argc, char** argv) {
  (void)argc;
  static const struct test_case cases[] = {{"nodes", nodes},         {"nodes-alone", nodes_alone},
                                           {"mapping", mapping},     {"programs", programs},
                                           {"cpuset", cpuset},       {"fabric-key", fabric_key},
                                           {"distances", distances}, {"queries", queries}};
  begin();
  run_case(cases, COUNT(cases), argv);
  return finish();
}
