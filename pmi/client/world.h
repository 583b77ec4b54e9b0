/* This process's world and its dictionary, as both libraries see them. A put goes into a batch and
 * a get reads shared memory, unless the server is not Ramify's. A process with no server is a
 * singleton, and keeps its dictionary itself. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "pmi/client/message.h"
#include "pmi/client/shared_dictionary.h"

enum { MAX_WORLD_NAME_SIZE = 256 };

struct World {
  int rank;
  int size;
  int appnum; /* Only PMI-2 learns it at the start. */
  bool is_spawned;
  char name[MAX_WORLD_NAME_SIZE];
  /* The limits that PMI-1 reports. A key's includes its NUL. */
  int max_key_size;
  int max_value_size;
};

/* It does nothing if the process has joined already. */
bool world_join(enum Format format);
bool world_leave(void);
/* NULL unless the process has joined. */
const struct World* world(void);

bool world_put(const char* key, const char* value);
bool world_fence(void);
/* Reads the dictionary of the world with that name. It copies as much of the value as fits before
 * a NUL, and returns its whole size, or else a negative number. `capacity` is at least 1. */
long world_get(const char* name, const char* key, char* out, size_t capacity);
/* Goes through the pairs that fences have made visible, like shared_dictionary_next(). */
bool world_next(uint64_t* position, struct Pair* pair);

/* Copies a text, or NULL for none, and returns what world_get() would. */
long copy_value(const char* value, char* out, size_t capacity);
/* Does the same for a value of that size whose bytes are in `out` already. */
long terminate_value(long size, char* out, size_t capacity);
