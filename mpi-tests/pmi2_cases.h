/* The cases of pmi_cases.h, and those that only PMI-2 has. */
#ifndef PMI2_CASES_H
#define PMI2_CASES_H

#include "pmi_cases.h"

struct neighbours {
  int position, left, right;
};

static void put_node_attribute(const char* key, const char* value);
static const char* node_attribute(const char* key, bool wait); /* NULL if absent. */
static struct neighbours ring(const char* value);

static inline void test_escapes(char** args) {
  (void)args;
  put(key_of(me.rank), "two words;and=more");
  fence();
  CHECK_TEXT(get(key_of(next_rank())), "two words;and=more");
}

/* Every rank sets an attribute, which its node sees and no other. */
static inline void test_node_attributes(char** args) {
  (void)args;
  int* nodes = node_of_each_rank();
  put_node_attribute(key_of(me.rank), text_of("%d", me.rank));
  for (int rank = 0; rank < me.size; rank++) {
    if (nodes[rank] == nodes[me.rank])
      CHECK_TEXT(node_attribute(key_of(rank), true), text_of("%d", rank));
  }
  fence();
  for (int rank = 0; rank < me.size; rank++) {
    if (nodes[rank] == nodes[me.rank]) continue;
    CHECK(!node_attribute(key_of(rank), false), "sees the attribute of rank %d on another node",
          rank);
  }
  free(nodes);
}

/* The launcher chooses the order of the ring. The ranks compare their results through the KVS. */
static inline void test_ring(char** args) {
  (void)args;
  const struct neighbours found = ring(text_of("%d", me.rank));
  const int position = found.position;
  CHECK(position >= 0 && position < me.size, "has the position %d", position);
  put(key_of(position), text_of("%d", me.rank));
  fence();
  CHECK_TEXT(get(key_of((position + me.size - 1) % me.size)), text_of("%d", found.left));
  CHECK_TEXT(get(key_of((position + 1) % me.size)), text_of("%d", found.right));
}

#define PMI2_CASES                                                                      \
  SHARED_CASES, {"escapes", test_escapes}, {"node-attributes", test_node_attributes}, { \
    "ring", test_ring                                                                   \
  }

#endif
