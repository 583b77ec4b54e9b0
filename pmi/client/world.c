#include "pmi/client/world.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pmi/client/connection.h"
#include "pmi/client/local_kvs.h"
#include "pmi/client/server_socket.h"

/* It is held to join, to leave and to fence. */
static pthread_mutex_t collective_lock = PTHREAD_MUTEX_INITIALIZER;
static struct World own;
static atomic_bool has_joined;

/* Shared memory shows a put only after a fence, yet a process must read back what it has put. So
 * this holds, by a key's hash, the number of the fence until which the server must be asked. */
static atomic_uint visible_after[4096];
static atomic_uint fences_begun;
static atomic_uint fences_ended;

static atomic_uint* visibility_of(uint64_t hash) {
  return &visible_after[hash % (sizeof visible_after / sizeof *visible_after)];
}

static void raise_to(atomic_uint* number, unsigned least) {
  unsigned seen = *number;
  while (seen < least && !atomic_compare_exchange_weak(number, &seen, least)) continue;
}

static bool speaks_pmi2(void) { return connection_format() == FORMAT_PMI2; }

static bool ask_name(const char* command, const char* field) {
  struct Message message SCOPED = connection_request(command);
  return connection_call(&message) &&
         copy_value(message_field(&message, field), own.name, sizeof own.name) >= 0;
}

static bool join_by_pmi1(int* memory) {
  struct Message message SCOPED = connection_request("get_maxes");
  if (!connection_identify(&message, memory)) return false;
  own.rank = message_number(&message, "rank", own.rank);
  own.size = message_number(&message, "size", own.size);
  own.is_spawned = variable_or("PMI_SPAWNED", 0);
  if (!connection_is_ramify()) {
    own.max_key_size = message_number(&message, "keylen_max", own.max_key_size);
    own.max_value_size = message_number(&message, "vallen_max", own.max_value_size);
  }
  return ask_name("get_my_kvsname", "kvsname");
}

static bool join_by_pmi2(int* memory) {
  struct Message message SCOPED = connection_request("fullinit");
  if (getenv("PMI_JOBID")) message_add(&message, "pmijobid", getenv("PMI_JOBID"));
  message_add_number(&message, "pmirank", own.rank);
  message_add(&message, "threaded", "FALSE");
  if (!connection_identify(&message, memory)) return false;
  own.rank = message_number(&message, "rank", own.rank);
  own.size = message_number(&message, "size", own.size);
  own.appnum = message_number(&message, "appnum", own.appnum);
  own.is_spawned = message_field(&message, "spawner-jobid");
  return ask_name("job-getid", "jobid");
}

/* Slurm's libpmi finds its step without a socket, so its programs must not run alone in silence. */
static bool join_as_singleton(enum Format format) {
  const int tasks = variable_or("SLURM_STEP_NUM_TASKS", 1);
  if (format == FORMAT_PMI1 && tasks > 1) {
    complain(
        "is one of %d tasks, but has neither PMI_FD nor PMI_PORT. Give srun --mpi=pmi2, or take "
        "lib/ramify out of LD_LIBRARY_PATH to use Slurm's own library",
        tasks);
    return false;
  }
  own.rank = 0;
  own.size = 1;
  strcpy(own.name, "singleton");
  return local_kvs_create(own.name);
}

static bool join(enum Format format) {
  /* Slurm's libpmi works under 'srun --mpi=none', which hides PMI_FD from MPI. */
  const struct Opened opened =
      connection_open(format, format == FORMAT_PMI1 ? "RAMIFY_PMI_FD" : NULL);
  if (!opened.is_ok) return false;
  own = (struct World){.rank = opened.rank < 0 ? variable_or("PMI_RANK", 0) : opened.rank,
                       .size = opened.size < 0 ? variable_or("PMI_SIZE", 1) : opened.size,
                       .appnum = -1,
                       .max_key_size = STORE_MAX_KEY_SIZE + 1,
                       .max_value_size = STORE_MAX_VALUE_SIZE};
  if (!connection_is_open()) return join_as_singleton(format);
  int memory = -1;
  const bool is_joined = speaks_pmi2() ? join_by_pmi2(&memory) : join_by_pmi1(&memory);
  shared_dictionary_open(memory);
  return is_joined;
}

static void release_all(void) {
  connection_close();
  shared_dictionary_close();
  local_kvs_destroy(NULL);
}

bool world_join(enum Format format) {
  pthread_mutex_lock(&collective_lock);
  const bool is_joined = has_joined || join(format);
  has_joined = is_joined;
  if (!is_joined) release_all();
  pthread_mutex_unlock(&collective_lock);
  return is_joined;
}

static bool call_unless_singleton(const char* command) {
  struct Message message SCOPED = connection_request(command);
  return !connection_is_open() || connection_call(&message);
}

bool world_leave(void) {
  pthread_mutex_lock(&collective_lock);
  has_joined = false;
  const bool has_left = call_unless_singleton("finalize");
  release_all();
  pthread_mutex_unlock(&collective_lock);
  return has_left;
}

const struct World* world(void) { return has_joined ? &own : NULL; }

/* In PMI-1 a space would end the key. */
static struct Message request_for_key(const char* command, const char* name, const char* key) {
  struct Message request = connection_request(command);
  if (name) message_add(&request, speaks_pmi2() ? "jobid" : "kvsname", name);
  message_add(&request, "key", key);
  if (!speaks_pmi2() && strchr(key, ' ')) request.is_invalid = true;
  return request;
}

/* A pair that is over the limits goes as a request, so that the server tells the user. */
bool world_put(const char* key, const char* value) {
  if (!connection_is_open()) return local_kvs_put(own.name, key, value);
  const struct StoreRecord record = {key, strlen(key), value, strlen(value)};
  if (connection_is_ramify() && record.key_size <= STORE_MAX_KEY_SIZE &&
      record.value_size <= STORE_MAX_VALUE_SIZE) {
    const bool is_put = connection_put(record);
    raise_to(visibility_of(store_hash(key, record.key_size)), fences_begun + 1);
    return is_put;
  }
  struct Message message SCOPED =
      speaks_pmi2() ? request_for_key("kvs-put", NULL, key) : request_for_key("put", own.name, key);
  message_add(&message, "value", value);
  return connection_call(&message);
}

bool world_fence(void) {
  pthread_mutex_lock(&collective_lock);
  const unsigned number = ++fences_begun;
  const bool has_ended = call_unless_singleton(speaks_pmi2() ? "kvs-fence" : "barrier_in");
  shared_dictionary_grow();
  if (has_ended) fences_ended = number;
  pthread_mutex_unlock(&collective_lock);
  return has_ended;
}

long terminate_value(long size, char* out, size_t capacity) {
  if (size >= 0) out[(size_t)size < capacity ? (size_t)size : capacity - 1] = '\0';
  return size;
}

long copy_value(const char* value, char* out, size_t capacity) {
  if (!value) return VALUE_ABSENT;
  const size_t size = strlen(value);
  memcpy(out, value, size < capacity ? size : capacity);
  return terminate_value((long)size, out, capacity);
}

/* Only the server has these two keys, and those that a spawned world inherits. */
static long get_without_server(const char* key, char* out, size_t capacity) {
  const size_t key_size = strlen(key);
  const uint64_t hash = store_hash(key, key_size);
  if (*visibility_of(hash) > fences_ended || strcmp(key, "PMI_process_mapping") == 0 ||
      strcmp(key, "PMI_dead_processes") == 0)
    return VALUE_UNKNOWN;
  const long size = shared_dictionary_get(key, key_size, hash, out, capacity);
  return size == VALUE_ABSENT && own.is_spawned ? VALUE_UNKNOWN : size;
}

/* Slurm's libpmi lets a pair hold any character, which a line of PMI-1 cannot. */
static long get_in_hex(const char* name, const char* key, char* out, size_t capacity) {
  char digits[2 * STORE_MAX_KEY_SIZE + 1] = "";
  if (strlen(key) > STORE_MAX_KEY_SIZE) return VALUE_ABSENT;
  for (size_t i = 0; key[i]; i++) snprintf(digits + 2 * i, 3, "%02x", (unsigned char)key[i]);
  struct Message message SCOPED = request_for_key("get_hex", name, digits);
  const char* value = connection_call(&message) ? message_field(&message, "value") : NULL;
  if (!value) return VALUE_ABSENT;
  const size_t size = strlen(value) / 2;
  for (size_t i = 0; i < size && i < capacity; i++)
    out[i] = (char)strtol((char[]){value[2 * i], value[2 * i + 1], '\0'}, NULL, 16);
  return terminate_value((long)size, out, capacity);
}

long world_get(const char* name, const char* key, char* out, size_t capacity) {
  if (!connection_is_open())
    return terminate_value(local_kvs_get(own.name, key, out, capacity), out, capacity);
  if (strcmp(name, own.name) == 0) {
    const long size = get_without_server(key, out, capacity);
    if (size != VALUE_UNKNOWN) return terminate_value(size, out, capacity);
  }
  if (connection_is_ramify() && !speaks_pmi2()) return get_in_hex(name, key, out, capacity);
  struct Message message SCOPED = request_for_key(speaks_pmi2() ? "kvs-get" : "get", name, key);
  if (speaks_pmi2()) message_add_number(&message, "srcid", -1);
  if (!connection_call(&message)) return VALUE_ABSENT;
  return copy_value(message_field(&message, "value"), out, capacity);
}

bool world_next(uint64_t* position, struct Pair* pair) {
  return connection_is_open() ? shared_dictionary_next(position, pair)
                              : local_kvs_next(own.name, position, pair);
}
