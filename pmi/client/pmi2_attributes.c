/* libpmi2: the attributes of the job and of a node. A singleton keeps its own in a local space. */
#include <stdlib.h>

#include "pmi/client/connection.h"
#include "pmi/client/local_kvs.h"
#include "pmi/client/pmi2.h"
#include "pmi/client/world.h"

static const char singleton_space[] = "node attributes";

int PMI2_Info_PutNodeAttr(const char* name, const char* value) {
  if (!world()) return PMI2_ERR_INIT;
  if (!name || !value) return PMI2_ERR_INVALID_ARG;
  if (!connection_is_open()) {
    if (!local_kvs_exists(singleton_space)) local_kvs_create(singleton_space);
    return local_kvs_put(singleton_space, name, value) ? PMI2_SUCCESS : PMI2_ERR_OTHER;
  }
  struct Message message SCOPED = connection_request("info-putnodeattr");
  message_add(&message, "key", name);
  message_add(&message, "value", value);
  return connection_call(&message) ? PMI2_SUCCESS : PMI2_ERR_OTHER;
}

/* `wait` is NULL for an attribute of the job. */
static int get(const char* name, const char* wait, char* value, int length, int* found) {
  if (!world()) return PMI2_ERR_INIT;
  if (!name || !value || length < 1 || !found) return PMI2_ERR_INVALID_ARG;
  const size_t capacity = (size_t)length;
  if (!connection_is_open()) {
    const long size = wait ? local_kvs_get(singleton_space, name, value, capacity) : VALUE_ABSENT;
    *found = terminate_value(size, value, capacity) >= 0;
    return PMI2_SUCCESS;
  }
  struct Message message SCOPED = connection_request(wait ? "info-getnodeattr" : "info-getjobattr");
  message_add(&message, "key", name);
  if (wait) message_add(&message, "wait", wait);
  if (!connection_call(&message)) return PMI2_ERR_OTHER;
  *found = message_flag(&message, "found") &&
           copy_value(message_field(&message, "value"), value, capacity) >= 0;
  return PMI2_SUCCESS;
}

static int get_array(const char* name, const char* wait, int* array, int capacity, int* count,
                     int* found) {
  if (!array || !count) return PMI2_ERR_INVALID_ARG;
  char list[PMI2_MAX_ATTRVALUE + 1];
  const int status = get(name, wait, list, sizeof list, found);
  if (status != PMI2_SUCCESS || !*found) return status;
  *count = 0;
  for (char *at = list, *end = NULL; at && *count < capacity; at = *end == ',' ? end + 1 : NULL) {
    array[(*count)++] = (int)strtol(at, &end, 10);
    if (end == at) return PMI2_ERR_OTHER;
  }
  return PMI2_SUCCESS;
}

int PMI2_Info_GetNodeAttr(const char* name, char* value, int length, int* found, int waits) {
  return get(name, waits ? "TRUE" : "FALSE", value, length, found);
}

int PMI2_Info_GetNodeAttrIntArray(const char* name, int* array, int capacity, int* count,
                                  int* found) {
  return get_array(name, "FALSE", array, capacity, count, found);
}

int PMI2_Info_GetJobAttr(const char* name, char* value, int length, int* found) {
  return get(name, NULL, value, length, found);
}

int PMI2_Info_GetJobAttrIntArray(const char* name, int* array, int capacity, int* count,
                                 int* found) {
  return get_array(name, NULL, array, capacity, count, found);
}
