/* libpmi: the key-value spaces. They are the world's, and those of PMI_KVS_Create. */
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "pmi/client/connection.h"
#include "pmi/client/local_kvs.h"
#include "pmi/client/pmi.h"
#include "pmi/client/world.h"

static _Thread_local uint64_t iterator;

static bool is_own(const char* kvs) { return strcmp(kvs, world()->name) == 0; }

static int check_kvs(const char* kvs) {
  if (!world()) return PMI_FAIL;
  return kvs && (is_own(kvs) || local_kvs_exists(kvs)) ? PMI_SUCCESS : PMI_ERR_INVALID_KVS;
}

static int give_text(const char* text, char* out, int length) {
  if (!out) return PMI_ERR_INVALID_ARG;
  return length > 0 && copy_value(text, out, (size_t)length) < length ? PMI_SUCCESS
                                                                      : PMI_ERR_INVALID_LENGTH;
}

int PMI_KVS_Get_my_name(char* kvs, int length) {
  return world() ? give_text(world()->name, kvs, length) : PMI_FAIL;
}

int PMI_KVS_Create(char* kvs, int length) {
  static atomic_uint created;
  if (!world()) return PMI_FAIL;
  char name[2 * MAX_WORLD_NAME_SIZE];
  snprintf(name, sizeof name, "%s.%d.%u", world()->name, world()->rank, created++);
  const int status = give_text(name, kvs, length);
  return status != PMI_SUCCESS || local_kvs_create(name) ? status : PMI_ERR_NOMEM;
}

/* The world's own space lasts, since other ranks share it. */
int PMI_KVS_Destroy(const char* kvs) {
  if (check_kvs(kvs) != PMI_SUCCESS) return PMI_ERR_INVALID_ARG;
  if (!is_own(kvs)) local_kvs_destroy(kvs);
  return PMI_SUCCESS;
}

/* Other servers would cut a value at its first space. */
static bool can_carry(const char* value) {
  return strlen(value) <= (size_t)world()->max_value_size &&
         (connection_is_ramify() || !connection_is_open() || !strpbrk(value, " \n"));
}

int PMI_KVS_Put(const char* kvs, const char* key, const char* value) {
  const int status = check_kvs(kvs);
  if (status != PMI_SUCCESS) return status;
  if (!key || strlen(key) >= (size_t)world()->max_key_size) return PMI_ERR_INVALID_KEY;
  if (!value || !can_carry(value)) return PMI_ERR_INVALID_VAL;
  const bool is_put = is_own(kvs) ? world_put(key, value) : local_kvs_put(kvs, key, value);
  return is_put ? PMI_SUCCESS : PMI_FAIL;
}

int PMI_KVS_Commit(const char* kvs) {
  if (!kvs) return PMI_ERR_INVALID_ARG;
  return world() && connection_flush() ? PMI_SUCCESS : PMI_FAIL;
}

int PMI_KVS_Get(const char* kvs, const char* key, char* value, int length) {
  const int status = check_kvs(kvs);
  if (status != PMI_SUCCESS) return status;
  if (!key) return PMI_ERR_INVALID_KEY;
  if (!value) return PMI_ERR_INVALID_VAL;
  if (length < 1) return PMI_ERR_INVALID_LENGTH;
  const size_t capacity = (size_t)length;
  const long size =
      is_own(kvs) ? world_get(kvs, key, value, capacity)
                  : terminate_value(local_kvs_get(kvs, key, value, capacity), value, capacity);
  if (size < 0) return PMI_ERR_INVALID_KEY;
  return size < length ? PMI_SUCCESS : PMI_ERR_INVALID_LENGTH;
}

int PMI_KVS_Iter_first(const char* kvs, char* key, int key_length, char* value, int value_length) {
  iterator = 0;
  return PMI_KVS_Iter_next(kvs, key, key_length, value, value_length);
}

int PMI_KVS_Iter_next(const char* kvs, char* key, int key_length, char* value, int value_length) {
  const int status = check_kvs(kvs);
  if (status != PMI_SUCCESS) return status;
  if (!key) return PMI_ERR_INVALID_KEY;
  if (!value) return PMI_ERR_INVALID_VAL;
  struct Pair pair;
  if (!(is_own(kvs) ? world_next(&iterator, &pair) : local_kvs_next(kvs, &iterator, &pair)))
    return PMI_FAIL;
  if (give_text(pair.key, key, key_length) != PMI_SUCCESS) return PMI_ERR_INVALID_KEY_LENGTH;
  return give_text(pair.value, value, value_length) == PMI_SUCCESS ? PMI_SUCCESS
                                                                   : PMI_ERR_INVALID_VAL_LENGTH;
}
