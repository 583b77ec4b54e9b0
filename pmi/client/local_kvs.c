#include "pmi/client/local_kvs.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct Space {
  struct Space* next;
  struct Pair* pairs;
  size_t count;
  char name[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct Space* spaces;

static struct Space* find_space(const char* name) {
  struct Space* space = spaces;
  while (space && strcmp(space->name, name) != 0) space = space->next;
  return space;
}

static struct Pair* find_pair(const struct Space* space, const char* key) {
  for (size_t i = 0; space && i < space->count; i++) {
    if (strcmp(space->pairs[i].key, key) == 0) return &space->pairs[i];
  }
  return NULL;
}

static struct Pair* add_pair(struct Space* space) {
  struct Pair* pairs = space ? reallocarray(space->pairs, space->count + 1, sizeof *pairs) : NULL;
  if (!pairs) return NULL;
  space->pairs = pairs;
  return &pairs[space->count++];
}

bool local_kvs_create(const char* name) {
  struct Space* space = calloc(1, sizeof *space + strlen(name) + 1);
  if (!space) return false;
  strcpy(space->name, name);
  pthread_mutex_lock(&lock);
  space->next = spaces;
  spaces = space;
  pthread_mutex_unlock(&lock);
  return true;
}

bool local_kvs_exists(const char* name) {
  pthread_mutex_lock(&lock);
  const bool exists = find_space(name);
  pthread_mutex_unlock(&lock);
  return exists;
}

void local_kvs_destroy(const char* name) {
  pthread_mutex_lock(&lock);
  for (struct Space** link = &spaces; *link;) {
    struct Space* space = *link;
    if (name && strcmp(space->name, name) != 0) {
      link = &space->next;
      continue;
    }
    *link = space->next;
    free(space->pairs);
    free(space);
  }
  pthread_mutex_unlock(&lock);
}

bool local_kvs_put(const char* name, const char* key, const char* value) {
  if (strlen(key) > STORE_MAX_KEY_SIZE || strlen(value) > STORE_MAX_VALUE_SIZE) return false;
  pthread_mutex_lock(&lock);
  struct Pair* pair = find_pair(find_space(name), key);
  if (!pair) pair = add_pair(find_space(name));
  if (pair) {
    strcpy(pair->key, key);
    strcpy(pair->value, value);
  }
  pthread_mutex_unlock(&lock);
  return pair;
}

long local_kvs_get(const char* name, const char* key, char* out, size_t capacity) {
  pthread_mutex_lock(&lock);
  const struct Pair* pair = find_pair(find_space(name), key);
  const size_t size = pair ? strlen(pair->value) : 0;
  if (pair) memcpy(out, pair->value, size < capacity ? size : capacity);
  pthread_mutex_unlock(&lock);
  return pair ? (long)size : VALUE_ABSENT;
}

bool local_kvs_next(const char* name, uint64_t* position, struct Pair* pair) {
  pthread_mutex_lock(&lock);
  const struct Space* space = find_space(name);
  *pair = space && *position < space->count ? space->pairs[(*position)++] : (struct Pair){0};
  pthread_mutex_unlock(&lock);
  return space;
}
