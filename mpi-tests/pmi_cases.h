/* The cases that PMI-1 and PMI-2 share. Each program that includes this defines the requests
 * below, on the socket or through a library. */
#ifndef PMI_CASES_H
#define PMI_CASES_H

#include "check.h"
#include "process_mapping.h"

enum { MAX_KEY = 64, MAX_VALUE = 1024, MAX_MESSAGE = 8192, ABORT_CODE = 7 };

/* One program of a spawn: this one, with the case `child` and two more arguments. */
struct program {
  int count;
  const char* args[4]; /* The last is NULL. */
};

/* The programs of a spawn, in the arrays that both libraries take. */
enum { MAX_PROGRAMS = 2, MAX_SPAWNED_RANKS = 3 };
struct spawn_lists {
  const char* paths[MAX_PROGRAMS];
  const char** args[MAX_PROGRAMS];
  int arg_counts[MAX_PROGRAMS];
  int ranks[MAX_PROGRAMS];
};

static inline struct spawn_lists list_programs(const struct program* programs, int count) {
  struct spawn_lists lists = {0};
  for (int i = 0; i < count; i++) {
    lists.paths[i] = own_path();
    lists.args[i] = (const char**)programs[i].args;
    lists.arg_counts[i] = COUNT(programs[i].args) - 1;
    lists.ranks[i] = programs[i].count;
  }
  return lists;
}

static void put(const char* key, const char* value);
static void fence(void);
static const char* get(const char* key);           /* NULL if absent. */
static const char* job_attribute(const char* key); /* NULL if absent. */
static const char* job_name(void);
static int appnum(void);
static int universe_size(void); /* -1 if unknown. */
static bool publish(const char* name, const char* port);
static const char* lookup(const char* name); /* NULL if absent. */
static bool unpublish(const char* name);
static bool spawn(const struct program* programs, int count, const char* key, const char* value);
static void send_abort(void);

/* Formats a text that lasts until the program ends. */
__attribute__((format(printf, 1, 2))) static inline char* text_of(const char* format, ...) {
  static struct text {
    struct text* older;
    char characters[];
  }* newest;
  char buffer[MAX_MESSAGE];
  va_list args;
  va_start(args, format);
  const int length = vsnprintf(buffer, sizeof buffer, format, args);
  va_end(args);
  CHECK(length < MAX_MESSAGE, "a message of %d bytes is too long for this client", length);
  struct text* text = allocate(1, sizeof *text + (size_t)length + 1);
  text->older = newest;
  newest = text;
  return memcpy(text->characters, buffer, (size_t)length);
}

static inline char* key_of(int rank) { return text_of("key-%d", rank); }

/* Every rank puts the text and its rank, and finds every other's. */
static inline void exchange(const char* text) {
  put(key_of(me.rank), text_of("%s%d", text, me.rank));
  fence();
  for (int rank = 0; rank < me.size; rank++) {
    CHECK_TEXT(get(key_of(rank)), text_of("%s%d", text, rank));
  }
  fence();
}

static inline int* node_of_each_rank(void) {
  const char* mapping = job_attribute("PMI_process_mapping");
  if (!mapping) skip("the launcher gives no PMI_process_mapping");
  return nodes_by(mapping);
}

static inline void test_job(char** args) {
  (void)args;
  CHECK(!me.spawned, "a rank that the launcher started counts as spawned");
  CHECK(appnum() == 0 || appnum() == -1, "the only program has the number %d", appnum());
  const int universe = universe_size();
  CHECK(universe == -1 || universe >= me.size, "a universe of %d holds %d ranks", universe,
        me.size);
  exchange(job_name());
}

static inline void test_mapping(char** args) {
  (void)args;
  put(key_of(me.rank), host_name());
  fence();
  int* nodes = node_of_each_rank();
  for (int rank = 0; rank < me.size; rank++) {
    if (nodes[rank] == nodes[me.rank]) CHECK_TEXT(get(key_of(rank)), host_name());
  }
  free(nodes);
}

/* The limits count the final NUL. Keys differ only at their very end. */
static inline void test_limits(char** args) {
  (void)args;
  put(text_of("%0*d", MAX_KEY - 1, me.rank), text_of("%0*d", MAX_VALUE - 1, me.rank));
  fence();
  for (int rank = 0; rank < me.size; rank++) {
    CHECK_TEXT(get(text_of("%0*d", MAX_KEY - 1, rank)), text_of("%0*d", MAX_VALUE - 1, rank));
  }
}

/* All the punctuation that neither protocol reserves. MPICH sends '=' in values, and keys that
 * begin with '-'. */
static inline void test_characters(char** args) {
  (void)args;
  put(text_of("-%d-seg-1/9[#]", me.rank), "segments=9");
  exchange("!\"#$%s&'()*+,-./:<=>?@[]^_`{|}~");
  CHECK_TEXT(get(text_of("-%d-seg-1/9[#]", next_rank())), "segments=9");
}

static inline void test_overwrite(char** args) {
  (void)args;
  exchange("first");
  exchange("second-and-longer");
  exchange("3");
}

static inline void test_absent(char** args) {
  (void)args;
  exchange("present");
  CHECK(!get("absent"), "found a key that nobody put");
}

static inline void test_names(char** args) {
  (void)args;
  const char* const name = "conformance";
  const char* const port = "tag#0$port#4711$";
  const bool publishes = me.rank == me.size - 1;
  CHECK(!lookup(name), "found a name before it was published");
  fence();
  if (publishes) CHECK(publish(name, port), "publish was refused");
  fence();
  CHECK_TEXT(lookup(name), port);
  fence();
  if (publishes) CHECK(unpublish(name), "unpublish was refused");
  fence();
  CHECK(!lookup(name), "found a name after it was unpublished");
}

/* The children inherit a key, which holds their parent's job name. */
static inline void test_spawn(char** args) {
  (void)args;
  put("parents-only", "private");
  fence();
  const struct program programs[] = {{1, {"child", "0", "two words"}}, {2, {"child", "1", "a=b"}}};
  if (me.rank == 0) {
    CHECK(spawn(programs, COUNT(programs), "PARENT", job_name()), "spawn was refused");
  }
  fence();
}

static inline void test_child(char** args) {
  CHECK(me.spawned, "a child does not count as spawned");
  CHECK_INT(me.size, 3);
  CHECK_INT(appnum(), me.rank == 0 ? 0 : 1);
  CHECK_TEXT(args[0], me.rank == 0 ? "0" : "1");
  CHECK_TEXT(args[1], me.rank == 0 ? "two words" : "a=b");
  const char* own_job = job_name();
  const char* parent_job = get("PARENT");
  CHECK(parent_job, "the key that the parent put in advance is absent");
  CHECK(strcmp(parent_job, own_job) != 0, "the children have their parent's job name");
  exchange("child"); /* Until a fence, Hydra 5 holds back a get for an absent key. */
  CHECK(!get("parents-only"), "the children share their parent's dictionary");
}

static inline void test_abort(char** args) {
  (void)args;
  if (me.rank == me.size - 1) provoke("an abort");
  fence();
  if (me.rank == me.size - 1) send_abort();
  for (;;) pause();
}

#define SHARED_CASES                                                                           \
  {"job", test_job}, {"mapping", test_mapping}, {"limits", test_limits},                       \
      {"characters", test_characters}, {"overwrite", test_overwrite}, {"absent", test_absent}, \
      {"names", test_names}, {"spawn", test_spawn}, {"child", test_child}, {                   \
    "abort", test_abort                                                                        \
  }

#endif
