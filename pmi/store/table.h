/* The layout of a dictionary in memory, and the lookup of a key. It is C, because the agent's Store
 * and the client libraries in its ranks share it. Positions are offsets from the memory's start. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
  /* Of this layout, and of the requests that only Ramify's libraries make. A library and a server
   * that differ in it use plain PMI. */
  STORE_VERSION = 1,
  /* These are the limits of Slurm's libpmi. */
  STORE_MAX_KEY_SIZE = 255,
  STORE_MAX_VALUE_SIZE = 1024,
  /* A record is the key's size in one byte, the value's in two, the key and the value. */
  STORE_RECORD_HEADER_SIZE = 3,
  /* A batch of puts is this byte, the size of its records in two bytes, and the records. */
  STORE_BATCH_MARK = 1,
  STORE_BATCH_HEADER_SIZE = 3,
  /* A slot is 0, or has a record's offset in these low bits and a part of its key's hash above. */
  STORE_OFFSET_BITS = 40,
};

/* An open-addressing hash table, whose slots take eight bytes each. */
struct StoreTable {
  uint64_t offset;
  uint64_t slot_count; /* 0, or a power of two. */
};

/* The start of the memory. Only a fence changes `fenced` and the records that it leads to. */
struct StoreHeader {
  /* Odd while they change. A reader that finds it odd, or changed since, discards what it read. */
  uint64_t generation;
  uint64_t size;
  struct StoreTable fenced;
  uint64_t has_unfenced_keys; /* A rank of this host has made a put that `fenced` lacks. */
};

struct StoreMemory {
  const char* start;
  uint64_t size;
};

struct StoreRecord {
  const char* key; /* NULL if there is no record. */
  size_t key_size;
  const char* value;
  size_t value_size;
};

struct StoreSlot {
  uint64_t position; /* In the table. */
  struct StoreRecord record;
};

/* Returns the number of bytes written. */
size_t store_write_record(char* out, struct StoreRecord record);
uint64_t store_hash(const char* key, size_t key_size);

/* Whatever the memory holds, these read nothing outside it. */
struct StoreRecord store_read_record(struct StoreMemory memory, uint64_t offset);
struct StoreRecord store_read_slot(struct StoreMemory memory, struct StoreTable table,
                                   uint64_t position);
/* Returns the key's slot, or else the free slot where it belongs. */
struct StoreSlot store_find(struct StoreMemory memory, struct StoreTable table, const char* key,
                            size_t key_size, uint64_t hash);

#ifdef __cplusplus
}
#endif
