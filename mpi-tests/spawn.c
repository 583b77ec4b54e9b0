/* MPI_Comm_spawn and MPI_Comm_spawn_multiple. No case needs more than 4 free slots.
 *
 *   LAUNCHER -n 2 spawn plain|multiple|wdir|universe|nested|repeated|merge|abort|missing
 *   LAUNCHER -n 2 spawn host NAME
 *
 * The children are this program too, in the cases named child*. */
#include <sys/stat.h>

#include "mpi_check.h"

enum { CHILDREN = 3, REPEATS = 4, ABORT_CODE = 7 };

static char odd_argument[] = "two words, a=b;c $HOME 'd'";

/* Each side of a spawn checks the intercommunicator, and then disconnects. */
static void check_children(MPI_Comm children, int count) {
  MPI_Bcast(&me.size, 1, MPI_INT, me.rank == 0 ? MPI_ROOT : MPI_PROC_NULL, children);
  check_other_side(children, count);
  disconnect(children);
}

static void child(char** args) {
  CHECK(me.spawned, "MPI_Comm_get_parent gives no parent");
  check_members(MPI_COMM_WORLD, atoi(args[0]));
  int parent_count = 0;
  MPI_Bcast(&parent_count, 1, MPI_INT, 0, parents());
  check_other_side(parents(), parent_count);
  disconnect(parents());
  CHECK(parents() == MPI_COMM_NULL, "the parent outlived MPI_Comm_disconnect");
}

static void plain(char** args) {
  (void)args;
  CHECK(!me.spawned, "a rank that the launcher started has a parent");
  check_children(spawn_self(CHILDREN, (char*[]){"child", "3", NULL}, MPI_INFO_NULL), CHILDREN);
}

static void multiple(char** args) {
  (void)args;
  char* commands[] = {own_path(), own_path()};
  char** arguments[] = {(char*[]){"child-first", NULL},
                        (char*[]){"child-second", odd_argument, "-n", NULL}};
  const int counts[] = {1, CHILDREN - 1};
  const MPI_Info infos[] = {MPI_INFO_NULL, MPI_INFO_NULL};
  MPI_Comm children;
  MPI_Comm_spawn_multiple(2, commands, arguments, counts, infos, 0, MPI_COMM_WORLD, &children,
                          MPI_ERRCODES_IGNORE);
  check_children(children, CHILDREN);
}

static void child_first(char** args) {
  CHECK_INT(me.rank, 0);
  CHECK_INT(attribute(MPI_APPNUM, -1), 0);
  CHECK(!args[0], "an argument too many: '%s'", args[0]);
  child((char*[]){"3", NULL});
}

static void child_second(char** args) {
  CHECK(me.rank > 0, "the second program has the first one's rank");
  CHECK_INT(attribute(MPI_APPNUM, -1), 1);
  CHECK_TEXT(args[0], odd_argument);
  CHECK_TEXT(args[1], "-n");
  CHECK(!args[2], "an argument too many: '%s'", args[2]);
  child((char*[]){"3", NULL});
}

static void spawn_with_key(const char* key, char* value, char* child_case) {
  MPI_Info info;
  MPI_Info_create(&info);
  MPI_Info_set(info, key, value);
  check_children(spawn_self(1, (char*[]){child_case, value, NULL}, info), 1);
  MPI_Info_free(&info);
}

static void host(char** args) {
  CHECK(args[0], "name a host that has a free slot");
  spawn_with_key("host", args[0], "child-host");
}

static void child_host(char** args) {
  char name[MPI_MAX_PROCESSOR_NAME];
  int length = 0;
  MPI_Get_processor_name(name, &length);
  const size_t without_domain = strcspn(name, ".");
  CHECK(strcspn(args[0], ".") == without_domain && strncmp(name, args[0], without_domain) == 0,
        "runs on %s, not %s", name, args[0]);
  child((char*[]){"1", NULL});
}

static void wdir(char** args) {
  (void)args;
  spawn_with_key("wdir", "/usr", "child-wdir");
}

static void child_wdir(char** args) {
  struct stat here, wanted;
  CHECK(stat(".", &here) == 0 && stat(args[0], &wanted) == 0 && here.st_dev == wanted.st_dev &&
            here.st_ino == wanted.st_ino,
        "the working directory is not %s", args[0]);
  child((char*[]){"1", NULL});
}

/* A manager sizes its pool by the universe, so that must count the free slots too. */
static void universe(char** args) {
  (void)args;
  const int size = attribute(MPI_UNIVERSE_SIZE, 0);
  if (size < me.size + CHILDREN) {
    MPI_Finalize();
    skip(size ? "the universe has too few free slots" : "the launcher gives no universe size");
  }
  char text[16];
  snprintf(text, sizeof text, "%d", size);
  check_children(spawn_self(CHILDREN, (char*[]){"child-universe", text, NULL}, MPI_INFO_NULL),
                 CHILDREN);
}

static void child_universe(char** args) {
  CHECK_INT(attribute(MPI_UNIVERSE_SIZE, 0), atoi(args[0]));
  child((char*[]){"3", NULL});
}

static void nested(char** args) {
  (void)args;
  check_children(spawn_self(2, (char*[]){"child-spawning", NULL}, MPI_INFO_NULL), 2);
}

static void child_spawning(char** args) {
  (void)args;
  check_children(spawn_self(2, (char*[]){"child", "2", NULL}, MPI_INFO_NULL), 2);
  child((char*[]){"2", NULL});
}

/* One child at a time: nothing tells a parent when a child's slot is free again. */
static void repeated(char** args) {
  (void)args;
  for (int i = 0; i < REPEATS; i++) {
    check_children(spawn_self(1, (char*[]){"child", "1", NULL}, MPI_INFO_NULL), 1);
  }
}

static void check_merged(MPI_Comm inter) {
  int others = 0;
  MPI_Comm all;
  MPI_Comm_remote_size(inter, &others);
  MPI_Intercomm_merge(inter, me.spawned, &all);
  CHECK_INT(rank_in(all), me.spawned ? others + me.rank : me.rank);
  check_members(all, me.size + others);
  MPI_Comm_free(&all);
  disconnect(inter);
}

static void merge(char** args) {
  (void)args;
  check_merged(spawn_self(CHILDREN, (char*[]){"child-merging", NULL}, MPI_INFO_NULL));
}

static void child_merging(char** args) {
  (void)args;
  check_merged(parents());
}

/* The parents wait outside MPI, so only the launcher can end them. */
static void call_abort(char** args) {
  (void)args;
  MPI_Barrier(spawn_self(1, (char*[]){"child-aborting", NULL}, MPI_INFO_NULL));
  for (;;) pause();
}

static void child_aborting(char** args) {
  (void)args;
  provoke("MPI_Abort in a spawned rank");
  MPI_Barrier(parents());
  /* Given any other communicator, MPICH tells its members and not the launcher. */
  MPI_Abort(MPI_COMM_WORLD, ABORT_CODE);
  for (;;) pause();
}

/* The launcher may return an error or end the job. */
static void missing(char** args) {
  (void)args;
  if (me.rank == 0) {
    MPI_Comm children;
    int error = MPI_SUCCESS;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    provoke("a spawn of a missing program");
    const int status = MPI_Comm_spawn("/no/such/program", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0,
                                      MPI_COMM_SELF, &children, &error);
    CHECK(status != MPI_SUCCESS || error != MPI_SUCCESS, "a missing program was spawned");
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char** argv) {
  (void)argc;
  static const struct test_case cases[] = {
      {"plain", plain},
      {"multiple", multiple},
      {"host", host},
      {"wdir", wdir},
      {"universe", universe},
      {"nested", nested},
      {"repeated", repeated},
      {"merge", merge},
      {"abort", call_abort},
      {"missing", missing},
      {"child", child},
      {"child-first", child_first},
      {"child-second", child_second},
      {"child-host", child_host},
      {"child-wdir", child_wdir},
      {"child-universe", child_universe},
      {"child-spawning", child_spawning},
      {"child-merging", child_merging},
      {"child-aborting", child_aborting},
  };
  begin();
  run_case(cases, COUNT(cases), argv);
  return finish();
}
