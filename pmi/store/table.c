#include "pmi/store/table.h"

#include <string.h>

static bool is_within(struct StoreMemory memory, struct StoreTable table) {
  return table.offset <= memory.size &&
         table.slot_count <= (memory.size - table.offset) / sizeof(uint64_t);
}

static uint64_t slot_at(struct StoreMemory memory, struct StoreTable table, uint64_t position) {
  uint64_t slot = 0;
  memcpy(&slot, memory.start + table.offset + position * sizeof slot, sizeof slot);
  return slot;
}

static struct StoreRecord record_of(struct StoreMemory memory, uint64_t slot) {
  return store_read_record(memory, slot & ((UINT64_C(1) << STORE_OFFSET_BITS) - 1));
}

size_t store_write_record(char* out, struct StoreRecord record) {
  out[0] = (char)record.key_size;
  out[1] = (char)record.value_size;
  out[2] = (char)(record.value_size >> 8);
  out += STORE_RECORD_HEADER_SIZE;
  if (record.key_size > 0) memcpy(out, record.key, record.key_size);
  if (record.value_size > 0) memcpy(out + record.key_size, record.value, record.value_size);
  return STORE_RECORD_HEADER_SIZE + record.key_size + record.value_size;
}

/* FNV-1a, and then a mix, since its low bits alone would not depend on the key's high ones. */
uint64_t store_hash(const char* key, size_t key_size) {
  uint64_t hash = UINT64_C(0xcbf29ce484222325);
  for (size_t i = 0; i < key_size; i++)
    hash = (hash ^ (unsigned char)key[i]) * UINT64_C(0x100000001b3);
  hash = (hash ^ (hash >> 32)) * UINT64_C(0x9e3779b97f4a7c15);
  return hash ^ (hash >> 32);
}

struct StoreRecord store_read_record(struct StoreMemory memory, uint64_t offset) {
  const struct StoreRecord none = {0};
  if (offset > memory.size || memory.size - offset < STORE_RECORD_HEADER_SIZE) return none;
  unsigned char header[STORE_RECORD_HEADER_SIZE];
  memcpy(header, memory.start + offset, sizeof header);
  const size_t key_size = header[0];
  const size_t value_size = header[1] | (size_t)header[2] << 8;
  if (key_size > STORE_MAX_KEY_SIZE || value_size > STORE_MAX_VALUE_SIZE ||
      memory.size - offset - sizeof header < key_size + value_size)
    return none;
  const char* key = memory.start + offset + sizeof header;
  return (struct StoreRecord){key, key_size, key + key_size, value_size};
}

struct StoreRecord store_read_slot(struct StoreMemory memory, struct StoreTable table,
                                   uint64_t position) {
  const bool exists = position < table.slot_count && is_within(memory, table);
  const uint64_t slot = exists ? slot_at(memory, table, position) : 0;
  return slot ? record_of(memory, slot) : (struct StoreRecord){0};
}

struct StoreSlot store_find(struct StoreMemory memory, struct StoreTable table, const char* key,
                            size_t key_size, uint64_t hash) {
  if (!is_within(memory, table)) return (struct StoreSlot){0};
  for (uint64_t probes = 0; probes < table.slot_count; probes++) {
    const uint64_t position = (hash + probes) & (table.slot_count - 1);
    const uint64_t slot = slot_at(memory, table, position);
    if (slot == 0) return (struct StoreSlot){.position = position};
    if (slot >> STORE_OFFSET_BITS != hash >> STORE_OFFSET_BITS) continue;
    const struct StoreRecord record = record_of(memory, slot);
    if (record.key && record.key_size == key_size &&
        (key_size == 0 || memcmp(record.key, key, key_size) == 0))
      return (struct StoreSlot){position, record};
  }
  return (struct StoreSlot){0};
}
