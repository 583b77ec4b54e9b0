#include "pmi/client/shared_dictionary.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)

enum { FIRST_MAPPING_SIZE = 1024 * 1024 };

/* Each mapping is at least twice the size of the one before, and may reach beyond the file's end.
 * The earlier ones stay, since another thread may be reading them. */
static struct StoreMemory mappings[STORE_OFFSET_BITS];
static atomic_int mapping_count;
static atomic_bool is_fenced_mapped; /* The last mapping holds all that the last fence brought. */

/* What a reader may rely on, provided that the generation has not changed when it is done. */
struct Snapshot {
  const struct StoreHeader* header;
  uint64_t generation;
  struct StoreMemory memory;
  struct StoreTable table;
  bool is_whole;
};

static bool take_snapshot(struct Snapshot* snapshot) {
  const int count = atomic_load_explicit(&mapping_count, memory_order_acquire);
  if (count == 0) return false;
  const struct StoreMemory mapping = mappings[count - 1];
  const struct StoreHeader* header = (const void*)mapping.start;
  snapshot->header = header;
  snapshot->generation = LOAD(header->generation);
  const uint64_t size = LOAD(header->size);
  snapshot->is_whole = size <= mapping.size;
  snapshot->memory = (struct StoreMemory){mapping.start, snapshot->is_whole ? size : mapping.size};
  snapshot->table =
      (struct StoreTable){LOAD(header->fenced.offset), LOAD(header->fenced.slot_count)};
  return true;
}

/* It can be false only while another thread of this process is in a fence. */
static bool is_unchanged(const struct Snapshot* snapshot) {
  atomic_thread_fence(memory_order_acquire);
  return snapshot->generation % 2 == 0 &&
         LOAD(snapshot->header->generation) == snapshot->generation;
}

static bool add_mapping(void* start, uint64_t size) {
  if (start == MAP_FAILED) return false;
  mappings[atomic_load(&mapping_count)] = (struct StoreMemory){start, size};
  atomic_fetch_add(&mapping_count, 1);
  return true;
}

void shared_dictionary_open(int descriptor) {
  if (descriptor < 0) return;
  add_mapping(mmap(NULL, FIRST_MAPPING_SIZE, PROT_READ, MAP_SHARED, descriptor, 0),
              FIRST_MAPPING_SIZE);
  close(descriptor);
  shared_dictionary_grow();
}

/* Under 'ulimit -v' the address space is the program's, so all mappings together take at most a
 * sixteenth of it. Gets of what lies beyond them go over the socket. */
static bool may_map(uint64_t size) {
  struct rlimit limit;
  return getrlimit(RLIMIT_AS, &limit) == 0 && size <= limit.rlim_cur / 32;
}

/* With an old size of 0, mremap maps the same file again, and so no descriptor need stay open. */
void shared_dictionary_grow(void) {
  struct Snapshot now;
  if (!take_snapshot(&now)) return;
  uint64_t size = now.memory.size;
  while (!now.is_whole && size < LOAD(now.header->size)) size *= 2;
  is_fenced_mapped =
      now.is_whole || (may_map(size) &&
                       add_mapping(mremap((void*)now.memory.start, 0, size, MREMAP_MAYMOVE), size));
}

void shared_dictionary_close(void) {
  for (int i = atomic_exchange(&mapping_count, 0); i-- > 0;)
    munmap((void*)mappings[i].start, mappings[i].size);
}

long shared_dictionary_get(const char* key, size_t key_size, uint64_t hash, char* out,
                           size_t capacity) {
  struct Snapshot now;
  if (!take_snapshot(&now)) return VALUE_UNKNOWN;
  const struct StoreRecord record = store_find(now.memory, now.table, key, key_size, hash).record;
  if (record.key)
    memcpy(out, record.value, record.value_size < capacity ? record.value_size : capacity);
  const bool has_all_keys = now.is_whole && !LOAD(now.header->has_unfenced_keys);
  if (!is_unchanged(&now)) return VALUE_UNKNOWN;
  if (record.key) return (long)record.value_size;
  return has_all_keys ? VALUE_ABSENT : VALUE_UNKNOWN;
}

static void copy_terminated(char* out, const char* bytes, size_t size) {
  if (bytes) memcpy(out, bytes, size);
  out[size] = '\0';
}

bool shared_dictionary_next(uint64_t* position, struct Pair* pair) {
  for (struct Snapshot now; take_snapshot(&now); sched_yield()) {
    struct StoreRecord record = {0};
    uint64_t next = *position;
    const bool is_mapped =
        is_fenced_mapped && now.table.offset + now.table.slot_count * 8 <= now.memory.size;
    while (is_mapped && !record.key && next < now.table.slot_count)
      record = store_read_slot(now.memory, now.table, next++);
    copy_terminated(pair->key, record.key, record.key_size);
    copy_terminated(pair->value, record.value, record.value_size);
    if (!is_unchanged(&now)) continue;
    *position = next;
    return is_mapped;
  }
  return false;
}
