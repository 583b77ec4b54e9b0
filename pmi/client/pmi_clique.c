/* libpmi: the ranks that share this process's host. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pmi/client/connection.h"
#include "pmi/client/pmi.h"
#include "pmi/client/world.h"

/* It counts all ranks, and keeps those that fit. */
struct Clique {
  int* ranks;
  int capacity;
  int size;
};

static void add_rank(struct Clique* clique, int rank) {
  if (clique->size < clique->capacity) clique->ranks[clique->size] = rank;
  clique->size++;
}

/* The reply has ranges, such as 0-3,8. */
static bool ask_ramify(struct Clique* clique) {
  struct Message message SCOPED = connection_request("get_clique");
  const char* ranges = connection_call(&message) ? message_field(&message, "ranks") : NULL;
  for (char* end = NULL; ranges; ranges = *end == ',' ? end + 1 : NULL) {
    const long first = strtol(ranges, &end, 10);
    const long last = *end == '-' ? strtol(end + 1, &end, 10) : first;
    for (long rank = first; rank <= last; rank++) add_rank(clique, (int)rank);
  }
  return clique->size > 0;
}

/* A mapping is like (vector,(0,2,4)): from node 0, 2 nodes of 4 ranks each. Its blocks repeat. */
struct Block {
  int first_node;
  int nodes;
  int ranks_per_node;
};

static int node_of(int rank, const struct Block* blocks, int count) {
  long period = 0;
  for (int i = 0; i < count; i++) period += (long)blocks[i].nodes * blocks[i].ranks_per_node;
  for (long rest = rank % period;; blocks++) {
    if (rest / blocks->ranks_per_node < blocks->nodes)
      return blocks->first_node + (int)(rest / blocks->ranks_per_node);
    rest -= (long)blocks->nodes * blocks->ranks_per_node;
  }
}

static bool read_mapping(struct Clique* clique) {
  char mapping[STORE_MAX_VALUE_SIZE + 1];
  if (world_get(world()->name, "PMI_process_mapping", mapping, sizeof mapping) < 0) return false;
  struct Block blocks[sizeof mapping / 4];
  int count = 0;
  for (const char* at = mapping; (at = strstr(at, ",(")); at++) {
    struct Block block;
    if (sscanf(at, ",(%d,%d,%d)", &block.first_node, &block.nodes, &block.ranks_per_node) != 3 ||
        block.nodes < 1 || block.ranks_per_node < 1)
      return false;
    blocks[count++] = block;
  }
  if (count == 0) return false;
  const int own_node = node_of(world()->rank, blocks, count);
  for (int rank = 0; rank < world()->size; rank++) {
    if (node_of(rank, blocks, count) == own_node) add_rank(clique, rank);
  }
  return true;
}

static bool find(struct Clique* clique) {
  if (!world()) return false;
  if (world()->size > 1) return connection_is_ramify() ? ask_ramify(clique) : read_mapping(clique);
  add_rank(clique, 0);
  return true;
}

int PMI_Get_clique_size(int* size) {
  if (!size) return PMI_ERR_INVALID_ARG;
  struct Clique clique = {0};
  if (!find(&clique)) return PMI_FAIL;
  *size = clique.size;
  return PMI_SUCCESS;
}

int PMI_Get_clique_ranks(int* ranks, int count) {
  if (!ranks) return PMI_ERR_INVALID_ARG;
  struct Clique clique = {.ranks = ranks, .capacity = count};
  if (!find(&clique)) return PMI_FAIL;
  return clique.size <= count ? PMI_SUCCESS : PMI_ERR_INVALID_LENGTH;
}
