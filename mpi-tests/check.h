/* What the conformance programs print, and the runner reads:
 *
 *   rank 1 of 4 passed on n2            every rank, last of all
 *   spawned rank 0 of 2 passed on n3    every spawned rank
 *   provoking: WHAT                     a rank that is about to fail on purpose
 *   check failed: rank 1: ring.c:20: WHY
 *   skipped: WHY */
#ifndef CHECK_H
#define CHECK_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_HOST = 256, MAX_PATH = 4096 };

/* This process, as the library under test describes it. */
static struct {
  int rank, size;
  bool spawned;
} me = {.rank = -1};

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition, ...) ((condition) ? (void)0 : FAIL(__VA_ARGS__))
#define CHECK_INT(actual, expected) check_int(__FILE__, __LINE__, #actual, actual, expected)
#define CHECK_TEXT(actual, expected) check_text(__FILE__, __LINE__, #actual, actual, expected)

__attribute__((format(printf, 3, 4))) static inline _Noreturn void fail_at(const char* file,
                                                                           int line,
                                                                           const char* format,
                                                                           ...) {
  char why[1024];
  va_list args;
  va_start(args, format);
  vsnprintf(why, sizeof why, format, args);
  va_end(args);
  const char* slash = strrchr(file, '/');
  fprintf(stderr, "check failed: %srank %d: %s:%d: %s\n", me.spawned ? "spawned " : "", me.rank,
          slash ? slash + 1 : file, line, why);
  exit(1);
}

static inline void check_int(const char* file, int line, const char* what, long long actual,
                             long long expected) {
  if (actual != expected) fail_at(file, line, "%s is %lld, not %lld", what, actual, expected);
}

static inline void check_text(const char* file, int line, const char* what, const char* actual,
                              const char* expected) {
  if (actual && strcmp(actual, expected) == 0) return;
  fail_at(file, line, "%s is '%.80s', not '%.80s'", what, actual ? actual : "(null)", expected);
}

static inline void* allocate(int count, size_t size) {
  void* memory = calloc((size_t)count, size);
  CHECK(memory, "out of memory");
  return memory;
}

static inline const char* host_name(void) {
  static char name[MAX_HOST];
  gethostname(name, sizeof name - 1);
  return name;
}

/* This program's absolute path, which is valid in any working directory. */
static inline char* own_path(void) {
  static char path[MAX_PATH];
  CHECK(readlink("/proc/self/exe", path, sizeof path - 1) > 0, "cannot read /proc/self/exe");
  return path;
}

static inline int next_rank(void) { return (me.rank + 1) % me.size; }
static inline int previous_rank(void) { return (me.rank + me.size - 1) % me.size; }

/* Records this process's rank. A singleton fails here, since it would pass most other checks. */
static inline void join(int rank, int size, bool spawned) {
  me.rank = rank;
  me.size = size;
  me.spawned = spawned;
  CHECK(size > 1 || spawned, "started as a singleton, rank 0 of 1");
  CHECK(rank >= 0 && rank < size, "no such rank among %d", size);
}

static inline int pass(void) {
  printf("%srank %d of %d passed on %s\n", me.spawned ? "spawned " : "", me.rank, me.size,
         host_name());
  return 0;
}

static inline void provoke(const char* what) {
  printf("provoking: %s\n", what);
  fflush(stdout);
}

static inline _Noreturn void skip(const char* why) {
  printf("skipped: %s\n", why);
  exit(0);
}

/* One of a program's checks. Its arguments end with NULL. */
struct test_case {
  const char* name;
  void (*run)(char** args);
};

/* Runs the case that the first argument names. */
static inline void run_case(const struct test_case* cases, int count, char** argv) {
  for (int i = 0; i < count; i++) {
    if (argv[1] && strcmp(argv[1], cases[i].name) == 0) {
      cases[i].run(argv + 2);
      return;
    }
  }
  fprintf(stderr, "usage: %s CASE, one of:", argv[0]);
  for (int i = 0; i < count; i++) fprintf(stderr, " %s", cases[i].name);
  fputc('\n', stderr);
  exit(2);
}

#endif
