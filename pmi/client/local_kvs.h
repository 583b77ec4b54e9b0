/* Key-value spaces that only this process sees: a singleton's, and those of PMI_KVS_Create. They
 * are small, so each is a list. Any thread may call these. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "pmi/client/shared_dictionary.h"

bool local_kvs_create(const char* name);
bool local_kvs_exists(const char* name);
/* With NULL it destroys all. */
void local_kvs_destroy(const char* name);

/* It fails if there is no such space, or if the pair is over the limits of a Pair. */
bool local_kvs_put(const char* name, const char* key, const char* value);
/* These are like those of the shared dictionary. */
long local_kvs_get(const char* name, const char* key, char* out, size_t capacity);
bool local_kvs_next(const char* name, uint64_t* position, struct Pair* pair);
