/* Shared by the conformance programs that use PMIx. They are short-lived, and free little. */
#ifndef PMIX_CHECK_H
#define PMIX_CHECK_H

#include <pmix.h>

#include "check.h"

#define CHECK_STATUS(call, expected) check_status(__FILE__, __LINE__, #call, call, expected)
#define REQUIRE(call) check_status(__FILE__, __LINE__, #call, call, PMIX_SUCCESS)

static pmix_proc_t self;

static inline void check_status(const char* file, int line, const char* call, pmix_status_t actual,
                                pmix_status_t expected) {
  if (actual == expected) return;
  fail_at(file, line, "%.*s gave %s", (int)strcspn(call, "("), call, PMIx_Error_string(actual));
}

static inline pmix_proc_t process(const char* job, pmix_rank_t rank) {
  pmix_proc_t proc;
  PMIX_LOAD_PROCID(&proc, job, rank);
  return proc;
}

static inline pmix_proc_t peer(int rank) { return process(self.nspace, (pmix_rank_t)rank); }
static inline pmix_proc_t whole_job(void) { return process(self.nspace, PMIX_RANK_WILDCARD); }

static inline pmix_info_t info_of(const char* key, const void* value, pmix_data_type_t type) {
  pmix_info_t info;
  PMIX_INFO_CONSTRUCT(&info);
  PMIX_INFO_LOAD(&info, key, value, type);
  return info;
}

static inline pmix_info_t flag(const char* key) { return info_of(key, &(bool){true}, PMIX_BOOL); }

static inline pmix_value_t* get_with(pmix_proc_t proc, const char* key, const pmix_info_t* info) {
  pmix_value_t* value = NULL;
  const pmix_status_t status = PMIx_Get(&proc, key, info, info ? 1 : 0, &value);
  CHECK(status == PMIX_SUCCESS, "getting '%.80s' of rank %d gave %s", key, (int)proc.rank,
        PMIx_Error_string(status));
  return value;
}

static inline pmix_value_t* get(pmix_proc_t proc, const char* key) {
  return get_with(proc, key, NULL);
}

static inline long long number_in(const pmix_value_t* value) {
  switch (value->type) {
    case PMIX_INT: return value->data.integer;
    case PMIX_UINT16: return value->data.uint16;
    case PMIX_UINT32: return value->data.uint32;
    case PMIX_SIZE: return (long long)value->data.size;
    default: FAIL("a value of type %s is no number", PMIx_Data_type_string(value->type));
  }
}

static inline const char* text_in(const pmix_value_t* value) {
  CHECK_INT(value->type, PMIX_STRING);
  return value->data.string;
}

static inline void put(const char* key, pmix_value_t value) {
  REQUIRE(PMIx_Put(PMIX_GLOBAL, key, &value));
  REQUIRE(PMIx_Commit());
}

static inline void put_number(const char* key, int number) {
  put(key, (pmix_value_t){.type = PMIX_INT, .data.integer = number});
}

#ifdef PMIX_QUERY_NUM_GROUPS
static inline const pmix_value_t* query(const char* key, const pmix_info_t* qualifier) {
  pmix_info_t qualifiers[2] = {flag(PMIX_QUERY_REFRESH_CACHE)};
  if (qualifier) qualifiers[1] = *qualifier;
  pmix_query_t request = {(char*[]){(char*)key, NULL}, qualifiers, qualifier ? 2 : 1};
  pmix_info_t* results = NULL;
  size_t count = 0;
  const pmix_status_t status = PMIx_Query_info(&request, 1, &results, &count);
  CHECK(status == PMIX_SUCCESS && count > 0, "the query %s gave %s", key,
        PMIx_Error_string(status));
  return &results->value;
}
#endif

static inline void fence_among(const pmix_proc_t* procs, int count) {
  const pmix_info_t collect = flag(PMIX_COLLECT_DATA);
  REQUIRE(PMIx_Fence(procs, (size_t)count, &collect, 1));
}

static inline void fence(void) { fence_among(NULL, 0); }

/* The even ranks or the odd ones, whichever this is. Returns how many. */
static inline int same_parity(pmix_proc_t* procs) {
  int count = 0;
  for (int rank = me.rank % 2; rank < me.size; rank += 2) procs[count++] = peer(rank);
  return count;
}

static inline void begin(void) {
  if (!getenv("PMIX_NAMESPACE")) skip("the launcher does not offer PMIx");
  REQUIRE(PMIx_Init(&self, NULL, 0));
  join((int)self.rank, (int)number_in(get(whole_job(), PMIX_JOB_SIZE)), false);
}

static inline int finish(void) {
  fence(); /* Others may still be reading this rank's keys. */
  REQUIRE(PMIx_Finalize(NULL, 0));
  return pass();
}

#endif
