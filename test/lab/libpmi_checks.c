/* What Ramify's libpmi and libpmi2 promise beyond the conformance suite. It needs two ranks on one
 * host, except for the case `singleton`.
 *
 *   ramify run -n 2 libpmi_checks CASE */
#include <fcntl.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "mpi-tests/check.h"
#include "mpi-tests/kvs_common.h"
#include "pmi/client/pmi.h"
#include "pmi/client/pmi2.h"

#define REQUIRE(call) CHECK_INT(call, 0)

enum { KEYS = 3000, READERS = 3, ROUNDS = 30 };

static void start(void) {
  int spawned = 0, appnum = 0;
  REQUIRE(PMI2_Init(&spawned, &me.size, &me.rank, &appnum));
}

static void put_keys(int count, int round) {
  char key[MAX_KEY], value[MAX_BYTES + 1];
  for (int i = 0; i < count; i++) {
    make_key(key, me.rank, i, round);
    make_value(value, MAX_BYTES, me.rank, i, round);
    REQUIRE(PMI2_KVS_Put(key, value));
  }
}

static const char* get(const char* key) {
  static _Thread_local char value[PMI2_MAX_VALLEN];
  int size = 0;
  return PMI2_KVS_Get(NULL, PMI2_ID_NULL, key, value, sizeof value, &size) == 0 ? value : NULL;
}

static void verify_keys(int rank, int count, int round) {
  char key[MAX_KEY], value[MAX_BYTES + 1];
  for (int i = 0; i < count; i++) {
    make_key(key, rank, i, round);
    make_value(value, MAX_BYTES, rank, i, round);
    CHECK_TEXT(get(key), value);
  }
}

/* The kernel kills the child at any system call but read, write and exit, of which the library uses
 * none. */
static void test_no_system_calls(char** args) {
  (void)args;
  start();
  put_keys(KEYS, 0);
  REQUIRE(PMI2_KVS_Fence());
  const pid_t child = fork();
  if (child == 0) {
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
    verify_keys(next_rank(), KEYS, 0);
    CHECK(!get("absent"), "found a key that nobody put");
    put_keys(20, 1);
    syscall(SYS_exit, 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK_INT(status, 0);
}

static void test_own_puts(char** args) {
  (void)args;
  start();
  const char* key = me.rank == 0 ? "zero" : "one";
  REQUIRE(PMI2_KVS_Put(key, "first"));
  CHECK_TEXT(get(key), "first");
  REQUIRE(PMI2_KVS_Fence());
  REQUIRE(PMI2_KVS_Put(key, "second"));
  CHECK_TEXT(get(key), "second");
  REQUIRE(PMI2_KVS_Fence());

  char cut[4];
  int size = 0;
  REQUIRE(PMI2_KVS_Get("", PMI2_ID_NULL, key, cut, sizeof cut, &size));
  CHECK_TEXT(cut, "sec");
  CHECK_INT(size, -6);
}

static atomic_bool are_rounds_done;

static void* read_until_done(void* unused) {
  char size[PMI2_MAX_VALLEN];
  int found = 0;
  while (!are_rounds_done) {
    verify_keys(next_rank(), 100, 0);
    REQUIRE(PMI2_Info_GetJobAttr("universeSize", size, sizeof size, &found));
    CHECK(found, "got the reply to another thread's request");
  }
  return unused;
}

static void* await_attribute(void* unused) {
  char value[PMI2_MAX_VALLEN];
  int found = 0;
  REQUIRE(PMI2_Info_GetNodeAttr("last", value, sizeof value, &found, 1));
  CHECK_TEXT(value, "word");
  return unused;
}

/* Threads read while fences enlarge the dictionary, and one waits throughout for a reply. */
static void test_threads(char** args) {
  (void)args;
  start();
  put_keys(100, 0);
  REQUIRE(PMI2_KVS_Fence());
  pthread_t threads[READERS + 1];
  for (int i = 0; i < COUNT(threads); i++)
    REQUIRE(pthread_create(&threads[i], NULL, i == 0 ? await_attribute : read_until_done, NULL));
  for (int round = 1; round <= ROUNDS; round++) {
    put_keys(100, round);
    REQUIRE(PMI2_KVS_Fence());
    verify_keys(next_rank(), 100, round);
  }
  are_rounds_done = true;
  REQUIRE(PMI2_Info_PutNodeAttr("last", "word"));
  for (int i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
}

static void test_read_only(char** args) {
  (void)args;
  start();
  put_keys(10, 0);
  REQUIRE(PMI2_KVS_Fence());
  FILE* maps = fopen("/proc/self/maps", "r");
  char line[MAX_PATH], path[MAX_PATH];
  do {
    CHECK(fgets(line, sizeof line, maps), "the dictionary is not mapped");
  } while (!strstr(line, "ramify-pmi"));
  void* page = NULL;
  sscanf(line, "%p", &page);
  CHECK(mprotect(page, 1, PROT_READ | PROT_WRITE) != 0, "made the dictionary writable");
  CHECK(madvise(page, 1, MADV_REMOVE) != 0, "removed a page of the dictionary");
  snprintf(path, sizeof path, "/proc/self/map_files/%s", strtok(line, " "));
  const int file = open(path, O_RDWR); /* Only root can. */
  CHECK(write(file, "x", 1) < 0 && ftruncate(file, 0) < 0, "changed the dictionary's file");
  verify_keys(next_rank(), 10, 0);
}

/* Slurm's libpmi takes longer keys than the protocol does, and values with any character. */
static void test_libpmi_limits(char** args) {
  (void)args;
  int spawned = 0, key_length = 0;
  char kvs[PMI2_MAX_VALLEN], key[PMI2_MAX_VALLEN], value[PMI2_MAX_VALLEN];
  REQUIRE(PMI_Init(&spawned) || PMI_Get_rank(&me.rank) || PMI_Get_size(&me.size));
  REQUIRE(PMI_KVS_Get_my_name(kvs, sizeof kvs) || PMI_KVS_Get_key_length_max(&key_length));
  CHECK_INT(key_length, 256);
  snprintf(key, sizeof key, "%0*d", key_length, me.rank);
  CHECK_INT(PMI_KVS_Put(kvs, key, ""), PMI_ERR_INVALID_KEY);
  REQUIRE(PMI_KVS_Put(kvs, key + 1, "two words\nand a line"));
  /* Before a fence, a get goes over the socket. */
  snprintf(value, sizeof value, "odd key\n%d", me.rank);
  REQUIRE(PMI_KVS_Put(kvs, value, "\xff\n found=TRUE") || PMI_KVS_Get(kvs, value, key, sizeof key));
  CHECK_TEXT(key, "\xff\n found=TRUE");
  REQUIRE(PMI_Barrier());
  snprintf(key, sizeof key, "%0*d", key_length - 1, next_rank());
  REQUIRE(PMI_KVS_Get(kvs, key, value, sizeof value));
  CHECK_TEXT(value, "two words\nand a line");
  CHECK_INT(PMI_KVS_Get(kvs, key, value, 5), PMI_ERR_INVALID_LENGTH);
  CHECK_INT(PMI_KVS_Get(kvs, "absent", value, sizeof value), PMI_ERR_INVALID_KEY);
  REQUIRE(PMI_Finalize());
}

/* The dictionary has 6 MB, of which little may be mapped, so that the program can allocate. */
static void test_address_space(char** args) {
  (void)args;
  const rlim_t megabyte = 1 << 20;
  REQUIRE(setrlimit(RLIMIT_AS, &(struct rlimit){32 * megabyte, 32 * megabyte}));
  start();
  put_keys(KEYS, 0);
  REQUIRE(PMI2_KVS_Fence());
  verify_keys(next_rank(), KEYS, 0);
  CHECK(mmap(NULL, 24 * megabyte, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED,
        "the dictionary has taken the program's address space");
}

static void test_singleton(char** args) {
  (void)args;
  start();
  CHECK_INT(me.size, 1);
  put_keys(10, 0);
  REQUIRE(PMI2_KVS_Fence());
  verify_keys(0, 10, 0);
}

int main(int argc, char** argv) {
  (void)argc;
  static const struct test_case cases[] = {{"no-system-calls", test_no_system_calls},
                                           {"own-puts", test_own_puts},
                                           {"threads", test_threads},
                                           {"read-only", test_read_only},
                                           {"libpmi-limits", test_libpmi_limits},
                                           {"address-space", test_address_space},
                                           {"singleton", test_singleton}};
  run_case(cases, COUNT(cases), argv);
  REQUIRE(PMI2_Finalize());
  return 0;
}
