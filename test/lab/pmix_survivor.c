/* Rank 1 dies at the moment that the argument names: before_init, after_init or in_fence. The
 * others must hear of it, finish their fences, and be refused a key that it has not put. */
#include <semaphore.h>
#include <signal.h>

#include "mpi-tests/pmix_check.h"

enum { VICTIM = 1, MAX_RANKS = 16 };

static sem_t deaths;

static void on_event(size_t handler, pmix_status_t code, const pmix_proc_t* source,
                     pmix_info_t* info, size_t count, pmix_info_t* results, size_t result_count,
                     pmix_event_notification_cbfunc_fn_t done, void* context) {
  (void)handler, (void)code, (void)source, (void)results, (void)result_count;
  for (size_t i = 0; i < count; i++) {
    if (!PMIX_CHECK_KEY(&info[i], PMIX_EVENT_AFFECTED_PROC)) continue;
    CHECK_INT(info[i].value.data.proc->rank, VICTIM);
    sem_post(&deaths);
  }
  done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, context);
}

static void ignore_result(pmix_status_t status, void* context) { (void)status, (void)context; }

static void die_at(const char* moment, const char* wanted) {
  if (atoi(getenv("PMIX_RANK")) == VICTIM && strcmp(moment, wanted) == 0) raise(SIGKILL);
}

int main(int argc, char** argv) {
  CHECK_INT(argc, 2);
  die_at("before_init", argv[1]);
  begin();
  sem_init(&deaths, 0, 0);
  pmix_status_t code = PMIX_ERR_PROC_TERM_WO_SYNC;
  CHECK(PMIx_Register_event_handler(&code, 1, NULL, 0, on_event, NULL, NULL) >= 0, "no handler");
  die_at("after_init", argv[1]);

  const bool dies_late = strcmp(argv[1], "in_fence") == 0;
  if (dies_late) fence();
  put_number("number", me.rank);
  if (me.rank == VICTIM) {
    REQUIRE(PMIx_Fence_nb(NULL, 0, NULL, 0, ignore_result, NULL));
    get(peer(0), "number"); /* By now the request has left. */
    die_at("in_fence", argv[1]);
  }
  const bool waits_first = me.rank == 0 && dies_late;
  if (waits_first) sem_wait(&deaths);
  REQUIRE(PMIx_Fence(NULL, 0, NULL, 0));
  if (!waits_first) sem_wait(&deaths);

  fence();
  pmix_proc_t all[MAX_RANKS];
  for (int rank = 0; rank < me.size; rank++) {
    all[rank] = peer(rank);
    if (rank != VICTIM) CHECK_INT(number_in(get(peer(rank), "number")), rank);
  }
  pmix_value_t* value = NULL;
  CHECK(PMIx_Get(&all[VICTIM], "absent", NULL, 0, &value) != PMIX_SUCCESS, "a get has succeeded");
  fence_among(all, me.size);
  /* libpmix may repeat an event to a client that has registered after it. */
  CHECK(!dies_late || sem_trywait(&deaths) != 0, "the death was announced twice");
  return finish();
}
