/* PMIx's job attributes, key-value store and fences.
 *
 *   LAUNCHER -n 4 pmix_store CASE */
#include "pmix_check.h"

enum { LARGE = 1 << 20, ROUNDS = 3, ABORT_CODE = 7 };

static void job(char** args) {
  (void)args;
  CHECK(number_in(get(whole_job(), PMIX_UNIV_SIZE)) >= me.size, "the universe is too small");
  CHECK_INT(number_in(get(self, PMIX_APPNUM)), 0);
}

static void share_host_names(void) {
  char* name = (char*)text_in(get(self, PMIX_HOSTNAME));
  put("host", (pmix_value_t){.type = PMIX_STRING, .data.string = name});
  fence();
}

static bool is_local(int rank) {
  return strcmp(text_in(get(peer(rank), "host")), text_in(get(self, "host"))) == 0;
}

/* Local peers, local size and local rank agree with the ranks' host names. */
static void node(char** args) {
  (void)args;
  share_host_names();
  bool* listed = allocate(me.size, sizeof *listed);
  char* peers = strdup(text_in(get(whole_job(), PMIX_LOCAL_PEERS)));
  for (char* word = strtok(peers, ","); word; word = strtok(NULL, ",")) {
    CHECK(atoi(word) >= 0 && atoi(word) < me.size, "'%s' is no local peer", word);
    listed[atoi(word)] = true;
  }
  int local_size = 0;
  for (int rank = 0; rank < me.size; rank++) {
    if (rank == me.rank) CHECK_INT(number_in(get(self, PMIX_LOCAL_RANK)), local_size);
    const bool local = is_local(rank);
    CHECK(listed[rank] == local, "the local peers are wrong about rank %d", rank);
    local_size += local;
  }
  CHECK_INT(number_in(get(whole_job(), PMIX_LOCAL_SIZE)), local_size);
  free(peers);
  free(listed);
}

/* The longest key, and a large value that holds every byte. */
static void limits(char** args) {
  (void)args;
  pmix_key_t key = "";
  memset(key, 'k', PMIX_MAX_KEYLEN);
  char* bytes = allocate(LARGE, 1);
  for (int i = 0; i < LARGE; i++) bytes[i] = (char)(i % 257 + me.rank);
  put(key, (pmix_value_t){.type = PMIX_BYTE_OBJECT, .data.bo = {bytes, LARGE}});
  fence();
  const pmix_byte_object_t found = get(peer(next_rank()), key)->data.bo;
  CHECK_INT((long long)found.size, LARGE);
  for (int i = 0; i < LARGE; i++)
    CHECK(found.bytes[i] == (char)(i % 257 + next_rank()), "byte %d differs", i);
  free(bytes);
}

static void characters(char** args) {
  (void)args;
  static char odd[] = "a b=c;d\\e\n\"f\" %s \xc3\xa9";
  put(odd, (pmix_value_t){.type = PMIX_STRING, .data.string = odd});
  fence();
  CHECK_TEXT(text_in(get(peer(next_rank()), odd)), odd);
}

static void overwrite(char** args) {
  (void)args;
  for (int round = 0; round < ROUNDS; round++) {
    put_number("key", round * me.size + me.rank);
    fence();
  }
  for (int rank = 0; rank < me.size; rank++) {
    CHECK_INT(number_in(get(peer(rank), "key")), (ROUNDS - 1LL) * me.size + rank);
  }
}

/* A client keeps what it has read. libpmix 4.2 refreshes that only for ranks of other hosts. */
static void refresh(char** args) {
  (void)args;
  const pmix_info_t anew = flag(PMIX_GET_REFRESH_CACHE);
  share_host_names();
  for (int round = 0; round < ROUNDS; round++) {
    put_number("key", round * me.size + me.rank);
    fence();
    for (int rank = 0; rank < me.size; rank++) {
      if (is_local(rank)) continue;
      CHECK_INT(number_in(get_with(peer(rank), "key", &anew)), round * me.size + rank);
    }
    fence();
  }
}

static void absent(char** args) {
  (void)args;
  put_number("present", 1);
  fence();
  const pmix_proc_t next = peer(next_rank());
  const pmix_info_t immediate = flag(PMIX_IMMEDIATE);
  pmix_value_t* value = NULL;
  CHECK_STATUS(PMIx_Get(&next, "absent", &immediate, 1, &value), PMIX_ERR_NOT_FOUND);
}

/* The fence carries no data, so each get has to fetch it. */
static void on_demand(char** args) {
  (void)args;
  put_number("key", me.rank);
  REQUIRE(PMIx_Fence(NULL, 0, NULL, 0));
  for (int rank = 0; rank < me.size; rank++) CHECK_INT(number_in(get(peer(rank), "key")), rank);
}

/* The odd ranks fence more often than the even ones, so neither fence can wait for the other. */
static void subsets(char** args) {
  (void)args;
  pmix_proc_t* members = allocate(me.size, sizeof *members);
  const int count = same_parity(members);
  put_number("key", me.rank);
  fence_among(members, count);
  for (int i = 0; i < count; i++) CHECK_INT(number_in(get(members[i], "key")), members[i].rank);
  if (me.rank % 2) fence_among(members, count);
  free(members);

  const pmix_proc_t ends[] = {peer(0), peer(me.size - 1)};
  if (me.rank == 0 || me.rank == me.size - 1) fence_among(ends, COUNT(ends));
}

static void call_abort(char** args) {
  (void)args;
  if (me.rank == me.size - 1) provoke("PMIx_Abort");
  fence();
  if (me.rank == me.size - 1) PMIx_Abort(ABORT_CODE, "on purpose", NULL, 0);
  for (;;) pause();
}

int main(int argc, char** argv) {
  (void)argc;
  static const struct test_case cases[] = {
      {"job", job},
      {"node", node},
      {"limits", limits},
      {"characters", characters},
      {"overwrite", overwrite},
      {"refresh", refresh},
      {"absent", absent},
      {"on-demand", on_demand},
      {"subsets", subsets},
      {"abort", call_abort},
  };
  begin();
  run_case(cases, COUNT(cases), argv);
  return finish();
}
