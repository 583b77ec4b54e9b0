/* libpmi2. Like Slurm's, it reports whatever the server refuses or lacks as PMI2_ERR_OTHER. */
#include "pmi/client/pmi2.h"

#include <stdlib.h>

#include "pmi/client/connection.h"
#include "pmi/client/world.h"

static int status_of(bool is_done) { return is_done ? PMI2_SUCCESS : PMI2_ERR_OTHER; }

static bool copy_field(const struct Message* reply, const char* name, char* out, int length) {
  return out && length > 0 && copy_value(message_field(reply, name), out, (size_t)length) >= 0;
}

int PMI2_Init(int* spawned, int* size, int* rank, int* appnum) {
  if (!spawned || !size || !rank || !appnum) return PMI2_ERR_INVALID_ARG;
  if (!world_join(FORMAT_PMI2)) return PMI2_ERR_OTHER;
  *spawned = world()->is_spawned;
  *size = world()->size;
  *rank = world()->rank;
  *appnum = world()->appnum;
  return PMI2_SUCCESS;
}

int PMI2_Initialized(void) { return world() != NULL; }

int PMI2_Finalize(void) { return status_of(world_leave()); }

int PMI2_Abort(int flag, const char* message) {
  struct Message request SCOPED = connection_request("abort");
  message_add(&request, "isworld", flag ? "TRUE" : "FALSE");
  message_add(&request, "msg", message ? message : "");
  connection_send(&request);
  exit(flag);
}

int PMI2_Job_GetId(char* job, int length) {
  if (!world()) return PMI2_ERR_INIT;
  if (!job || length < 1) return PMI2_ERR_INVALID_ARG;
  copy_value(world()->name, job, (size_t)length);
  return PMI2_SUCCESS;
}

int PMI2_Job_GetRank(int* rank) {
  if (!world()) return PMI2_ERR_INIT;
  *rank = world()->rank;
  return PMI2_SUCCESS;
}

int PMI2_Info_GetSize(int* size) {
  if (!world()) return PMI2_ERR_INIT;
  *size = world()->size;
  return PMI2_SUCCESS;
}

/* Slurm's library takes an array. MPICH and Intel MPI give a list, which is known by its handle.
 * Intel MPI leaves the last `next` unset, and crashes when it frees the list unless that is mended.
 */
static void add_infos(struct Message* request, int count, const MPID_Info* info) {
  enum { KIND_SHIFT = 26, KIND_MASK = 0xf, KIND_INFO = 7 };
  const bool is_list = count > 0 && ((unsigned)info->handle >> KIND_SHIFT & KIND_MASK) == KIND_INFO;
  message_add_number(request, "infokeycount", count);
  for (int i = 0; i < count; i++) {
    if (i > 0) info = is_list ? info->next : info + 1;
    message_add_item(request, "infokey", i, info->key);
    message_add_item(request, "infoval", i, info->value);
  }
  if (is_list && info->next) ((MPID_Info*)info)->next = NULL;
}

int PMI2_Job_Spawn(int count, const char* programs[], int argument_counts[],
                   const char** arguments[], const int ranks[], const int info_counts[],
                   const MPID_Info* infos[], int preput_count, const MPID_Info* preputs[],
                   char* job, int length, int errors[]) {
  if (count < 1 || !programs || !ranks) return PMI2_ERR_INVALID_ARG;
  struct Message message SCOPED = connection_request("spawn");
  message_add_number(&message, "ncmds", count);
  message_add_number(&message, "preputcount", preput_count);
  for (int i = 0; i < preput_count; i++) {
    message_add_item(&message, "ppkey", i, preputs[i]->key);
    message_add_item(&message, "ppval", i, preputs[i]->value);
  }
  int all_ranks = 0;
  for (int program = 0; program < count; program++) {
    const int argument_count = argument_counts ? argument_counts[program] : 0;
    message_add(&message, "subcmd", programs[program]);
    message_add_number(&message, "maxprocs", ranks[program]);
    message_add_number(&message, "argc", argument_count);
    for (int i = 0; i < argument_count; i++)
      message_add_item(&message, "argv", i, arguments[program][i]);
    add_infos(&message, info_counts ? info_counts[program] : 0, infos ? infos[program] : NULL);
    all_ranks += ranks[program];
  }
  const int status = status_of(connection_call(&message));
  copy_field(&message, "jobid", job, length);
  for (int i = 0; errors && i < all_ranks; i++) errors[i] = status;
  return status;
}

/* With kvscopy the server would leave it to the ranks to copy the dictionary, which none does. */
static int call_about_job(const char* command, const char* job) {
  struct Message message SCOPED = connection_request(command);
  message_add(&message, "jobid", job);
  return status_of(connection_call(&message) && !message_flag(&message, "kvscopy"));
}

int PMI2_Job_Connect(const char* job, PMI2_Connect_comm_t* connection) {
  (void)connection;
  return call_about_job("job-connect", job);
}

int PMI2_Job_Disconnect(const char* job) { return call_about_job("job-disconnect", job); }

int PMI2_KVS_Put(const char* key, const char* value) {
  if (!world()) return PMI2_ERR_INIT;
  return key && value ? status_of(world_put(key, value)) : PMI2_ERR_INVALID_ARG;
}

int PMI2_KVS_Fence(void) { return world() ? status_of(world_fence()) : PMI2_ERR_INIT; }

int PMI2_KVS_Get(const char* job, int source, const char* key, char* value, int length, int* size) {
  (void)source;
  if (!world()) return PMI2_ERR_INIT;
  if (!key || !value || length < 1) return PMI2_ERR_INVALID_ARG;
  const long found = world_get(job && *job ? job : world()->name, key, value, (size_t)length);
  if (found >= 0 && size) *size = (int)(found < length ? found : -found);
  return status_of(found >= 0);
}

int PMIX_Ring(const char* value, int* position, int* size, char* left, char* right, int length) {
  if (!world()) return PMI2_ERR_INIT;
  if (!value || !position || !size || !left || !right || length < 1) return PMI2_ERR_INVALID_ARG;
  *size = world()->size;
  *position = 0;
  if (!connection_is_open()) {
    copy_value(value, left, (size_t)length);
    copy_value(value, right, (size_t)length);
    return PMI2_SUCCESS;
  }
  struct Message message SCOPED = connection_request("ring");
  message_add(&message, "ring-count", "1");
  message_add(&message, "ring-left", value);
  message_add(&message, "ring-right", value);
  if (!connection_call(&message)) return PMI2_ERR_OTHER;
  *position = message_number(&message, "ring-count", 0);
  return status_of(copy_field(&message, "ring-left", left, length) &&
                   copy_field(&message, "ring-right", right, length));
}

/* No server obeys an info, so none is sent. */
static struct Message request_for_service(const char* command, const char* service,
                                          const char* port, const MPID_Info* info) {
  (void)info;
  struct Message request = connection_request(command);
  message_add(&request, "name", service);
  if (port) message_add(&request, "port", port);
  message_add_number(&request, "infokeycount", 0);
  return request;
}

int PMI2_Nameserv_publish(const char* service, const MPID_Info* info, const char* port) {
  if (!port) return PMI2_ERR_INVALID_ARG;
  struct Message message SCOPED = request_for_service("name-publish", service, port, info);
  return status_of(connection_call(&message));
}

/* Slurm calls the field value, and Hydra calls it port. */
int PMI2_Nameserv_lookup(const char* service, const MPID_Info* info, char* port, int length) {
  struct Message message SCOPED = request_for_service("name-lookup", service, NULL, info);
  return status_of(connection_call(&message) && (copy_field(&message, "value", port, length) ||
                                                 copy_field(&message, "port", port, length)));
}

int PMI2_Nameserv_unpublish(const char* service, const MPID_Info* info) {
  struct Message message SCOPED = request_for_service("name-unpublish", service, NULL, info);
  return status_of(connection_call(&message));
}
