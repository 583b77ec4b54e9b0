/* libpmi: starting and ending, what a rank knows of its world, names and spawns. */
#include "pmi/client/pmi.h"

#include <stdlib.h>
#include <string.h>

#include "pmi/client/connection.h"
#include "pmi/client/world.h"

static int status_of(bool is_done) { return is_done ? PMI_SUCCESS : PMI_FAIL; }

static int give(int* out, int value) {
  if (!out) return PMI_ERR_INVALID_ARG;
  *out = value;
  return PMI_SUCCESS;
}

int PMI_Init(int* spawned) {
  if (!spawned) return PMI_ERR_INVALID_ARG;
  return world_join(FORMAT_PMI1) ? give(spawned, world()->is_spawned) : PMI_FAIL;
}

int PMI_Initialized(PMI_BOOL* initialized) { return give(initialized, world() != NULL); }

int PMI_Finalize(void) { return status_of(world_leave()); }

int PMI_Abort(int exit_code, const char* message) {
  struct Message request SCOPED = connection_request("abort");
  message_add_number(&request, "exitcode", exit_code);
  if (message && connection_is_ramify()) {
    char* line = strndup(message, STORE_MAX_VALUE_SIZE);
    for (char* end = line; end && (end = strchr(end, '\n'));) *end = ' ';
    if (line) message_add(&request, "message", line);
    free(line);
  }
  connection_send(&request);
  exit(exit_code);
}

int PMI_Barrier(void) { return status_of(world() && world_fence()); }

int PMI_Get_rank(int* rank) { return world() ? give(rank, world()->rank) : PMI_FAIL; }

int PMI_Get_size(int* size) { return world() ? give(size, world()->size) : PMI_FAIL; }

static int ask_number(const char* command, const char* field, int of_singleton, int* out) {
  if (!world()) return PMI_FAIL;
  if (!connection_is_open()) return give(out, of_singleton);
  struct Message message SCOPED = connection_request(command);
  return connection_call(&message) ? give(out, message_number(&message, field, -1)) : PMI_FAIL;
}

int PMI_Get_universe_size(int* size) { return ask_number("get_universe_size", "size", 1, size); }

int PMI_Get_appnum(int* appnum) { return ask_number("get_appnum", "appnum", 0, appnum); }

int PMI_Get_id(char* id, int length) { return PMI_KVS_Get_my_name(id, length); }

int PMI_Get_kvs_domain_id(char* id, int length) { return PMI_KVS_Get_my_name(id, length); }

int PMI_Get_id_length_max(int* length) { return give(length, MAX_WORLD_NAME_SIZE); }

int PMI_KVS_Get_name_length_max(int* length) { return give(length, MAX_WORLD_NAME_SIZE); }

int PMI_KVS_Get_key_length_max(int* length) {
  return give(length, world() ? world()->max_key_size : STORE_MAX_KEY_SIZE + 1);
}

int PMI_KVS_Get_value_length_max(int* length) {
  return give(length, world() ? world()->max_value_size : STORE_MAX_VALUE_SIZE);
}

static struct Message request_for_service(const char* command, const char* service) {
  struct Message request = connection_request(command);
  message_add(&request, "service", service);
  return request;
}

int PMI_Publish_name(const char* service, const char* port) {
  if (!service || !port) return PMI_ERR_INVALID_ARG;
  struct Message message SCOPED = request_for_service("publish_name", service);
  message_add(&message, "port", port);
  return status_of(connection_call(&message));
}

int PMI_Unpublish_name(const char* service) {
  if (!service) return PMI_ERR_INVALID_ARG;
  struct Message message SCOPED = request_for_service("unpublish_name", service);
  return status_of(connection_call(&message));
}

int PMI_Lookup_name(const char* service, char* port) {
  if (!service || !port) return PMI_ERR_INVALID_ARG;
  struct Message message SCOPED = request_for_service("lookup_name", service);
  return status_of(connection_call(&message) &&
                   copy_value(message_field(&message, "port"), port, STORE_MAX_VALUE_SIZE) >= 0);
}

static void add_pairs(struct Message* request, const char* const names[3], int count,
                      const PMI_keyval_t pairs[]) {
  message_add_number(request, names[0], count);
  for (int i = 0; i < count; i++) {
    message_add_item(request, names[1], i, pairs[i].key);
    message_add_item(request, names[2], i, pairs[i].val);
  }
}

static void add_arguments(struct Message* request, const char** arguments) {
  int count = 0;
  while (arguments && arguments[count]) count++;
  message_add_number(request, "argcnt", count);
  for (int i = 0; i < count; i++) message_add_item(request, "arg", i + 1, arguments[i]);
}

int PMI_Spawn_multiple(int count, const char* programs[], const char** arguments[],
                       const int ranks[], const int info_counts[], const PMI_keyval_t* infos[],
                       int preput_count, const PMI_keyval_t preputs[], int errors[]) {
  static const char* const preput_names[] = {"preput_num", "preput_key_", "preput_val_"};
  static const char* const info_names[] = {"info_num", "info_key_", "info_val_"};
  if (count < 1 || !programs || !ranks) return PMI_ERR_INVALID_ARG;
  struct Message message SCOPED = {.format = FORMAT_PMI1_SPAWN};
  int all_ranks = 0;
  for (int i = 0; i < count; i++) {
    if (i > 0) message_end(&message);
    message_add(&message, "mcmd", "spawn");
    connection_add_id(&message);
    message_add_number(&message, "nprocs", ranks[i]);
    message_add(&message, "execname", programs[i]);
    message_add_number(&message, "totspawns", count);
    message_add_number(&message, "spawnssofar", i + 1);
    add_arguments(&message, arguments ? arguments[i] : NULL);
    add_pairs(&message, preput_names, preput_count, preputs);
    add_pairs(&message, info_names, info_counts ? info_counts[i] : 0, infos ? infos[i] : NULL);
    all_ranks += ranks[i];
  }
  const int status = status_of(connection_call(&message));
  for (int i = 0; errors && i < all_ranks; i++) errors[i] = status;
  return status;
}
