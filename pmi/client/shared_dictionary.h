/* Reads the host's dictionary where the agent keeps it, with no lock and no system call. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "pmi/store/table.h"

struct Pair {
  char key[STORE_MAX_KEY_SIZE + 1];
  char value[STORE_MAX_VALUE_SIZE + 1];
};

/* What a lookup returns in place of a value's size. */
enum { VALUE_ABSENT = -1, VALUE_UNKNOWN = -2 };

/* Takes the descriptor, which may be -1. Without a mapping every value is unknown. */
void shared_dictionary_open(int descriptor);
/* Maps what a fence has added. Only one thread may call it at a time. */
void shared_dictionary_grow(void);
void shared_dictionary_close(void);

/* Copies as much of the value as fits, with no NUL, and returns its whole size. A value is unknown
 * if only the server can tell. */
long shared_dictionary_get(const char* key, size_t key_size, uint64_t hash, char* out,
                           size_t capacity);
/* Finds the first pair at or after `position`, and moves that past it. The key is empty after the
 * last. Returns false if there is no mapping. */
bool shared_dictionary_next(uint64_t* position, struct Pair* pair);
